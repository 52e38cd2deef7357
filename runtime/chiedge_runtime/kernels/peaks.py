"""From filter scores to each class's best few windows.

A peak is one 63-bit key: its score, then its view, level, row and column. Keys are unique, so the
best N are the same whatever order they arrive in. Each class keeps its best in a min-heap.
`heaps[0]` is the size of a heap; the heaps follow, and unused places hold zero.
"""

from typing import Any

import numpy as np

from chiedge_runtime.kernels.jit import kernel
from chiedge_runtime.kernels.overlap import overlap
from chiedge_runtime.kernels.simd import largest, load, peek, poke
from chiedge_runtime.kernels.tables import F32, I32, I64, UNIT, Levels, Views

SCORE_SHIFT, VIEW_SHIFT, LEVEL_SHIFT, ROW_SHIFT = 48, 38, 30, 15
SCORE_ZERO, PLACE_ZERO = 1 << 14, 1 << 8  # added to keep the fields positive
PLACE_MASK = (1 << ROW_SHIFT) - 1


@kernel
def _replace_least(heaps: I64, start: int, size: int, key: int) -> None:
    hole = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size:
            child += peek(heaps, start + child + 1) < peek(heaps, start + child)
        if peek(heaps, start + child) >= key:
            break
        poke(heaps, start + hole, peek(heaps, start + child))
        hole = child
    poke(heaps, start + hole, key)


@kernel
def _is_peak(scores: I32, at: int, width: int, x: int, y: int, xs: Any, ys: Any) -> bool:
    """No neighbour is higher, and none that comes earlier is equal."""
    left, right = at - (x > xs[2]), at + (x + 1 < xs[3])
    score = peek(scores, at)
    if (left < at and peek(scores, left) >= score) or peek(scores, right) > score:
        return False
    for near in range(left, right + 1):
        if y > ys[2] and peek(scores, near - width) >= score:
            return False
        if y + 1 < ys[3] and peek(scores, near + width) > score:
            return False
    return True


@kernel
def _score_field(dot: int, view: Any) -> int:
    score: int = (dot * view.gain >> 20) + view.bias + SCORE_ZERO
    return min(max(score, 1), 2 * SCORE_ZERO - 1)


@kernel
def keep_peaks(
    scores: I32, width: int, xs: Any, ys: Any, view: Any, index: int, level: int, heaps: I64
) -> None:
    """Offer the class's heap the local maxima among windows [xs[0], xs[1]) × [ys[0], ys[1])."""
    size = heaps[0]
    heap = 1 + view.label * size
    for y in range(ys[0], ys[1]):
        row = (y - ys[2]) * width - xs[2]
        for block in range(xs[0], xs[1], 8):
            least = max(peek(heaps, heap) >> SCORE_SHIFT, view.floor + SCORE_ZERO)
            if _score_field(largest(load(scores, row + block, 8)), view) < least:
                continue
            for x in range(block, min(block + 8, xs[1])):
                field = _score_field(peek(scores, row + x), view)
                if field >= least and _is_peak(scores, row + x, width, x, y, xs, ys):
                    key = field << SCORE_SHIFT | index << VIEW_SHIFT | level << LEVEL_SHIFT
                    key |= (y * view.stride + PLACE_ZERO) << ROW_SHIFT
                    key |= x * view.stride + PLACE_ZERO
                    if key > peek(heaps, heap):
                        _replace_least(heaps, heap, size, key)


def choose_candidates(
    views: Views,
    heaps: I64,
    boxes: F32,
    places: I32,
    scores: F32,
    levels: Levels,
    workers: int,
    label: int,
    few: int,
    bar: float,
    wanted: int,
    sure: float,
    most_overlap: float,
    start: int,
) -> int:
    """Write a class's candidates from row `start` on, best first. Returns the row after the last.

    It takes a `few` peaks, up to `wanted` while they score above `bar`, and more while above
    `sure`, but none that overlaps a better one by more than `most_overlap`. `heaps` holds each
    worker's heaps, one after another. `boxes` receives xyxy, and `places` the view, level, column
    and row.
    """
    size = heaps[0]
    heap = 1 + label * size
    for worker in range(1, workers):
        for other in range(size):
            key = heaps[worker * (len(heaps) // workers) + heap + other]
            if key > heaps[heap]:
                _replace_least(heaps, heap, size, key)
    for remaining in range(size - 1, 0, -1):  # heapsort, which leaves the best first
        least = heaps[heap]
        _replace_least(heaps, heap, remaining, heaps[heap + remaining])
        heaps[heap + remaining] = least

    end = start
    for rank in range(size):
        key = heaps[heap + rank]
        score = ((key >> SCORE_SHIFT) - SCORE_ZERO) / UNIT
        taken = end - start
        if key == 0 or (taken >= few and score <= bar) or (taken >= wanted and score <= sure):
            break
        index, level = key >> VIEW_SHIFT & 1023, key >> LEVEL_SHIFT & 255
        x, y = (key & PLACE_MASK) - PLACE_ZERO, (key >> ROW_SHIFT & PLACE_MASK) - PLACE_ZERO
        view = views[index]
        cell = np.float32((levels[level].cell << (levels[level].octave + 2)) / (4 * UNIT))
        boxes[4 * end], boxes[4 * end + 1] = (x + view.margin) * cell, (y + view.margin) * cell
        boxes[4 * end + 2] = (x + view.columns + 1 - view.margin) * cell
        boxes[4 * end + 3] = (y + view.rows + 1 - view.margin) * cell
        better = start
        while better < end and overlap(boxes, better, end) <= most_overlap:
            better += 1
        if better == end:
            places[4 * end], places[4 * end + 1] = index, level
            places[4 * end + 2], places[4 * end + 3] = x, y
            scores[end] = score
            end += 1
    return end
