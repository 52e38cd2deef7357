"""Histograms of oriented gradients from integral images (Harzallah et al. 2009, section 3.1).

The integral image holds, for each pixel corner, the 16 orientation sums above and left of it. They
are 16-bit and wrap around: a rectangle's sum is still exact while it is below 65536, which holds
up to 256 pixels. A corner is then one AVX2 register or two NEON ones.
"""

from typing import Any

import numpy as np

from chiedge_runtime.kernels.jit import kernel
from chiedge_runtime.kernels.pyramid import copy_row, place_taps, sample_row
from chiedge_runtime.kernels.simd import cast, if_less, load, peek, sqrt, store, total, zeros
from chiedge_runtime.kernels.tables import (
    ANGLES,
    BINS,
    FULL,
    I32,
    RING,
    SLACK,
    U8,
    U16,
    UNIT,
    Levels,
    Mips,
    TileMaps,
)

EIGHTH = ANGLES // 8
FLOOR = 3.0  # the mean gradient, in grey levels, below which a tile is mostly noise


@kernel
def _difference(rows: U8, plus: int, minus: int) -> Any:
    difference = cast(load(rows, plus, 16), np.int32) - cast(load(rows, minus, 16), np.int32)
    return cast(difference, np.float32)


@kernel
def gradient_row(rows: U8, above: int, here: int, below: int, width: int, polar: U16) -> None:
    """Central differences of a row that has one extra pixel at each end.

    `polar` receives the directions, as offsets into an orientation table, and from its middle on
    the magnitudes, 0 to 255. The arctangent is t·π/4 + 0.273·t·(1 − t) within an octant.
    """
    for x in range(0, width, 16):
        dx = _difference(rows, here + x + 2, here + x)
        dy = _difference(rows, below + x + 1, above + x + 1)
        wide, tall = if_less(dx, 0, 0 - dx, dx), if_less(dy, 0, 0 - dy, dy)
        slope = if_less(wide, tall, wide, tall) / (if_less(wide, tall, tall, wide) + 1e-6)
        angle = slope * (EIGHTH + (1 - slope) * (0.273 * ANGLES / (2 * np.pi)))
        angle = if_less(wide, tall, 2 * EIGHTH - angle, angle)
        angle = if_less(dx, 0, 4 * EIGHTH - angle, angle)
        angle = if_less(dy, 0, ANGLES - angle, angle)
        store(polar, x, (cast(angle + 0.5, np.uint16) & (ANGLES - 1)) * BINS)
        length = sqrt(dx * dx + dy * dy)
        store(polar, len(polar) // 2 + x, cast(if_less(length, 255, length, 255) + 0.5, np.uint16))


@kernel
def integrate_row(
    polar: U16, votes: U16, table: int, width: int, integral: U16, above: int, here: int
) -> None:
    """Write the integral row at `here` from the one at `above`.

    `votes[table:]` gives, for each direction, every bin's share of the magnitude in 256ths.
    """
    running = zeros(np.uint16, BINS)
    store(integral, here, running)
    for x in range(width):
        shares = load(votes, table + peek(polar, x), BINS)
        running = running + ((shares * peek(polar, len(polar) // 2 + x) + 128) >> 8)
        corner = (x + 1) * BINS
        store(integral, here + corner, running + load(integral, above + corner, BINS))


@kernel
def clear_row(integral: U16, start: int, width: int) -> None:
    for x in range(width + 1):
        store(integral, start + x * BINS, zeros(np.uint16, BINS))


@kernel
def band_sum(integral: U16, top: int, bottom: int, x: int) -> Any:
    """The sums between two integral rows, left of column `x`."""
    return load(integral, bottom + x * BINS, BINS) - load(integral, top + x * BINS, BINS)


@kernel
def roots(values: Any) -> Any:
    """Rounded square roots as bytes, 127 at most."""
    rounded = sqrt(values) + 0.5
    return cast(if_less(rounded, FULL, rounded, FULL), np.uint8)


@kernel
def edge(index: int, cell: int, size: int) -> int:
    """The pixel at which cell `index` begins. The grid starts and ends with the frame."""
    return min(max((index * cell + UNIT // 2) >> 8, 0), size)


@kernel
def octave_size(size: int, octave: int) -> int:
    return size << -octave if octave < 0 else (size + (1 << octave) - 1) >> octave


@kernel
def _tile_row(
    integral: U16, top: int, bottom: int, left: int, width: int, cell: int, area: Any, tiles: U8
) -> None:
    """The next row of the tile map `area`: x / sqrt(|x|² + floor²), scaled to 0..127."""
    out = area.start + area.next_row * area.columns * BINS
    floor = np.float32(FLOOR * (2 * cell / UNIT) ** 2) ** 2
    first = band_sum(integral, top, bottom, edge(area.left, cell, width) - left)
    second = band_sum(integral, top, bottom, edge(area.left + 1, cell, width) - left)
    for column in range(area.columns):
        third = band_sum(integral, top, bottom, edge(area.left + column + 2, cell, width) - left)
        sums = cast(third - first, np.float32)
        gain = np.float32(FULL) / np.sqrt(total(sums * sums) + floor)
        store(tiles, out + column * BINS, cast(sums * gain + 0.5, np.uint8))
        first, second = second, third


def map_tiles(
    mips: Mips,
    pyramid: U8,
    votes: U16,
    taps: I32,
    blend: U16,
    rows: U8,
    polar: U16,
    integral: U16,
    tiles: U8,
    maps: TileMaps,
    levels: Levels,
    first: int,
    last: int,
) -> int:
    """Fill the rectangles `maps[first:last]` of levels that share an octave.

    Pixel rows stream through once, and only the last few integral rows are kept, so the work stays
    in the cache. Tiles outside the frame are zero.
    """
    octave = levels[first].octave
    mip = mips[max(octave, 0)]
    width, height = octave_size(mips[0].width, octave), octave_size(mips[0].height, octave)
    left, top, right, bottom = width, height, 0, 0
    for level in range(first, last):
        area, cell = maps[level], levels[level].cell
        area.next_row = 0
        if area.rows:
            left = min(left, edge(area.left, cell, width))
            top = min(top, edge(area.top, cell, height))
            right = max(right, edge(area.left + area.columns + 1, cell, width))
            bottom = max(bottom, edge(area.top + area.rows + 1, cell, height))
    if right < left:
        return 0
    count = right - left
    line, span = count + SLACK, (count + 1) * BINS
    step = 65536 >> max(-octave, 0)
    centre = step // 2 - 32768
    if octave < 0:
        place_taps((left - 1) * step + centre, step, count + 2, mip.width, taps)
    clear_row(integral, top % RING * span, count)

    # Pixel row y completes the gradients of row y − 1, and so integral row y.
    for y in range(top - 1, bottom + 1):
        newest = (y + 3) % 3 * line
        if octave < 0:
            sample_row(pyramid, mip, y * step + centre, taps, count + 2, blend, rows, newest)
        else:
            copy_row(pyramid, mip, y, left - 1, count + 2, rows, newest)
        here = y % RING * span
        if y > top:
            gradient_row(rows, (y + 1) % 3 * line, (y + 2) % 3 * line, newest, count, polar)
            integrate_row(polar, votes, 0, count, integral, (y - 1) % RING * span, here)
        for level in range(first, last):
            area, cell = maps[level], levels[level].cell
            while (
                area.next_row < area.rows and edge(area.top + area.next_row + 2, cell, height) == y
            ):
                upper = edge(area.top + area.next_row, cell, height) % RING * span
                _tile_row(integral, upper, here, left, width, cell, area, tiles)
                area.next_row += 1
    return 0
