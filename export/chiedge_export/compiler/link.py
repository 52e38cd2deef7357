"""From an object file to a shared library."""

import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

from chiedge_runtime.errors import ChiedgeError

# Segments are aligned for any page size: the Pi 5's kernel has pages of 16 KiB.
FLAGS = ["-shared", "-z", "max-page-size=65536", "-z", "noexecstack"]


def find_linker(architecture: str) -> str:
    native = architecture == platform.machine() and platform.system() == "Linux"
    for name in ("ld" if native else f"{architecture}-linux-gnu-ld", "ld.lld"):
        if path := shutil.which(name):
            return path
    package = "binutils" if native else f"binutils-{architecture.replace('_', '-')}-linux-gnu"
    raise ChiedgeError(f"there is no linker for {architecture}: sudo apt install {package}")


def link(linker: str, code: bytes) -> bytes:
    """Any calls into libc or libm stay open; Python has loaded both by the time they are bound."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernels.o").write_bytes(code)
        command = [linker, *FLAGS, "-o", "kernels.so", "kernels.o"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if result.returncode:
            raise ChiedgeError(f"{linker} failed: {' '.join(result.stderr.split())}")
        return Path(folder, "kernels.so").read_bytes()
