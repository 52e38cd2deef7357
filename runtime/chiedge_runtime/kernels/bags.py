"""The image classifier's local descriptors and their words (Marszałek et al. 2007).

A local descriptor is LOCAL_LENGTH bytes, and its place is a box in the frame: left, top, width and
height.
"""

from typing import Any

import numpy as np

from chiedge_runtime.kernels.bof import root_row, two_cells
from chiedge_runtime.kernels.describe import colour_tiles
from chiedge_runtime.kernels.dot import dot_words, word_sums
from chiedge_runtime.kernels.hog import clear_row, gradient_row, integrate_row, roots
from chiedge_runtime.kernels.jit import kernel
from chiedge_runtime.kernels.pyramid import best_mip, place_taps, sample_row
from chiedge_runtime.kernels.simd import (
    cast,
    if_less,
    largest,
    load,
    peek,
    poke,
    store,
    total,
    zeros,
)
from chiedge_runtime.kernels.tables import (
    BINS,
    F32,
    FULL,
    I8,
    I32,
    LOCAL_LENGTH,
    RING,
    SHORTLIST,
    SIFT_CELL,
    SIFT_LENGTH,
    SIFT_NORM,
    SIFT_PITCH,
    SLACK,
    U8,
    U16,
    Frames,
    Mips,
    ReadOnlyU8,
)

FAINT = 80.0  # the norm of root cells whose mean gradient is about 1.5 grey levels
HUE_GAIN = 10.0


@kernel
def _normalised(cells: U8, corner: int, down: int, out: U8, start: int) -> None:
    """4 × 4 root cells as a descriptor. Where they are faint, it stays short of SIFT_NORM."""
    squares = zeros(np.float32, 32)
    for row in range(4):
        values = cast(load(cells, corner + row * down, 32), np.float32)
        squares = squares + values * values
    gain = np.float32(SIFT_NORM) / np.sqrt(total(squares) + np.float32(FAINT * FAINT))
    for row in range(4):
        values = cast(load(cells, corner + row * down, 32), np.float32) * gain + 0.5
        store(out, start + row * 32, cast(if_less(values, FULL, values, FULL), np.uint8))


def dense_sift(
    votes: U16,
    taps: I32,
    blend: U16,
    rows: U8,
    polar: U16,
    integral: U16,
    cells: U8,
    out: U8,
    places: F32,
    mips: Mips,
    pyramid: U8,
    width: int,
    height: int,
    step: int,
    mirrored: int,
) -> int:
    """RootSIFT at every `step`-th cell of the frame resized to `width` × `height`.

    Returns the number of descriptors. Pixel rows stream through, as in the scan. `mirrored` reads
    them from right to left; the places are those in the frame either way.
    """
    across, down = mips[0].width / width, mips[0].height / height
    index = best_mip(mips, across * down)
    mip, unit = mips[index], 65536 / (1 << index)
    line, span = width + 2 + SLACK, (width + 1) * BINS
    columns, count = (width - SIFT_CELL) // SIFT_PITCH + 1, 0
    origin, pitch = (mips[0].width, -across) if mirrored else (0, across)
    first = int((origin - pitch / 2) * unit) - 32768
    place_taps(first, int(pitch * unit), width + 2, mip.width, taps)
    clear_row(integral, 0, width)
    for y in range(-1, height + 1):
        newest, at = (y + 3) % 3 * line, int((y + 0.5) * down * unit) - 32768
        sample_row(pyramid, mip, at, taps, width + 2, blend, rows, newest)
        if y < 1:
            continue
        here = y % RING * span
        gradient_row(rows, (y + 1) % 3 * line, (y + 2) % 3 * line, newest, width, polar)
        integrate_row(polar, votes, 0, width, integral, (y - 1) % RING * span, here)
        if y < SIFT_CELL or (y - SIFT_CELL) % SIFT_PITCH:
            continue
        row, top = (y - SIFT_CELL) // SIFT_PITCH, (y - SIFT_CELL) % RING * span
        root_row(integral, top, here, columns, SIFT_CELL, SIFT_PITCH, cells, row * columns * 8)
        if row < 3 or (row - 3) % step:
            continue
        for column in range(0, columns - 3, step):
            corner, side = ((row - 3) * columns + column) * 8, 3 * SIFT_PITCH + SIFT_CELL
            _normalised(cells, corner, columns * 8, out, count * LOCAL_LENGTH)
            poke(places, 4 * count, origin + (column * SIFT_PITCH + side * mirrored) * pitch)
            poke(places, 4 * count + 1, (row - 3) * SIFT_PITCH * down)
            poke(places, 4 * count + 2, side * across)
            poke(places, 4 * count + 3, side * down)
            count += 1
    return count


@kernel
def _box(places: F32, row: int) -> Any:
    left, top = np.float64(peek(places, 4 * row)), np.float64(peek(places, 4 * row + 1))
    return left, top, np.float64(peek(places, 4 * row + 2)), np.float64(peek(places, 4 * row + 3))


def add_hue(
    hues: U8,
    values: F32,
    frames: Frames,
    mips: Mips,
    pixels: ReadOnlyU8,
    descriptors: U8,
    places: F32,
    count: int,
) -> int:
    """End each descriptor with the root of its place's hue histogram, weighted by saturation."""
    for row in range(count):
        colour_tiles(pixels, frames[0], mips[0], _box(places, row), 1, hues, values)
        store(
            descriptors, row * LOCAL_LENGTH + SIFT_LENGTH, roots(load(values, 0, BINS) * HUE_GAIN)
        )
    return 0


@kernel
def _nearest(
    descriptors: U8, start: int, length: int, codebook: I8, handicaps: I32, first: int, words: int
) -> int:
    """The place of the nearest among `words` entries of the codebook, from `first` on.

    The nearest has the largest x·w − |w|²/2. A handicap is 256 times that second term, less the
    entry's place.
    """
    best = np.int32(-(1 << 31))
    for entry in range(first, first + words, SHORTLIST):
        sums = zeros(np.int32, 32)
        for at in range(0, length, 16):
            table = load(codebook, entry * length + at * SHORTLIST, 256)
            sums = dot_words(sums, two_cells(descriptors, start + at, 8), table)
        best = max(best, largest(word_sums(sums) * 256 - load(handicaps, entry, SHORTLIST)))
    return int(best & 255)


def fill_bags(
    codebook: I8,
    handicaps: I32,
    shortlists: I32,
    counts: F32,
    length: int,
    centres: int,
    words: int,
    mips: Mips,
    descriptors: U8,
    places: F32,
    count: int,
    mirrored: int,
) -> int:
    """Count each descriptor's word in the cell of each grid that holds its place's centre.

    The codebook begins with the coarse `centres`, and each one's shortlist follows. Only the first
    `length` values of a descriptor are compared. `counts` has GRID_CELLS rows of `words`.
    """
    listed = len(shortlists) // centres
    for row in range(count):
        start = row * LOCAL_LENGTH
        first = listed * _nearest(descriptors, start, length, codebook, handicaps, 0, centres)
        place = _nearest(descriptors, start, length, codebook, handicaps, centres + first, listed)
        word = peek(shortlists, first + place)
        left, top, width, height = _box(places, row)
        x, y = (left + width / 2) / mips[0].width, (top + height / 2) / mips[0].height
        for cell in (
            0,
            1 + ((x >= 0.5) ^ mirrored) + 2 * (y >= 0.5),
            5 + (y >= 1 / 3) + (y >= 2 / 3),
        ):
            poke(counts, cell * words + word, peek(counts, cell * words + word) + 1)
    return 0
