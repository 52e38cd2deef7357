"""Bag of features: dense multi-scale SIFT, visual words and a spatial pyramid (section 3.1).

A SIFT descriptor is 4 × 4 cells of 8 orientations. We take the square root of each cell once, for
all the descriptors that share it (RootSIFT). Words have unit length, so the nearest word is the one
with the largest dot product, and descriptors need no normalising.

A word is found in two steps of 16 dot products each: the nearest of 16 coarse centres, then the
nearest of the 16 words on that centre's shortlist.
"""

from typing import Any

import numpy as np

from chiedge_runtime.kernels.dot import dot_words, word_sums
from chiedge_runtime.kernels.hog import band_sum, roots
from chiedge_runtime.kernels.jit import kernel
from chiedge_runtime.kernels.simd import (
    cast,
    every,
    largest,
    load,
    peek,
    poke,
    store,
    zeros,
)
from chiedge_runtime.kernels.tables import (
    BINS,
    F32,
    FULL,
    I8,
    I32,
    SHORTLIST,
    SIFT_LENGTH,
    U8,
    U16,
)

TABLE, LAST = SHORTLIST * SIFT_LENGTH, SHORTLIST - 1
STRONG = 64  # the mean gradient of one orientation, in grey levels, at which a cell saturates
FLAT = 8400  # a best dot product below this is a mean gradient under about 1.5: word 0


@kernel
def root_row(
    integral: U16, top: int, bottom: int, columns: int, size: int, step: int, cells: U8, start: int
) -> None:
    """8 orientations for cells of `size` pixels, `step` apart, between two integral rows."""
    gain = np.float32(FULL * FULL / (STRONG * size * size))
    for column in range(columns):
        sums = band_sum(integral, top, bottom, column * step + size)
        sums = sums - band_sum(integral, top, bottom, column * step)
        eight = cast(every(sums, 2, 0) + every(sums, 2, 1), np.float32)
        store(cells, start + column * 8, roots(eight * gain))


@kernel
def _root_cells(
    integral: U16, width: int, height: int, size: int, step: int, cells: U8, start: int
) -> int:
    """The cell of `size` pixels at every `step`. Returns the cells in a row."""
    span, columns = (width + 1) * BINS, (width - size) // step + 1
    for row in range((height - size) // step + 1):
        top, bottom = row * step * span, (row * step + size) * span
        root_row(integral, top, bottom, columns, size, step, cells, start + row * columns * 8)
    return columns


@kernel
def two_cells(cells: U8, first: int, across: int) -> Any:
    """In fours, each of which a CPU loads straight into every lane."""
    left = load(cells, first, 4), load(cells, first + 4, 4)
    return *left, load(cells, first + across, 4), load(cells, first + across + 4, 4)


@kernel
def _nearest(cells: U8, corner: int, across: int, down: int, codebook: I8, table: int) -> Any:
    """16 × the best dot product with the 16 words of `table`, plus that word's place in it.

    The table holds four values of each word in turn, so that little is added across lanes.
    """
    sums = zeros(np.int32, 32)
    for row in range(4):
        cell, at = corner + row * down, table * TABLE + row * 512
        sums = dot_words(sums, two_cells(cells, cell, across), load(codebook, at, 256))
        cell, at = cell + 2 * across, at + 256
        sums = dot_words(sums, two_cells(cells, cell, across), load(codebook, at, 256))
    places = cast(load(codebook, len(codebook) - SHORTLIST, SHORTLIST), np.int32)
    return largest(word_sums(sums) * SHORTLIST + places)


@kernel
def pyramid_cells(levels: int) -> int:
    return ((1 << 2 * levels) - 1) // 3


@kernel
def count_words(
    integral: U16, patch: Any, codebook: I8, shortlists: I32, cells: U8, best: I32, counts: F32
) -> None:
    """The patch's word histograms, the finest level of the pyramid first, `patch.words` apart."""
    width, height = patch.columns * patch.cell, patch.rows * patch.cell
    side, words = 1 << patch.pyramid_levels - 1, patch.words
    for at in range(0, side * side * words, 16):
        store(counts, at, zeros(np.float32, 16))
    for scale in range(patch.sift_scales):
        size = patch.sift_smallest + scale * patch.sift_growth
        start = scale * (len(cells) // patch.sift_scales)
        stride = _root_cells(integral, width, height, size, patch.sift_step, cells, start) * 8
        apart = size // patch.sift_step
        columns = (width - 4 * size) // patch.sift_step + 1
        rows = (height - 4 * size) // patch.sift_step + 1
        for row in range(rows):
            # Each step runs along the whole row, so the CPU can overlap neighbouring descriptors.
            for column in range(columns):
                corner = start + row * stride + column * 8
                poke(best, column, _nearest(cells, corner, apart * 8, apart * stride, codebook, 0))
            for column in range(columns):
                corner, centre = start + row * stride + column * 8, peek(best, column) & LAST
                found = _nearest(cells, corner, apart * 8, apart * stride, codebook, 1 + centre)
                word = peek(shortlists, centre * SHORTLIST + (found & LAST))
                poke(best, column, word if found >= FLAT * SHORTLIST else 0)
            tile, column = (2 * row + 1) * side // (2 * rows) * side, 0
            for part in range(1, side + 1):
                while (2 * column + 1) * side < 2 * columns * part:
                    at = (tile + part - 1) * words + peek(best, column)
                    poke(counts, at, peek(counts, at) + 1)
                    column += 1
    finer = 0
    while side > 1:
        coarser = finer + side * side * words
        for tile in range(side * side // 4):
            top = finer + (tile // (side // 2) * side + tile % (side // 2)) * 2 * words
            for word in range(0, words, 16):  # any overrun is written again by the next tile
                upper, lower = top + word, top + side * words + word
                four = load(counts, upper, 16) + load(counts, upper + words, 16)
                four = four + load(counts, lower, 16) + load(counts, lower + words, 16)
                store(counts, coarser + tile * words + word, four)
        finer, side = coarser, side // 2
