"""From scored candidates to detections: probabilities, box corrections and suppression."""

import numpy as np

from chiedge_runtime.detections import Detections
from chiedge_runtime.kernels import bind, tables
from chiedge_runtime.manifest import Manifest

MOST_SHIFT = 0.4  # of a box's side; opposite edges can then never cross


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

    def __init__(self, manifest: Manifest) -> None:
        classes = manifest.classes
        self._manifest = manifest
        self.labels = np.array([label for label, _ in manifest.views], np.int32)
        self._terms = np.array(
            [
                (classes[c].slope, classes[c].filter_weight, view.offset)
                for c, view in manifest.views
            ],
            np.float32,
        )
        self._limits = np.array([(c.overlap, c.nesting) for c in classes], np.float32).ravel()
        self.thresholds = np.array([each.threshold for each in classes], np.float32)
        self._suppress = bind("suppress_boxes")

    def confidence(self, views: tables.I32, filtered: tables.F32, scores: tables.F32) -> tables.F32:
        """The probability that each window is an object, from its two stages' scores."""
        slope, filter_weight, offset = self._terms[views].T
        log_odds = (slope * scores + filter_weight * filtered + offset).clip(-60, 60)
        result: tables.F32 = 1 / (1 + np.exp(-log_odds))
        return result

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
