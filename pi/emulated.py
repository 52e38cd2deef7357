"""Running the test kit on emulated boards."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import click

from pi.emulator import Emulator
from pi.systems import BOOKWORM, SYSTEMS, TRIXIE, System
from pi.tools import empty_folder, run


@dataclass(frozen=True)
class Board:
    system: System
    cpu: str
    leave_out: str = ""  # a pytest expression

    def __str__(self) -> str:
        return f"{self.cpu}-{self.system.name}"


# These are slow to emulate, and do not depend on the CPU. The A72 and the host run them.
SAME_ON_ANY_CPU = (
    "test_manifest or test_tracks or allocates_no_more_than_is_planned or test_background"
    " or tiny_frames_of_noise or 500_objects or loads_neither or load_neither"
)
# The A53 also has the A72's system and its build of the kernels.
SAME_ON_THE_A53 = f"test_jit or test_fisher or any_budget or any_cut or {SAME_ON_ANY_CPU}"
# With Bookworm's C library, qemu itself aborts when a forked child starts a thread.
BOARDS = (
    Board(BOOKWORM, "cortex-a72", leave_out="test_fork"),
    Board(TRIXIE, "cortex-a76", leave_out=SAME_ON_ANY_CPU),
    Board(BOOKWORM, "cortex-a53", leave_out=f"test_fork or {SAME_ON_THE_A53}"),
)


def install(emulator: Emulator, folder: Path) -> None:
    """Install the offline `folder` as a user would, on the oldest CPU."""
    emulator.set_up()
    click.echo(f"Installing the wheel on {emulator.system.name}", err=True)
    environment = emulator.environment("cortex-a53")
    run("sh", folder / "install.sh", emulator.venv, env=environment, stdout=sys.stderr)


def _prepare(emulator: Emulator, kit: Path) -> None:
    """Bookworm keeps apt's numpy. Trixie gets the newest, to cover the other end of the range."""
    install(emulator, kit)
    packages = ["pytest", "hypothesis"]
    if emulator.system == TRIXIE:
        TRIXIE.download(kit / "tools", "numpy", "numba")
        packages += ["--upgrade", "numpy", "numba"]
    pip = emulator.venv / "bin/python", "-m", "pip", "install", "--quiet", "--no-index"
    run(*pip, "--find-links", kit / "tools", *packages, env=emulator.environment("cortex-a53"))


def _test(board: Board, cache: Path, kit: Path, results: Path) -> bool:
    emulator = Emulator(board.system, cache)
    command = [str(emulator.venv / "bin/python"), "-m", "pytest", "-q", "--durations=5"]
    command += ["--hypothesis-profile=emulated", f"--junitxml={results / f'{board}.xml'}"]
    command += ["-k", f"not ({board.leave_out})"] if board.leave_out else []
    click.echo(f"Testing on {board}", err=True)
    result = subprocess.run(
        command,
        cwd=kit,
        env=emulator.environment(board.cpu),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    click.echo(f"\n{board}: exit status {result.returncode}\n".encode() + result.stdout)
    return result.returncode == 0


def run_emulated(kit: Path, cache: Path, results: Path) -> bool:
    """Whether the tests passed on every board. They share the cores that this process may use."""
    kit, results = kit.absolute(), empty_folder(results.absolute())
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda system: _prepare(Emulator(system, cache), kit), SYSTEMS))
        return all(list(pool.map(lambda board: _test(board, cache, kit, results), BOARDS)))
