"""The second stage's descriptor of a box: HOG, bag of features, colour and texture, in a row.

Each box is resampled to its class's patch, so the descriptor does not depend on the scan's grid and
costs the same at any size. A histogram value x is stored as round(127·√x): χ² tells small values
apart more finely than large ones.
"""

from typing import Any

import numpy as np

from chiedge_runtime.kernels.bof import count_words, pyramid_cells
from chiedge_runtime.kernels.hog import (
    FLOOR,
    band_sum,
    clear_row,
    gradient_row,
    integrate_row,
    roots,
)
from chiedge_runtime.kernels.jit import kernel
from chiedge_runtime.kernels.pyramid import best_mip, place_taps, sample_row
from chiedge_runtime.kernels.simd import cast, load, peek, store, total, zeros
from chiedge_runtime.kernels.tables import (
    ANGLES,
    BINS,
    COLOUR_STEPS,
    F32,
    FULL,
    I8,
    I32,
    PATTERNS,
    PER_TILE,
    SLACK,
    U8,
    U16,
    UNNORMALISED,
    WHOLE,
    Frames,
    Mips,
    Patches,
    ReadOnlyU8,
)
from chiedge_runtime.kernels.texture import count_patterns

COMMONEST_PATTERN = 1 / 3  # the share of a tile's pixels at which a pattern's count saturates
COLOUR_SAMPLES = 4  # pixels read along each side of a colour tile


@kernel
def _squares(values: F32, start: int, length: int) -> Any:
    sums, whole = zeros(np.float32, 16), length // 16 * 16
    for at in range(start, start + whole, 16):
        sums = sums + load(values, at, 16) * load(values, at, 16)
    result = total(sums)
    for at in range(start + whole, start + length):
        result += peek(values, at) * peek(values, at)
    return result


@kernel
def _normalise(
    values: F32,
    tiles: int,
    length: int,
    floor: float,
    typical: float,
    how: int,
    out: U8,
    start: int,
) -> int:
    """Store `tiles` histograms of `length` at `out[start:]`. Returns where they end.

    `floor` is the norm below which a tile is mostly noise. `typical` is the norm that counts as 1
    where nothing is normalised.
    """
    norm = np.float32(typical * typical)
    if how == WHOLE:
        norm = _squares(values, 0, tiles * length) * np.float32(2 / tiles)
    for tile in range(0, tiles * length, length):
        if how == PER_TILE:
            norm = _squares(values, tile, length)
        gain = np.float32(FULL * FULL) / np.sqrt(norm + np.float32(floor * floor))
        for at in range(tile, tile + length, 16):  # any overrun is written again by the next tile
            store(out, start + at, roots(load(values, at, 16) * gain))
    return start + tiles * length


@kernel
def _hog_tiles(integral: U16, patch: Any, plane: int, values: F32) -> int:
    """One orientation table's share of every tile's histogram. Returns the number of tiles."""
    span, tile = (patch.columns * patch.cell + 1) * BINS * patch.cell, 0
    for row in range(0, patch.rows - 1, patch.tile_step):
        for column in range(0, patch.columns - 1, patch.tile_step):
            sums = band_sum(integral, row * span, (row + 2) * span, (column + 2) * patch.cell)
            sums = sums - band_sum(integral, row * span, (row + 2) * span, column * patch.cell)
            at = tile * (patch.planes - patch.first_plane) + plane - patch.first_plane
            store(values, at * BINS, cast(sums, np.float32))
            tile += 1
    return tile


