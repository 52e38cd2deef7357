"""Detect objects with a model trained on your own photos.

detector = chiedge.Detector("model.chiedge")
found = detector.detect(bgr)
found.xyxy, found.confidence, found.class_id
"""

import chiedge_runtime.images  # noqa: F401  (sets the limit on pixels before OpenCV loads)
from chiedge_runtime.detections import Detections
from chiedge_runtime.detector import Detector
from chiedge_runtime.errors import ChiedgeError

__all__ = ["ChiedgeError", "Detections", "Detector"]
