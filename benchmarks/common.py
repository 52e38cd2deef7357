"""What the benchmarks share: training through the command line, timing, and tables."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import numpy as np

import chiedge_export
from chiedge_runtime.boxes import Floats
from chiedge_runtime.kernels.backend.digest import digest_of
from chiedge_runtime.kernels.tables import U8
from chiedge_training.run.stages import fingerprint

ROUNDS = 5

data_option = click.option(
    "--data",
    envvar="CHIEDGE_DATA",
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder that holds the data sets.  [env: CHIEDGE_DATA]",
)
work_option = click.option("--work", type=click.Path(path_type=Path), default="build/bench")
fastestdet_option = click.option(
    "--fastestdet",
    envvar="FASTESTDET",
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="FastestDet.onnx.  [env: FASTESTDET]",
)


def chiedge(*arguments: Any) -> str:
    command = [sys.executable, "-m", "chiedge", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def seconds(*arguments: Any) -> float:
    start = time.perf_counter()
    chiedge(*arguments)
    return time.perf_counter() - start


def _tree_memory(pid: int) -> int:
    """The resident bytes of a process and its descendants, on Linux."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        tasks = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(child) for task in tasks for child in task.read_text().split()]
    except OSError:
        return 0  # it has just ended
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(_tree_memory, children))


def measured(*arguments: Any) -> dict[str, float]:
    """Run a command. Returns its seconds, and the most memory that all its processes held."""
    start, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "chiedge", *map(str, arguments)]
    with subprocess.Popen(command, stdout=sys.stderr) as process:
        while process.poll() is None:
            peak = max(peak, _tree_memory(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.2)
    if process.returncode:
        raise SystemExit(process.returncode)
    return {"seconds": round(time.perf_counter() - start, 1), "gib": round(peak / 2**30, 2)}


def built(folder: Path, data: Path, *options: Any, export: bool = True) -> dict[str, Any]:
    """Train into `folder`/run and export `folder`/model.chiedge, unless this code already has."""
    export_code = digest_of(sorted(Path(chiedge_export.__path__[0]).rglob("*.py")))
    key, run = fingerprint([], data.name, options), folder / "run"
    cost: dict[str, Any] = {"key": f"{key} {export_code}"}
    steps = {"train": (key, [data, "-o", run, "--fresh", *options])}
    if export:
        steps["export"] = cost["key"], [run, "-o", folder / "model.chiedge"]
    for step, (step_key, arguments) in steps.items():
        record = folder / f"{step}.json"
        if not record.exists() or json.loads(record.read_text())["key"] != step_key:
            record.unlink(missing_ok=True)
            (folder / "export.json").unlink(missing_ok=True)
            record.write_text(json.dumps({"key": step_key, "cost": measured(step, *arguments)}))
        cost[step] = json.loads(record.read_text())["cost"]
    return cost


def frame_milliseconds(
    detectors: Mapping[str, Callable[[U8], Any]], frames: Sequence[U8]
) -> dict[str, Floats]:
    """Each frame's median time. The detectors take turns, round by round."""
    times = np.empty((ROUNDS, len(detectors), len(frames)))
    for round_number, index, frame in np.ndindex(times.shape):
        detect, start = list(detectors.values())[index], time.perf_counter()
        detect(frames[frame])
        times[round_number, index, frame] = time.perf_counter() - start
    return dict(zip(detectors, 1000 * np.median(times, 0), strict=True))


def milliseconds(
    detectors: Mapping[str, Callable[[U8], Any]], frames: Sequence[U8]
) -> dict[str, float]:
    """The mean of `frame_milliseconds`."""
    return {name: float(ms.mean()) for name, ms in frame_milliseconds(detectors, frames).items()}


def print_table(headings: list[str], rows: list[list[Any]]) -> None:
    """As Markdown, ready for the docs."""
    for cells in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(map(str, cells)) + " |")
    print(flush=True)
