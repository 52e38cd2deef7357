"""From filter scores to each group's best few windows.

A peak is one 63-bit key: its score, then its view, level, row and column. Keys are unique, so the
best N are the same whatever order they arrive in. Each group keeps its best in a min-heap of
`heap_size` keys, whose unused places hold zero.
"""

from typing import Any, NamedTuple

import numpy as np

from chiedge_runtime.kernels.backend.jit import entry_point, kernel
from chiedge_runtime.kernels.backend.simd import get, load, max_lane, put
from chiedge_runtime.kernels.geometry import iou_exceeds
from chiedge_runtime.kernels.tables import F32, FIXED_ONE, I32, I64, Levels, Views, Windows

SCORE_SHIFT, VIEW_SHIFT, LEVEL_SHIFT, ROW_SHIFT = 48, 38, 30, 15
SCORE_ZERO, CELL_ZERO = 1 << 14, 1 << 8  # added to keep the fields positive
CELL_MASK = (1 << ROW_SHIFT) - 1


class WindowRange(NamedTuple):
    """Along one axis: the windows that may be peaks, and those with their neighbours."""

    start: int
    end: int
    scored_start: int
    scored_end: int


@kernel
def _replace_least(heaps: I64, start: int, size: int, key: int) -> None:
    hole = 0
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size:
            child += get(heaps, start + child + 1) < get(heaps, start + child)
        if get(heaps, start + child) >= key:
            break
        put(heaps, start + hole, get(heaps, start + child))
        hole = child
    put(heaps, start + hole, key)


@kernel
def _is_peak(
    scores: I32, at: int, width: int, x: int, y: int, xs: WindowRange, ys: WindowRange
) -> bool:
    """No neighbour is higher, and none that comes earlier is equal.

    It has no branches, which would be hard to predict. A missing neighbour is replaced by one that
    changes nothing.
    """
    score, has_left, has_above = get(scores, at), x > xs.scored_start, y > ys.scored_start
    left, right = at - has_left, at + (x + 1 < xs.scored_end)
    up, down = width * has_above, width * (y + 1 < ys.scored_end)
    above = max(get(scores, left - up), get(scores, at - up), get(scores, right - up))
    below = max(get(scores, left + down), get(scores, at + down), get(scores, right + down))
    after_earlier = ((get(scores, left) < score) >= has_left) & ((above < score) >= has_above)
    return bool(after_earlier & (max(get(scores, right), below) <= score))


@kernel
def _score_field(dot: int, view: Any, bias: int) -> int:
    score: int = (dot * view.gain >> 20) + bias + SCORE_ZERO
    return min(max(score, 1), 2 * SCORE_ZERO - 1)


@kernel
def _least_dot(view: Any, bias: int, least_key: int) -> int:
    """The dot product from which a window reaches both the view's `min_score` and that key's."""
    field = max(least_key >> SCORE_SHIFT, view.min_score + SCORE_ZERO)
    if field <= 1 or view.gain <= 0:
        return -(1 << 31)
    least: int = -(((bias + SCORE_ZERO - field) << 20) // view.gain)
    return least


@kernel
def keep_peaks(
    scores: I32,
    width: int,
    xs: WindowRange,
    ys: WindowRange,
    view: Any,
    view_index: int,
    level: int,
    heaps: I64,
    heap_size: int,
) -> None:
    """Offer the local maxima of a view's scores to its group's heap."""
    heap = view.group * heap_size
    bias = view.bias - view.prior_step * max(view.prior_level - level, 0)
    least = _least_dot(view, bias, get(heaps, heap))
    for y in range(ys.start, ys.end):
        row = (y - ys.scored_start) * width - xs.scored_start
        for block in range(xs.start, xs.end, 8):
            if max_lane(load(scores, row + block, 8)) < least:
                continue
            for x in range(block, min(block + 8, xs.end)):
                if get(scores, row + x) >= least and _is_peak(scores, row + x, width, x, y, xs, ys):
                    field = _score_field(get(scores, row + x), view, bias)
                    key = field << SCORE_SHIFT | view_index << VIEW_SHIFT | level << LEVEL_SHIFT
                    key |= (y * view.stride + CELL_ZERO) << ROW_SHIFT
                    key |= x * view.stride + CELL_ZERO
                    if key > get(heaps, heap) and field >= view.min_score + SCORE_ZERO:
                        _replace_least(heaps, heap, heap_size, key)
                        least = _least_dot(view, bias, get(heaps, heap))


@kernel
def _merge(heaps: I64, heap: int, heap_size: int, workers: int) -> int:
    """Leave the best keys of all workers in the first one's heap. Returns how many.

    They are negated, so that the best is on top. Most are never needed, so they are not sorted.
    """
    for worker in range(1, workers):
        for place in range(heap_size):
            key = heaps[worker * (len(heaps) // workers) + heap + place]
            if key > heaps[heap]:
                _replace_least(heaps, heap, heap_size, key)
    count = 0
    for place in range(heap_size):  # the keys move up to the front, into a heap without zeros
        key = -get(heaps, heap + place)
        if key:
            hole = count
            while hole and get(heaps, heap + (hole - 1) // 2) > key:
                put(heaps, heap + hole, get(heaps, heap + (hole - 1) // 2))
                hole = (hole - 1) // 2
            put(heaps, heap + hole, key)
            count += 1
    return count


@entry_point
def choose_candidates(
    views: Views,
    levels: Levels,
    heaps: I64,
    heap_size: int,
    max_candidates: int,
    workers: int,
    max_iou: float,
    group: int,
    min_scores: I32,
    boxes: F32,
    angles: F32,
    windows: Windows,
    scores: F32,
    start: int,
) -> int:
    """Write a group's candidates from row `start` on, best first. Returns the row after the last.

    The candidate of each rank needs that entry of `min_scores`, and later ranks need the last. A
    peak is passed over if it overlaps a better candidate by more than `max_iou`. `heaps` holds each
    worker's heaps, one after another.
    """
    heap, end = group * heap_size, start
    for remaining in range(_merge(heaps, heap, heap_size, workers) - 1, -1, -1):
        key = -heaps[heap]
        _replace_least(heaps, heap, remaining, heaps[heap + remaining])
        score = (key >> SCORE_SHIFT) - SCORE_ZERO
        rank = end - start
        if rank == max_candidates or score < min_scores[min(rank, len(min_scores) - 1)]:
            break
        view_index, level = key >> VIEW_SHIFT & 1023, key >> LEVEL_SHIFT & 255
        x, y = (key & CELL_MASK) - CELL_ZERO, (key >> ROW_SHIFT & CELL_MASK) - CELL_ZERO
        view = views[view_index]
        cell = np.float32((levels[level].cell << (levels[level].octave + 2)) / (4 * FIXED_ONE))
        inset_x, inset_y = (
            (view.columns + 1 - view.box_width) / 2,
            (view.rows + 1 - view.box_height) / 2,
        )
        boxes[4 * end], boxes[4 * end + 1] = (x + inset_x) * cell, (y + inset_y) * cell
        boxes[4 * end + 2] = (x + view.columns + 1 - inset_x) * cell
        boxes[4 * end + 3] = (y + view.rows + 1 - inset_y) * cell
        angles[end] = view.angle
        better = start
        while better < end and not iou_exceeds(boxes, angles, better, end, max_iou):
            better += 1
        if better == end:
            window = windows[end]
            window.view, window.level, window.column, window.row = view_index, level, x, y
            scores[end] = score / FIXED_ONE
            end += 1
    return end
