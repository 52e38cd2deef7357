"""Checks on the arguments that `Detector` and `Classifier` share."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from chiedge_runtime.errors import ChiedgeError

MAX_THREADS = 64


def check_number(name: str, value: Any, low: float, high: float, kinds: Any = int | float) -> None:
    plain = value.item() if isinstance(value, np.generic) else value
    if not (isinstance(plain, kinds) and low <= plain <= high):
        kind = "a whole number" if kinds is int else "a number"
        raise ChiedgeError(f"{name} must be {kind} from {low:g} to {high:g}, not {value!r}")


def model_path(model: Any) -> Path:
    if not isinstance(model, str | os.PathLike):
        raise ChiedgeError(f"the model must be a path, not {type(model).__name__}")
    return Path(model)
