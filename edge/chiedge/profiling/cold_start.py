"""Start-up time and memory, measured in a process that does nothing else."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from chiedge import Detector
from chiedge.profiling import board
from chiedge_runtime.errors import ChiedgeError


def cold_start(model: Path, size: tuple[int, int], options: dict[str, Any]) -> dict[str, Any]:
    """`seconds` from starting Python to the first result, `process` memory, and a `detector`'s.

    The last is the private memory that a second detector adds, so it leaves out the libraries.
    """
    request = json.dumps([str(model), size, options, time.time()])
    command = [sys.executable, "-m", __name__, request]
    child = subprocess.run(command, capture_output=True, text=True, check=False)
    if child.returncode:
        raise ChiedgeError(f"a new process could not run the model: {child.stderr[-200:]!r}")
    result: dict[str, Any] = json.loads(child.stdout)
    return result


def _measure(model: str, size: list[int], options: dict[str, Any], started: float) -> Any:
    frame = np.empty((size[1], size[0], 3), np.uint8)
    for top in range(0, size[1], 16):  # in strips, so that no large temporary is left in the heap
        frame[top : top + 16] = np.arange(size[0])[:, None] * top % 251
    first = Detector(model, **options)
    first.detect(frame)
    seconds, process = time.time() - started, board.memory()
    second = Detector(model, **options)
    second.detect(frame)
    both = board.memory()
    added = both["private"] - process["private"] if both and process else None
    return {"seconds": seconds, "process": process, "detector": added}


if __name__ == "__main__":
    print(json.dumps(_measure(*json.loads(sys.argv[1]))))
