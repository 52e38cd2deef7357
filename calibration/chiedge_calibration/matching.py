"""Which detections are right, by the PASCAL VOC rules."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from chiedge_runtime.detections import Detections

Floats = NDArray[np.floating[Any]]
MATCH = 0.5  # the IoU at which a box is right
FALSE, IGNORED = -1, -2


class Truth(Protocol):
    """An image's labels: xyxy boxes, their classes, and which are `difficult` or crowds."""

    @property
    def boxes(self) -> NDArray[np.float32]: ...
    @property
    def labels(self) -> NDArray[np.int32]: ...
    @property
    def ignore(self) -> NDArray[np.bool_]: ...
    @property
    def crowd(self) -> NDArray[np.bool_]: ...


def areas(boxes: Floats) -> Floats:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def paired_overlaps(a: Floats, b: Floats, crowd: NDArray[np.bool_] | bool = False) -> Floats:
    """IoU of xyxy boxes that broadcast. Where `b` is a crowd, the share of `a` that lies in it."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    sides = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0)
    both = sides[..., 0] * sides[..., 1]
    result: Floats = both / np.where(crowd, areas(a), areas(a) + areas(b) - both).clip(1e-12)
    return result


def overlaps(boxes: Floats, others: Floats, crowd: NDArray[np.bool_] | bool = False) -> Floats:
    """(n, m): each of `boxes` with each of `others`."""
    return paired_overlaps(boxes[:, None], others[None], crowd)


def match(found: Detections, truth: Truth) -> NDArray[np.int64]:
    """For each detection, the index of the box that it finds, or FALSE, or IGNORED.

    A detection is compared with the box of its class that it overlaps most. The most confident
    detection of a box finds it, and the others are false. One on a `difficult` box is ignored, and
    so is a false one inside a crowd.
    """
    outcome = np.full(len(found), FALSE)
    if not len(found) or not len(truth.boxes):
        return outcome
    overlap = overlaps(found.xyxy, truth.boxes, truth.crowd)
    overlap *= found.class_id[:, None] == truth.labels
    single = overlap * ~truth.crowd
    best, near = single.argmax(1), single.max(1) >= MATCH
    outcome[(near & truth.ignore[best]) | ((overlap * truth.crowd).max(1) >= MATCH)] = IGNORED
    claims = np.flatnonzero(near & ~truth.ignore[best])
    claims = claims[np.argsort(-found.confidence[claims], kind="stable")]
    boxes, first = np.unique(best[claims], return_index=True)
    outcome[claims[first]] = boxes
    return outcome
