"""Emulated boards: an arm64 `python3` that the host can start, with no root and no binfmt."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

import click

from pi.sysroot import unpack_system
from pi.systems import System
from pi.tools import require

ARMV8 = "fp asimd evtstrm crc32 cpuid"
ARMV8_2 = f"{ARMV8} aes pmull sha1 sha2 atomics fphp asimdhp asimdrdm lrcpc dcpop asimddp"

# qemu's name for a CPU -> its part number and features, as Linux reports them on a Pi.
CPUS = {
    "cortex-a53": (0xD03, ARMV8),  # Zero 2 W, Pi 3
    "cortex-a72": (0xD08, ARMV8),  # Pi 4
    "cortex-a76": (0xD0B, ARMV8_2),  # Pi 5
}

# `-0` makes this script, or a venv's link to it, `sys.executable`: subprocesses are emulated too.
LAUNCHER = """#!/bin/sh
root={root}
export QEMU_CPU="${{QEMU_CPU:-cortex-a72}}"
exec qemu-aarch64 -L "$root/boards/$QEMU_CPU" -0 "$0" "$root/usr/bin/python{python}" "$@"
"""


def _cpu_info(part: int, features: str) -> str:
    """onnxruntime crashes at import if it is shown the host's."""
    return "".join(
        f"processor\t: {core}\nFeatures\t: {features}\nCPU implementer\t: 0x41\n"
        f"CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: {part:#x}\nCPU revision\t: 1\n\n"
        for core in range(os.cpu_count() or 1)
    )


@dataclass(frozen=True)
class Emulator:
    """One system's files, which all CPUs share. They are kept in `cache` between runs."""

    system: System
    cache: Path

    @property
    def root(self) -> Path:
        return self.cache.absolute() / self.system.name

    @property
    def venv(self) -> Path:
        return self.root / "opt/chiedge"

    def set_up(self) -> None:
        require("qemu-aarch64")
        launcher = self.root / "usr/bin/python3"
        script = LAUNCHER.format(root=shlex.quote(str(self.root)), python=self.system.python)
        # It is written last and names its folder, so an unfinished or moved set-up is redone.
        if launcher.exists() and launcher.read_bytes() == script.encode():
            return
        click.echo(f"Setting up an emulated {self.system.name} in {self.root}", err=True)
        unpack_system(self.system, self.root)
        for cpu, description in CPUS.items():
            board = self.root / "boards" / cpu
            (board / "proc").mkdir(parents=True)
            (board / "proc/cpuinfo").write_text(_cpu_info(*description))
            for name in ("lib", "usr"):
                (board / name).symlink_to(self.root / name)
        launcher.unlink()
        launcher.touch(0o755)
        launcher.write_text(script)

    def environment(self, cpu: str) -> dict[str, str]:
        """Nothing of the host's Python or chiedge settings gets in."""
        return {
            "PATH": os.environ["PATH"],
            "HOME": str(self.root),
            "LANG": "C.UTF-8",
            "QEMU_CPU": cpu,
            "PYTHON": str(self.root / "usr/bin/python3"),
            "PIP_COMPILE": "false",  # emulated, it is quicker to compile only what gets imported
        }
