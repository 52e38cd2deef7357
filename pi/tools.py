"""Running the host's programs."""

import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

# Program -> its package in Debian and Ubuntu.
PACKAGES = {
    "aarch64-linux-gnu-ld": "binutils-aarch64-linux-gnu",
    "apt-get": "apt",
    "cc": "gcc",
    "dpkg-deb": "dpkg",
    "qemu-aarch64": "qemu-user",
    "ssh": "openssh-client",
}


def require(*programs: str) -> None:
    if missing := [name for name in programs if not shutil.which(name)]:
        packages = " ".join(PACKAGES[name] for name in missing)
        raise click.ClickException(f"cannot find {', '.join(missing)}: sudo apt install {packages}")


def run(*command: str | Path, **options: Any) -> "subprocess.CompletedProcess[Any]":
    result = subprocess.run(command, **options)
    if result.returncode:
        raise click.ClickException(f"failed: {' '.join(map(str, command))}")
    return result


def pip(action: str, *arguments: str | Path) -> None:
    run(sys.executable, "-m", "pip", "--quiet", action, *arguments)


def empty_folder(folder: Path) -> Path:
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    return folder


def copy_sources(names: Iterable[str], source: Path, target: Path) -> None:
    """Copy files and folders to the same relative places, without Python's caches."""
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        if (source / name).is_dir():
            caches = shutil.ignore_patterns("__pycache__")
            shutil.copytree(source / name, target / name, ignore=caches)
        else:
            shutil.copy(source / name, target / name)
