"""Debian's arm64 Python, unpacked into a folder. Raspberry Pi OS uses the same packages.

apt runs with a state folder of its own, so this needs no root and leaves the host's apt alone.
"""

import os
import tempfile
from pathlib import Path

import click

from pi.systems import System
from pi.tools import empty_folder, require, run

PACKAGES = "python3-venv", "python3-numpy", "libstdc++6", "libgomp1"
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def _mirror() -> str:
    if mirror := os.environ.get("DEBIAN_MIRROR"):
        return mirror
    query = "apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"
    if mirrors := run(*query, capture_output=True, text=True).stdout.split():
        return str(mirrors[0])
    raise click.ClickException(
        "apt knows no Debian mirror: run sudo apt update, or set DEBIAN_MIRROR to the URL of one"
    )


def _download(system: System, state: Path) -> list[Path]:
    if not KEYRING.exists():
        raise click.ClickException(f"there is no {KEYRING}: sudo apt install {KEYRING.stem}")
    for name in ("lists/partial", "archives/partial", "nothing"):
        (state / name).mkdir(parents=True)
    (state / "status").touch()
    (state / "sources.list").write_text(
        f"deb [signed-by={KEYRING}] {_mirror()} {system.name} main\n"
    )
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "APT::Install-Recommends": "false",
        "Acquire::Languages": "none",
        "Debug::NoLocking": "true",
        "Dir::Cache": state,
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": state / "nothing",
        "Dir::State": state,
        "Dir::State::status": state / "status",
    }
    # The host's hooks would clean its own caches and tell its package manager of an update.
    (state / "apt.conf").write_text(
        "#clear APT::Update::Pre-Invoke;\n"
        "#clear APT::Update::Post-Invoke;\n"
        "#clear APT::Update::Post-Invoke-Success;\n"
        + "".join(f'{name} "{value}";\n' for name, value in settings.items())
    )
    state.chmod(0o755)  # run by root, apt downloads as another user
    apt = "apt-get", "-qq", "--config-file", state / "apt.conf"
    run(*apt, "update", "--error-on=any")
    run(*apt, "install", "--download-only", *PACKAGES)
    return sorted((state / "archives").glob("*.deb"))


def unpack_system(system: System, root: Path) -> None:
    require("apt-get", "dpkg-deb")
    empty_folder(root)
    with tempfile.TemporaryDirectory() as state:
        for package in _download(system, Path(state)):
            run("dpkg-deb", "--extract", package, root)
    # What the packages' own scripts would have linked.
    if not (root / "lib").exists():
        (root / "lib").symlink_to("usr/lib")
    libraries = root / "usr/lib/aarch64-linux-gnu"
    for name in ("blas", "lapack"):
        (libraries / f"lib{name}.so.3").symlink_to(f"{name}/lib{name}.so.3")
