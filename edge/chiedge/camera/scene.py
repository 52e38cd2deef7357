"""Detecting in successive frames of one scene: rescan what changed, and keep the rest.

A window's score depends only on the pixels under it. So where nothing has changed, the detections
of an earlier frame still hold, and only windows centred on a change are scanned again.
"""

import time

import numpy as np

from chiedge.camera.changes import ChangeMap
from chiedge.camera.detecting import RegionDetector
from chiedge.camera.frames import Pixels
from chiedge.camera.zones import Zone, centred_in, coalesce, padded_area, subtract
from chiedge_runtime.detections import Detections
from chiedge_runtime.regions import Rectangle

FULL_SCAN_EVERY = 50
"""Frames. It bounds the life of any mistake, such as a change too faint to notice."""
SPREAD = 0.15
"""How far outside a change a window's centre may lie, as a share of the smallest object."""
REACH = 0.15
"""How far around its last centre a changed object is looked for, as a share of its sides."""
MOST_CHANGES = 100
MOST_WORK = 0.8
"""Beyond so many changes, or this share of a full scan's work, the whole frame is scanned."""


class Scene:
    """Attributes:
    stage_seconds: the detector's times for the last frame, and this class's own as "reuse".
    """

    def __init__(
        self,
        detector: RegionDetector,
        min_confidence: float | None = None,
        ignore: tuple[Zone, ...] = (),
        reuse: bool = True,
    ) -> None:
        self._detector, self._min_confidence = detector, min_confidence
        self._ignore, self._reuse = ignore, reuse
        self._found = Detections.empty()
        self._changes: ChangeMap | None = None
        self._age = 0
        self.stage_seconds: dict[str, float] = {}

    def detect(self, pixels: Pixels) -> Detections:
        """The objects in the next BGR frame, other than those centred in an ignored zone."""
        start = time.perf_counter()
        height, width = pixels.shape[:2]
        zones = [zone.pixels(width, height) for zone in self._ignore]
        stale = self._stale_regions(pixels)
        if stale is None:
            found = self._scan(pixels, subtract([(0, 0, width, height)], zones) if zones else None)
            if self._reuse:
                self._changes, self._age = ChangeMap(pixels, self._detector.size_range[0]), 0
        elif regions := subtract(stale, zones):
            kept = self._found[~centred_in(self._found.xyxy, regions)]
            found = self._detector.merge(self._scan(pixels, regions), kept)
        else:
            found = self._found
            self.stage_seconds = dict.fromkeys(self.stage_seconds, 0.0)
        # The detector corrects its boxes, which can carry a centre into a zone.
        self._found = found[~centred_in(found.xyxy, zones)] if zones else found
        if self._reuse:
            scanning = sum(self.stage_seconds.values())
            self.stage_seconds["reuse"] = max(0.0, time.perf_counter() - start - scanning)
        return self._found[np.arange(len(self._found))]  # a copy, for the caller to keep or change

    def _scan(self, pixels: Pixels, regions: list[Rectangle] | None) -> Detections:
        areas = None if regions is None else np.array(regions, np.int32).reshape(-1, 4)
        found = self._detector.detect(pixels, self._min_confidence, areas)
        self.stage_seconds = dict(self._detector.stage_seconds)
        return found

    def _stale_regions(self, pixels: Pixels) -> list[Rectangle] | None:
        """Where the centres of changed objects may lie, or None if a full scan is due."""
        self._age += 1
        changes = self._changes
        if changes is None or changes.shape != pixels.shape or self._age >= FULL_SCAN_EVERY:
            return None
        blobs, touched = changes.update(pixels, self._found.xyxy.tolist())
        if len(blobs) > MOST_CHANGES:
            return None
        smallest = changes.smallest_object
        regions = [_widened(blob, round(SPREAD * smallest)) for blob in blobs]
        regions += map(_around_centre, touched)
        # The detector reads half a window beyond each side of a region.
        regions = coalesce(regions, margin=smallest)
        work = sum(padded_area(region, smallest) for region in regions)
        return None if work > MOST_WORK * pixels.shape[0] * pixels.shape[1] else regions


def _widened(blob: Rectangle, rim: int) -> Rectangle:
    x0, y0, x1, y1 = blob
    return max(x0 - rim, 0), max(y0 - rim, 0), x1 + rim, y1 + rim


def _around_centre(box: list[float]) -> Rectangle:
    x0, y0, x1, y1 = box
    x, y, across, down = (x0 + x1) / 2, (y0 + y1) / 2, REACH * (x1 - x0), REACH * (y1 - y0)
    return int(x - across), int(y - down), int(x + across) + 1, int(y + down) + 1
