"""Detecting in successive frames of one scene, outside the ignored zones."""

import numpy as np

from chiedge.camera.detecting import RegionDetector
from chiedge.camera.frames import Pixels
from chiedge.camera.zones import Zone, centred_in, subtract
from chiedge_runtime.detections import Detections


class Scene:
    def __init__(
        self,
        detector: RegionDetector,
        min_confidence: float | None = None,
        ignore: tuple[Zone, ...] = (),
        reuse: bool = True,
    ) -> None:
        self._detector, self._min_confidence, self._ignore = detector, min_confidence, ignore
        self.stage_seconds: dict[str, float] = {}

    def detect(self, pixels: Pixels) -> Detections:
        height, width = pixels.shape[:2]
        whole = np.array([[0, 0, width, height]], np.int32)
        watched = subtract(whole, (zone.pixels(width, height) for zone in self._ignore))
        found = self._detector.detect(
            pixels, self._min_confidence, watched if self._ignore else None
        )
        self.stage_seconds = dict(self._detector.stage_seconds)
        return found[centred_in(found.xyxy, watched)]
