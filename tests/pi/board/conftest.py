"""These tests run on a board, inside the kit that `make test-pi` packs."""

import ctypes
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

KIT = Path(__file__).parents[3]
collect_ignore_glob = [] if (KIT / "on_board.sh").exists() else ["test_*.py"]


@pytest.fixture(scope="session")
def kit():
    return KIT


@pytest.fixture(scope="session")
def frames():
    return np.load(KIT / "frames.npy", mmap_mode="r")


@pytest.fixture(scope="session")
def has_dot_product():
    """Asked of the kernel's hardware capabilities, which the loader does not use."""
    at_hwcap, asimddp = 16, 1 << 20
    return bool(ctypes.CDLL(None).getauxval(at_hwcap) & asimddp)


@pytest.fixture(scope="session")
def python():
    """Runs the board's Python in the kit, and returns what it prints."""

    def run(*arguments):
        command = [sys.executable, *map(str, arguments)]
        result = subprocess.run(command, cwd=KIT, capture_output=True, text=True, timeout=900)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run
