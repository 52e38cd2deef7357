"""Counting the instructions of a Python program on an emulated board."""

import itertools
import re
import subprocess
from pathlib import Path

import click

from pi import PROJECT
from pi.emulator import Emulator
from pi.tools import require, run


def build_plugin(folder: Path) -> Path:
    require("cc", "qemu-aarch64")
    banner = run("qemu-aarch64", "--version", capture_output=True, text=True).stdout
    version = 1 if int(re.findall(r"\d+(?=\.)", banner)[0]) < 9 else 2
    plugin, source = folder.absolute() / "count.so", PROJECT / "pi/count_instructions.c"
    run("cc", "-O2", "-shared", "-fPIC", f"-DPLUGIN_VERSION={version}", "-o", plugin, source)
    return plugin


def count(emulator: Emulator, cpu: str, plugin: Path, *arguments: str | Path) -> list[int]:
    """Run Python. Returns the instructions, of all threads, between its calls of `os.getppid`."""
    settings = {"QEMU_PLUGIN": str(plugin), "OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
    result = subprocess.run(
        [emulator.venv / "bin/python", "-P", *arguments],
        env=emulator.environment(cpu) | settings,
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise click.ClickException(f"the emulated program failed:\n{result.stderr}")
    marks = map(int, re.findall(r"^instructions (\d+)$", result.stderr, re.MULTILINE))
    return [after - before for before, after in itertools.pairwise(marks)]
