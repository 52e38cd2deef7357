"""The constants, array types and record layouts that Python and the kernels share.

Every array that a kernel takes is flat and contiguous. This module does not import numba.
"""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

BINS = 16  # orientation bins in a tile; also the lanes of most vectors
ANGLES = 128  # steps in which a gradient's direction is measured
FULL = 127  # the largest feature value: seven bits keep the products in dot.py exact
RING = 16  # integral-image rows that a scan keeps; more than the tallest tile
SLACK = 64  # elements after a row or buffer that vector loads and stores may touch
MOST_STRIDE = 2
NEARLY = 0.85  # a frame of this share of the usual size, or more, is not taken for a smaller one
MOST_SAMPLED = 2.5  # pixels that one sample may stand for, before the next smaller image is used
UNIT = 256  # cell sizes and filter scores are integers in 1/256ths
SIFT_LENGTH = 128
SHORTLIST = 16  # words compared at each of the two steps of word assignment
LOCAL_LENGTH = SIFT_LENGTH + BINS  # of the image classifier's local descriptors: SIFT, then hue
SIFT_NORM = 480  # the length of their SIFT part, where there is contrast
SIFT_PITCH, SIFT_CELL = 3, 4  # pixels between the cells of their dense SIFT, and along a cell
GRID_CELLS = 8  # of the three grids together: 1 × 1, 2 × 2 and 3 × 1
PATTERNS = 64  # bins of a texture histogram, of which 59 are used
COLOUR_STEPS = 16  # the colour table has this many steps of each of blue, green and red

U8 = NDArray[np.uint8]
I8 = NDArray[np.int8]
U16 = NDArray[np.uint16]
I32 = NDArray[np.int32]
I64 = NDArray[np.int64]
F32 = NDArray[np.float32]
ReadOnlyU8 = Annotated[U8, "read-only"]


def _record(fields: str, kind: type = np.int64) -> np.dtype[Any]:
    return np.dtype([(name, kind) for name in fields.split()], align=True)


# The caller's pixels: blue of pixel (x, y) is at origin + y * row + x * pixel, green one `channel`
# further. A grey image has channel = 0.
FRAME = _record("origin row pixel channel")

# One grey image of the pyramid. Each is half the size of the one before, rounded up.
MIP = _record("start width height")

# One scale. `cell` is the side of a cell, in UNITs of a pixel of the level's octave: the frame
# reduced by 2 ** octave, or enlarged where that is negative. A tile is 2 × 2 cells.
LEVEL = _record("octave cell")

# A rectangle of a level's tiles, which begins at `start` in the tile buffer.
TILE_MAP = _record("left top columns rows start next_row")

# One linear filter. Its window is `columns` × `rows` tiles, of which `margin` cells on each side
# are context. It may hang `overhang_*` cells over the frame's edge, and moves in steps of `stride`
# cells. Its score, in UNITs, is (dot product × gain >> 20) + bias. No peak under `floor` is kept.
VIEW = _record(
    "label columns rows margin overhang_x overhang_y stride first_level last_level start gain bias "
    "floor"
)

# How a class's boxes are described. `columns` and `rows` count cells of `cell` pixels, of which
# `margin` on each side are context. HOG takes the orientation tables from `first_plane` on.
PATCH = _record(
    "columns rows cell margin tile_step first_plane planes normalisation "
    "sift_step sift_smallest sift_growth sift_scales words pyramid_levels colour_grid length "
    "texture_columns texture_rows"
)
PER_TILE, WHOLE, UNNORMALISED = range(3)

# The calibration of a view's windows, as in `ObjectClass`. The last two are its `usual_sizes`.
JUDGEMENT = _record("slope filter_weight size_weight offset smallest largest", np.float64)

Frames = Annotated[NDArray[Any], FRAME]
Mips = Annotated[NDArray[Any], MIP]
Levels = Annotated[NDArray[Any], LEVEL]
TileMaps = Annotated[NDArray[Any], TILE_MAP]
Views = Annotated[NDArray[Any], VIEW]
Patches = Annotated[NDArray[Any], PATCH]
Judgements = Annotated[NDArray[Any], JUDGEMENT]
