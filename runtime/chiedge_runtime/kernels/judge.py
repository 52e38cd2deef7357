"""From a candidate's scores to its corrected box and its log-odds of being right."""

from typing import Any

import numpy as np

from chiedge_runtime.kernels.jit import kernel
from chiedge_runtime.kernels.tables import F32, I32, NEARLY, Judgements

ODDEST = 1.5  # a box further than this factor from the usual sizes loses no more
MOST_SHIFT = 0.4  # of a box's side; opposite edges can then never cross


@kernel
def _oddness(size: float, view: Any, zoom: float) -> float:
    """How far a size is outside the usual ones, as the log of a ratio.

    As with the scan's range, those stretch to cover a frame of another size. The compiled kernels
    link to no maths library; up to ODDEST, this series is as exact as a float32.
    """
    low, high = view.smallest * (zoom if zoom < NEARLY else 1.0), view.largest * max(zoom, 1.0)
    ratio: float = min(max(low / size, size / high, 1.0), ODDEST)
    z = (ratio - 1) / (ratio + 1)
    return 2 * z * (1 + z * z * (1 / 3 + z * z * (1 / 5 + z * z / 7)))


def judge_windows(
    table: Judgements,
    frame_size: float,
    views: I32,
    windows: F32,
    filtered: F32,
    outputs: F32,
    frames: F32,
    out: F32,
) -> int:
    """`out` receives the n xyxy boxes, then their log-odds, then their oddness.

    `outputs` has each window's SVM score, and the shifts of its edges as shares of its sides.
    `frames` has a width and a height, for all windows or for each, to which the boxes are cut.
    """
    count = len(views)
    for row in range(count):
        view, frame, box = table[views[row]], 2 * row % len(frames), 4 * row
        for edge in range(4):
            side = windows[box + edge % 2 + 2] - windows[box + edge % 2]
            shift = min(max(outputs[5 * row + 1 + edge], -MOST_SHIFT), MOST_SHIFT)
            moved = windows[box + edge] + shift * side
            out[box + edge] = min(max(moved, 0), frames[frame + edge % 2])
        size = max(out[box + 2] - out[box], out[box + 3] - out[box + 1]) + 1e-3
        odd = _oddness(size, view, np.sqrt(frames[frame] * frames[frame + 1]) / frame_size)
        scores = view.slope * outputs[5 * row] + view.filter_weight * filtered[row]
        out[4 * count + row] = scores + view.offset - view.size_weight * odd
        out[5 * count + row] = odd
    return 0
