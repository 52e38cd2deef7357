"""Photos with an EXIF rotation: were the boxes drawn on the upright or on the stored pixels?"""

import numpy as np
from numpy.typing import NDArray

from chiedge_training.data.headers import Header
from chiedge_training.data.records import Record, Size, Units

# How far resizing, which rounds each side to whole pixels, may change an image's shape.
SHAPE_TOLERANCE = 0.01
# Boxes pass the edge by this many pixels through rounding, or by counting from 0 instead of 1.
EDGE_TOLERANCE = 1.5


def same_shape(a: Size, b: Size) -> bool:
    return abs(a[0] * b[1] / (a[1] * b[0]) - 1) <= SHAPE_TOLERANCE


def fits(record: Record, size: Size) -> bool:
    """Whether no box, in pixels, passes the right or the bottom edge of an image of this size."""
    limits = np.tile(size, 2) + EDGE_TOLERANCE
    return all((box.corners <= limits).all() for box in record.boxes)


def drawn_upright(record: Record, header: Header, units: Units) -> bool | None:
    """What this record shows, or None: only a quarter turn of an oblong photo leaves a trace."""
    if header.upright == header.stored:
        return None
    if record.size:
        upright, stored = (same_shape(record.size, s) for s in (header.upright, header.stored))
    elif units is not Units.SHARES:
        upright, stored = (fits(record, size) for size in (header.upright, header.stored))
    else:
        return None
    return upright if upright != stored else None


def turn_upright(boxes: NDArray[np.float64], header: Header) -> NDArray[np.float64]:
    """Move (n, 4) boxes from the stored pixels to the upright ones."""
    width, height = header.upright
    left, top, right, bottom = boxes.T
    if header.orientation >= 5:
        left, top, right, bottom = top, left, bottom, right
    if header.orientation in (2, 3, 6, 7):
        left, right = width - right, width - left
    if header.orientation in (3, 4, 7, 8):
        top, bottom = height - bottom, height - top
    return np.column_stack([left, top, right, bottom])
