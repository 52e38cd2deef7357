"""Detect objects with a model trained on your own photos."""

from chiedge_runtime.detections import Detections
from chiedge_runtime.errors import ChiedgeError

__all__ = ["ChiedgeError", "Detections"]
