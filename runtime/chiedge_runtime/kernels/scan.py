"""The first stage: every view's linear filter on every window of a region (section 3.2.2).

A window belongs to the region that holds its centre, and is scored from integer sums on a grid that
is anchored to the frame. So any way of cutting a frame into regions gives the same peaks.
"""

from typing import Any

import numpy as np

from chiedge_runtime.kernels.dot import ARMV8_0, REGISTER_LANES, dot16
from chiedge_runtime.kernels.hog import octave_size
from chiedge_runtime.kernels.jit import kernel
from chiedge_runtime.kernels.peaks import keep_peaks
from chiedge_runtime.kernels.simd import every, load, repeat, store, zeros
from chiedge_runtime.kernels.tables import (
    BINS,
    I8,
    I32,
    I64,
    U8,
    UNIT,
    Levels,
    Mips,
    TileMaps,
    Views,
)

# Tiles of a row that are read together. ARMv8.0 needs half its registers for the products.
BLOCK = 4 if ARMV8_0 else max(8, REGISTER_LANES)
BLOCK_BYTES, BLOCK_LANES, HALF_BLOCK, TWO_TILES = BLOCK * BINS, BLOCK * 4, BLOCK // 2, 2 * BINS


@kernel
def _windows_along(
    size: int, level: Any, tiles: int, overhang: int, stride: int, start: int, end: int
) -> tuple[int, int, int, int]:
    """Along one axis: the windows centred in pixels [start, end), then those and their neighbours.

    Window i begins at cell i × stride.
    """
    cells = (octave_size(size, level.octave) * UNIT + level.cell // 2) // level.cell
    low, high = -(overhang // stride), (cells - tiles + overhang - 1) // stride + 1
    # In units of 1 / (8 UNIT) frame pixels, which are whole for a frame enlarged four times.
    half_cell = level.cell << (level.octave + 2)
    centre, step = (tiles + 1) * half_cell, 2 * half_cell * stride
    first = low if start <= 0 else max(low, -((centre - start * 8 * UNIT) // step))
    last = high if end >= size else min(high, -((centre - end * 8 * UNIT) // step))
    return first, last, max(first - 1, low), min(last + 1, high)


@kernel
def _windows(frame: Any, levels: Levels, level: int, view: Any, region: I64) -> Any:
    if not view.first_level <= level <= view.last_level:
        return False, (0, 0, 0, 0), (0, 0, 0, 0)
    scale, stride = levels[level], view.stride
    xs = _windows_along(
        frame.width, scale, view.columns, view.overhang_x, stride, region[0], region[2]
    )
    ys = _windows_along(
        frame.height, scale, view.rows, view.overhang_y, stride, region[1], region[3]
    )
    return xs[0] < xs[1] and ys[0] < ys[1], xs, ys


def frame_region(
    mips: Mips, views: Views, maps: TileMaps, levels: Levels, region: I64, first: int, last: int
) -> int:
    """Set `maps[first:last]` to the tiles that the xyxy `region` needs. Returns their bytes."""
    used = 0
    for level in range(first, last):
        left, top, right, bottom = 1 << 30, 1 << 30, -(1 << 30), -(1 << 30)
        for index in range(len(views)):
            view = views[index]
            wanted, xs, ys = _windows(mips[0], levels, level, view, region)
            if wanted:
                left, top = min(left, xs[2] * view.stride), min(top, ys[2] * view.stride)
                right = max(right, (xs[3] - 1) * view.stride + view.columns)
                bottom = max(bottom, (ys[3] - 1) * view.stride + view.rows)
        area = maps[level]
        area.left, area.columns = left, max(right - left, 0)
        area.top, area.rows = top, max(bottom - top, 0)
        area.start = used
        used += area.columns * area.rows * BINS
    return used


@kernel
def _pairs(sums: Any) -> Any:
    return every(sums, 2, 0) + every(sums, 2, 1)


@kernel
def _correlate(tiles: U8, corner: int, span: int, weights: I8, view: Any, stride: int) -> Any:
    """The dot products of the windows that begin in BLOCK tiles, and of the windows below them.

    Neighbouring windows read neighbouring tiles, so one load feeds them all with the same weights:
    those of `stride` columns, whose shares of a window's sum come out side by side. The lower
    windows reuse each load with the weights of an earlier row. So a filter is stored between rows
    of zeros, with an even number of columns.
    """
    upper, lower = zeros(np.int32, BLOCK_LANES), zeros(np.int32, BLOCK_LANES)
    line = (view.columns + view.columns % 2) * BINS
    for row in range(view.rows + stride):
        source, own = corner + row * span, view.start + row * line
        for offset in range(0, view.columns * BINS, stride * BINS):
            block, earlier = load(tiles, source + offset, BLOCK_BYTES), own - stride * line
            if stride == 1:
                first = repeat(load(weights, own + offset, BINS), BLOCK)
                second = repeat(load(weights, earlier + offset, BINS), BLOCK)
            else:
                first = repeat(load(weights, own + offset, TWO_TILES), HALF_BLOCK)
                second = repeat(load(weights, earlier + offset, TWO_TILES), HALF_BLOCK)
            upper, lower = dot16(upper, block, first), dot16(lower, block, second)
    return _pairs(_pairs(upper)), _pairs(_pairs(lower))


def scan_region(
    mips: Mips,
    views: Views,
    weights: I8,
    tiles: U8,
    scores: I32,
    heaps: I64,
    maps: TileMaps,
    levels: Levels,
    region: I64,
    first: int,
    last: int,
) -> int:
    """Score the region's windows at levels [first, last), and offer each class's heap their peaks.

    Returns the number of windows.
    """
    count = 0
    for level in range(last - 1, first - 1, -1):
        area = maps[level]
        span = area.columns * BINS
        for index in range(len(views)):
            view = views[index]
            wanted, xs, ys = _windows(mips[0], levels, level, view, region)
            if not wanted:
                continue
            width = (xs[3] - xs[2] + BLOCK - 1) // BLOCK * BLOCK
            for y in range(ys[2], ys[3], 2):
                row = area.start + (y * view.stride - area.top) * span - area.left * BINS
                out = (y - ys[2]) * width - xs[2]
                if view.stride == 1:  # a constant, so that each case gets a loop of its own
                    for x in range(xs[2], xs[3], BLOCK):
                        upper, lower = _correlate(tiles, row + x * BINS, span, weights, view, 1)
                        store(scores, out + x, upper)
                        store(scores, out + width + x, lower)
                else:
                    for x in range(xs[2], xs[3], HALF_BLOCK):
                        upper, lower = _correlate(
                            tiles, row + x * TWO_TILES, span, weights, view, 2
                        )
                        store(scores, out + x, _pairs(upper))
                        store(scores, out + width + x, _pairs(lower))
            keep_peaks(scores, width, xs, ys, view, index, level, heaps)
            count += (xs[1] - xs[0]) * (ys[1] - ys[0])
    return count
