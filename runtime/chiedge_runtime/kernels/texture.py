"""Texture: histograms of uniform local binary patterns (Ojala et al. 2002).

A pixel's pattern says which of its eight neighbours are clearly brighter. It tells fur, leaves and
cloth apart where their gradients look alike.
"""

from typing import Any

import numpy as np

from chiedge_runtime.kernels.jit import kernel
from chiedge_runtime.kernels.simd import cast, load, peek, poke, store, zeros
from chiedge_runtime.kernels.tables import F32, I32, PATTERNS, SLACK, U8, U16

NOISE = 2  # grey levels


@kernel
def _brighter(rows: U8, at: int, limit: Any) -> Any:
    """1 where the pixel is above `limit`: the difference then wraps around."""
    return (limit - cast(load(rows, at, 32), np.uint16)) >> 15


@kernel
def count_patterns(rows: U8, patch: Any, patterns: U8, codes: U16, tally: I32, values: F32) -> int:
    """A histogram for each tile of the patch, which has one extra pixel all round.

    `patterns` gives each code's bin. Returns the number of tiles.
    """
    width, height = patch.columns * patch.cell, patch.rows * patch.cell
    line, across, down = width + 2 + SLACK, patch.texture_columns, patch.texture_rows
    for band in range(down):
        for at in range(0, across * PATTERNS, 16):
            store(tally, at, zeros(np.int32, 16))
        for y in range(band * height // down, (band + 1) * height // down):
            for x in range(0, width, 32):
                at = (y + 1) * line + x + 1
                limit, code = cast(load(rows, at, 32), np.uint16) + NOISE, zeros(np.uint16, 32)
                for step in (-line - 1, -line, 1 - line, 1, line + 1, line, line - 1, -1):
                    code = code + code + _brighter(rows, at + step, limit)
                store(codes, x, code)
            x = 0
            for tile in range(across):
                while (x + 1) * across <= (tile + 1) * width:
                    at = tile * PATTERNS + peek(patterns, peek(codes, x))
                    poke(tally, at, peek(tally, at) + 1)
                    x += 1
        for at in range(0, across * PATTERNS, 16):
            store(values, band * across * PATTERNS + at, cast(load(tally, at, 16), np.float32))
    return int(across * down)
