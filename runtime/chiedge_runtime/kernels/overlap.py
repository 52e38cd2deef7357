"""Overlap between boxes, and non-maximum suppression."""

from chiedge_runtime.kernels.jit import kernel
from chiedge_runtime.kernels.simd import peek
from chiedge_runtime.kernels.tables import F32, I32


@kernel
def _shared(boxes: F32, a: int, b: int, axis: int) -> float:
    low = max(peek(boxes, 4 * a + axis), peek(boxes, 4 * b + axis))
    high = min(peek(boxes, 4 * a + axis + 2), peek(boxes, 4 * b + axis + 2))
    return max(float(high - low), 0.0)


@kernel
def _area(boxes: F32, row: int) -> float:
    return _shared(boxes, row, row, 0) * _shared(boxes, row, row, 1)


@kernel
def overlap(boxes: F32, a: int, b: int) -> float:
    """Intersection over union of two rows of xyxy `boxes`."""
    both = _shared(boxes, a, b, 0) * _shared(boxes, a, b, 1)
    return both / (_area(boxes, a) + _area(boxes, b) - both + 1e-9)


@kernel
def _nesting(boxes: F32, a: int, b: int) -> float:
    """The share of the smaller box that lies in the larger."""
    both = _shared(boxes, a, b, 0) * _shared(boxes, a, b, 1)
    return both / (min(_area(boxes, a), _area(boxes, b)) + 1e-9)


def suppress_boxes(
    boxes: F32,
    confidence: F32,
    labels: I32,
    limits: F32,
    between_classes: float,
    vote_overlap: float,
    kept: I32,
    voted: F32,
) -> int:
    """Greedy suppression of xyxy `boxes`, which come most confident first. Returns how many stay.

    `limits` holds, for each class, the most overlap and the most nesting that two of its boxes may
    have. Boxes of different classes may overlap by `between_classes`. `kept` receives the rows that
    stay, and `voted` their boxes: each is the confidence-weighted mean of the class's boxes that
    overlap it by more than `vote_overlap`.
    """
    count = 0
    for row in range(len(confidence)):
        label, rival = labels[row], 0
        while rival < count:
            other = kept[rival]
            if labels[other] == label:
                if overlap(boxes, row, other) > limits[2 * label]:
                    break
                if _nesting(boxes, row, other) > limits[2 * label + 1]:
                    break
            elif between_classes < 1 and overlap(boxes, row, other) > between_classes:
                break
            rival += 1
        if rival < count:
            continue
        left = top = right = bottom = weights = 0.0
        for other in range(row, len(confidence)):
            if other == row or (
                labels[other] == label and overlap(boxes, row, other) > vote_overlap
            ):
                weight = confidence[other] + 1e-30
                left, top = left + weight * boxes[4 * other], top + weight * boxes[4 * other + 1]
                right += weight * boxes[4 * other + 2]
                bottom += weight * boxes[4 * other + 3]
                weights += weight
        voted[4 * count], voted[4 * count + 1] = left / weights, top / weights
        voted[4 * count + 2], voted[4 * count + 3] = right / weights, bottom / weights
        kept[count] = row
        count += 1
    return count
