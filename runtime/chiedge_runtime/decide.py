"""From scored candidates to detections: probabilities, box corrections and suppression."""

from typing import Any

import numpy as np

from chiedge_runtime.detections import Detections
from chiedge_runtime.kernels import bind, tables
from chiedge_runtime.manifest import Manifest
from chiedge_runtime.scales import shrinkage

ODDEST = 1.5  # a box further than this factor from the usual sizes loses no more
MOST_SHIFT = 0.4  # of a box's side; opposite edges can then never cross


def probability(log_odds: Any) -> tables.F32:
    result: tables.F32 = 1 / (1 + np.exp(-np.maximum(log_odds, -60)))
    return result


def corrected(boxes: tables.F32, shifts: tables.F32, frame: tables.F32) -> tables.F32:
    """xyxy `boxes` with each edge moved by a share of the box's side, and cut to `frame`.

    `frame` is (width, height, width, height), for all boxes or for each.
    """
    sides = boxes[:, 2:] - boxes[:, :2]
    moved = boxes + shifts.clip(-MOST_SHIFT, MOST_SHIFT) * np.concatenate([sides, sides], 1)
    result: tables.F32 = np.minimum(np.maximum(moved, 0), frame)
    return result


class Decider:
    """Applies a manifest's calibration. Safe to use from several threads."""

    def __init__(self, manifest: Manifest, *, by_size: bool = True) -> None:
        classes = manifest.classes
        self._manifest = manifest
        self.labels = np.array([label for label, _ in manifest.views], np.int32)
        owners = [(classes[label], view) for label, view in manifest.views]
        self._terms = np.array(
            [(c.slope, c.filter_weight, c.size_weight * by_size, v.offset) for c, v in owners],
            np.float32,
        )
        self._usual = np.array([each.usual_sizes for each, _ in owners], np.float32)
        self._limits = np.array([(c.overlap, c.nesting) for c in classes], np.float32).ravel()
        self.thresholds = np.array([each.threshold for each in classes], np.float32)
        self._suppress = bind("suppress_boxes")

    def oddness(self, views: tables.I32, boxes: tables.F32, frame: tables.F32) -> tables.F32:
        """How far each box is outside its class's usual sizes, as the log of a ratio.

        As with the scan's range, the usual sizes stretch to cover a frame of another size.
        """
        zoom = np.sqrt(frame[..., 0] * frame[..., 1]) / self._manifest.frame_size
        size, (low, high) = (boxes[:, 2:] - boxes[:, :2]).max(1) + 1e-3, self._usual[views].T
        ratio = np.maximum(low * shrinkage(zoom) / size, size / (high * np.maximum(zoom, 1)))
        result: tables.F32 = np.log(np.minimum(np.maximum(ratio, 1), ODDEST), dtype=np.float32)
        return result

    def judge(
        self,
        views: tables.I32,
        windows: tables.F32,
        filtered: tables.F32,
        outputs: tables.F32,
        frame: tables.F32,
    ) -> Detections:
        """Each window's box, and the probability that it is right, from the two stages' outputs."""
        boxes = corrected(windows, outputs[:, 1:], frame)
        slope, filter_weight, size_weight, offset = self._terms[views].T
        log_odds = slope * outputs[:, 0] + filter_weight * filtered + offset
        log_odds -= size_weight * self.oddness(views, boxes, frame)
        return Detections(boxes, probability(log_odds), self.labels[views])

    def suppress(self, found: Detections, *, vote: bool = True) -> tuple[Detections, tables.I64]:
        """The detections that no more confident one explains, best first, and their rows."""
        order = np.argsort(-found.confidence, kind="stable")
        found = found[order]
        kept, voted = np.empty(len(found), np.int32), np.empty((len(found), 4), np.float32)
        count = self._suppress(
            *(found.xyxy.ravel(), found.confidence, found.class_id, self._limits),
            *(self._manifest.between_classes, self._manifest.vote_overlap if vote else 1.0),
            *(kept, voted.ravel()),
        )
        kept = kept[:count]
        return Detections(voted[:count], found.confidence[kept], found.class_id[kept]), order[kept]