@kernel
def colour_tiles(
    pixels: ReadOnlyU8, frame: Any, full: Any, box: Any, grid: int, palette: U8, values: F32
) -> None:
    """Soft counts of the palette's colours in each tile of a grid over the box."""
    left, top, width, height = box
    count = grid * COLOUR_SAMPLES
    across, down = width / count, height / count
    for tile in range(grid * grid):
        sums = zeros(np.uint16, BINS)
        for row in range(tile // grid * COLOUR_SAMPLES, (tile // grid + 1) * COLOUR_SAMPLES):
            y = min(max(int(top + (row + 0.5) * down), 0), full.height - 1)
            for column in range(tile % grid * COLOUR_SAMPLES, (tile % grid + 1) * COLOUR_SAMPLES):
                x = min(max(int(left + (column + 0.5) * across), 0), full.width - 1)
                at, colour = frame.origin + y * frame.row + x * frame.pixel, 0
                for channel in range(3):
                    level = int(peek(pixels, at + channel * frame.channel))
                    colour = colour * COLOUR_STEPS + level * COLOUR_STEPS // 256
                sums = sums + cast(load(palette, colour * BINS, BINS), np.uint16)
        store(values, tile * BINS, cast(sums, np.float32))


@kernel
def _resample(
    pyramid: U8, mips: Mips, box: Any, patch: Any, taps: I32, blend: U16, rows: U8
) -> None:
    """The box, its context and one more pixel all round, from the best-fitting grey image."""
    left, top, width, height = box
    across = width / ((patch.columns - 2 * patch.margin) * patch.cell)
    down = height / ((patch.rows - 2 * patch.margin) * patch.cell)
    index = best_mip(mips, across * down)
    mip, unit = mips[index], 65536 / (1 << index)
    before = patch.margin * patch.cell + 0.5
    count = patch.columns * patch.cell + 2
    first = int((left - before * across) * unit) - 32768
    place_taps(first, int(across * unit), count, mip.width, taps)
    for row in range(patch.rows * patch.cell + 2):
        y = int((top + (row - before) * down) * unit) - 32768
        sample_row(pyramid, mip, y, taps, count, blend, rows, row * (count + SLACK))


def describe_boxes(
    frames: Frames,
    mips: Mips,
    pyramid: U8,
    patches: Patches,
    votes: U16,
    codebook: I8,
    shortlists: I32,
    palette: U8,
    patterns: U8,
    taps: I32,
    blend: U16,
    rows: U8,
    polar: U16,
    integral: U16,
    cells: U8,
    values: F32,
    counts: F32,
    tally: I32,
    out: U8,
    boxes: F32,
    pixels: ReadOnlyU8,
    label: int,
    first: int,
    last: int,
) -> int:
    """Write the descriptors of xyxy `boxes[first:last]` to `out`, one after another."""
    patch = patches[label]
    width, height = patch.columns * patch.cell, patch.rows * patch.cell
    line, span = width + 2 + SLACK, (width + 1) * BINS
    for row in range(first, last):
        left, top = np.float64(boxes[4 * row]), np.float64(boxes[4 * row + 1])
        box = left, top, boxes[4 * row + 2] - left, boxes[4 * row + 3] - top
        _resample(pyramid, mips, box, patch, taps, blend, rows)
        clear_row(integral, 0, width)
        tiles = 0
        for plane in range(patch.planes):
            for y in range(height):
                gradient_row(rows, y * line, (y + 1) * line, (y + 2) * line, width, polar)
                table = plane * ANGLES * BINS
                integrate_row(polar, votes, table, width, integral, y * span, (y + 1) * span)
            if plane == 0 and patch.words:
                count_words(integral, patch, codebook, shortlists, cells, taps, counts)
            if plane >= patch.first_plane:
                tiles = _hog_tiles(integral, patch, plane, values)

        area, how = 4 * patch.cell * patch.cell, patch.normalisation
        length = (patch.planes - patch.first_plane) * BINS
        end = (row - first) * patch.length
        end = _normalise(values, tiles, length, FLOOR * area, 32.0 * area, how, out, end)
        if patch.words:
            tiles = pyramid_cells(patch.pyramid_levels)
            typical = width * height / (16 * patch.sift_step * patch.sift_step)
            end = _normalise(counts, tiles, patch.words, 0.01, typical, how, out, end)
        if patch.colour_grid:
            colour_tiles(pixels, frames[0], mips[0], box, patch.colour_grid, palette, values)
            end = _normalise(values, patch.colour_grid**2, BINS, 0.01, 1.0, PER_TILE, out, end)
        if patch.texture_columns:
            tiles = count_patterns(rows, patch, patterns, polar, tally, values)
            typical = COMMONEST_PATTERN * width * height / tiles
            _normalise(values, tiles, PATTERNS, 0.0, typical, UNNORMALISED, out, end)
    return 0
