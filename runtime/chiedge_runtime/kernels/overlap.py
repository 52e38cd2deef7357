"""Overlap between boxes, and non-maximum suppression."""

from chiedge_runtime.kernels.jit import kernel
from chiedge_runtime.kernels.simd import peek
from chiedge_runtime.kernels.tables import F32, I32

APART = 0.3  # the closeness up to which two boxes take nothing from each other


@kernel
def _shared(boxes: F32, a: int, b: int, axis: int) -> float:
    low = max(peek(boxes, 4 * a + axis), peek(boxes, 4 * b + axis))
    high = min(peek(boxes, 4 * a + axis + 2), peek(boxes, 4 * b + axis + 2))
    return max(float(high - low), 0.0)


@kernel
def _area(boxes: F32, row: int) -> float:
    return _shared(boxes, row, row, 0) * _shared(boxes, row, row, 1)


@kernel
def _measures(boxes: F32, a: int, b: int) -> tuple[float, float]:
    """Intersection over union, and the share of the smaller box that lies in the larger."""
    both = _shared(boxes, a, b, 0) * _shared(boxes, a, b, 1)
    if both == 0:
        return 0.0, 0.0
    first, second = _area(boxes, a), _area(boxes, b)
    return both / (first + second - both), both / min(first, second)


@kernel
def overlap(boxes: F32, a: int, b: int) -> float:
    """Intersection over union of two rows of xyxy `boxes`."""
    return _measures(boxes, a, b)[0]


@kernel
def _spared(union: float, nesting: float, limits: F32, label: int) -> float:
    """The share of its confidence that a box keeps beside a better one of its class."""
    if union > limits[3 * label] or nesting > limits[3 * label + 1]:
        return 0.0
    return min(max(1 - float(limits[3 * label + 2]) * ((union + nesting) / 2 - APART), 0.0), 1.0)


def suppress_boxes(
    limits: F32,
    between_classes: float,
    vote_overlap: float,
    settled: int,
    boxes: F32,
    confidence: F32,
    labels: I32,
    rows: I32,
    out: F32,
) -> int:
    """Greedy, soft suppression of xyxy `boxes`. Returns how many stay.

    `limits` holds each class's `overlap`, `nesting` and `fade`, and boxes of different classes may
    overlap by `between_classes`. `rows` receives the rows that stay, best first. `out` receives
    their confidences, and from `len(rows)` on their boxes: each is the confidence-weighted mean of
    the class's lesser boxes that overlap it by more than `vote_overlap`.

    Empty boxes go. Those that are `settled` have been through this before: they do not change,
    and go if they would lose half their confidence.
    """
    total = count = best = 0
    for row in range(len(rows)):
        if _area(boxes, row) > 0:
            rows[total], out[total] = row, confidence[row]
            if out[total] > out[best]:
                best = total
            total += 1
    # rows[:count] stay, rows[count:waiting] have yet to be settled, and the others have gone.
    waiting = total
    while count < waiting:
        rows[count], rows[best], out[count], out[best] = (
            rows[best],
            rows[count],
            out[best],
            out[count],
        )
        own, count, best = rows[count], count + 1, count + 1
        weights = confidence[own] + 1e-30
        left, top = weights * boxes[4 * own], weights * boxes[4 * own + 1]
        right, bottom = weights * boxes[4 * own + 2], weights * boxes[4 * own + 3]
        listed = count
        for place in range(count, total):
            other, spared = rows[place], 1.0
            if labels[other] == labels[own]:
                union, nesting = _measures(boxes, own, other)
                spared = _spared(union, nesting, limits, labels[own])
                if settled:
                    spared = 1.0 if spared > 0.5 else 0.0
                elif union > vote_overlap and confidence[other] <= confidence[own]:
                    weight = confidence[other] + 1e-30
                    left, top = (
                        left + weight * boxes[4 * other],
                        top + weight * boxes[4 * other + 1],
                    )
                    right += weight * boxes[4 * other + 2]
                    bottom += weight * boxes[4 * other + 3]
                    weights += weight
            elif between_classes < 1 and overlap(boxes, own, other) > between_classes:
                spared = 0.0
            if place < waiting and spared > 0:
                rows[place], rows[listed], out[listed] = rows[listed], other, out[place] * spared
                if out[listed] > out[best]:
                    best = listed
                listed += 1
        waiting, at = listed, len(rows) + 4 * (count - 1)
        out[at], out[at + 1] = left / weights, top / weights
        out[at + 2], out[at + 3] = right / weights, bottom / weights
    return count
