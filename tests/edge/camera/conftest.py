import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from chiedge.camera import service
from chiedge.cli import main
from tests.edge.camera.fakes import GREEN, RED, SquareDetector, scene, write_video
from tests.edge.camera.servers import end, find_program


@pytest.fixture
def need():
    """Skips the test unless the programs are installed."""

    def check(*programs):
        for program in programs:
            if not find_program(program):
                pytest.skip(f"{program} is not installed: run .ci/install-camera-tools")

    return check


@pytest.fixture
def clip(tmp_path):
    """45 frames at 10 fps. A green square stands still; a red one moves in frames 5 to 14."""
    frames = [
        scene((120, 80, GREEN), *([(4 * n, 16, RED)] if 5 <= n < 15 else [])) for n in range(45)
    ]
    return write_video(tmp_path / "clip.avi", frames)


@pytest.fixture
def chiedge(monkeypatch):
    """Runs the command line in this process, with the square detector."""
    monkeypatch.setattr(service, "load_detector", lambda settings: SquareDetector())
    return lambda *arguments: CliRunner().invoke(main, [str(item) for item in arguments])


@pytest.fixture
def spawn():
    """Starts `chiedge run` as a process of its own, with the square detector."""
    processes = []

    def start(*arguments, **options):
        command = [sys.executable, "-m", "tests.edge.camera.fakes", "run", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes.append(
            subprocess.Popen(command, cwd=Path(__file__).parents[3], **pipes | options)
        )
        return processes[-1]

    yield start
    for process in processes:
        end(process)
