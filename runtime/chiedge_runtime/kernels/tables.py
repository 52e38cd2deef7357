"""The constants, array types and record layouts that Python and the kernels share.

Every array that a kernel takes is flat and contiguous. This module does not import numba.
"""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

BINS = 16  # orientation bins in a tile; also the lanes of most vectors
ANGLES = 128  # steps in which a gradient's direction is measured
MAX_FEATURE = 127  # seven bits keep the products in backend/dot.py exact
NOISE_FLOOR = 3.0  # the mean gradient, in grey levels, below which a tile is mostly noise
RING_ROWS = 16  # integral-image rows that a scan keeps; more than the tallest tile
PADDING = 64  # elements after a row or buffer that vector loads and stores may touch
MAX_STRIDE = 2
SIMILAR_ZOOM = 0.85  # a frame of at least this share of the training size counts as that size
MAX_PIXELS_PER_SAMPLE = 2.5  # beyond this, a patch is sampled from the next smaller octave
FIXED_ONE = 256  # cell sizes and filter scores are fixed-point integers, in 1/256ths
SIFT_LENGTH = 128
SHORTLIST = 16  # words that the quantiser compares at once
BLUE, GREEN, RED = 29, 150, 77  # BT.601 luma, in 256ths
TEXTON_SIDE, TEXTON_NOISE = 5, 10.0  # pixels; the contrast, in grey levels, that counts as noise
COLOUR_STEPS = 16  # a colour table has this many steps of each of blue, green and red

# The image classifier's local descriptors: SIFT, then hue.
LOCAL_LENGTH = SIFT_LENGTH + BINS
SIFT_NORM = 480  # the length of the SIFT part, where there is contrast
SIFT_PITCH, SIFT_CELL = 3, 4  # pixels between the cells of dense SIFT, and along a cell
MIDDLE_BYTE = 64  # stands for 0 where a Fisher vector, or what leads to it, has a sign
GRID_CELLS = 8  # of the three grids together: 1 × 1, 2 × 2 and 3 × 1

# A scorer's output for a box: the SVM's score, then the shifts of the left, top, right and bottom
# edges, as shares of the box's sides. In a group of several classes, each one's score follows.
SCORER_OUTPUTS = 5

# A refiner's outputs: for each edge in that order, a score for each position that it may move to,
# a cell apart; then the box's own score, and the angle to turn by.
EDGE_POSITIONS = 7
REFINER_BLOCK = 64  # a refiner's weights are stored and applied in runs of this many
SCORE_OUTPUT, ANGLE_OUTPUT, REFINER_OUTPUTS = (4 * EDGE_POSITIONS + index for index in range(3))

# What a descriptor channel's histograms are divided by.
PER_TILE, WHOLE_CHANNEL, UNNORMALISED = range(3)

U8 = NDArray[np.uint8]
I8 = NDArray[np.int8]
U16 = NDArray[np.uint16]
I32 = NDArray[np.int32]
I64 = NDArray[np.int64]
F32 = NDArray[np.float32]
ReadOnlyU8 = Annotated[U8, "read-only"]


def _record(fields: str, kind: type = np.int64, floats: str = "") -> np.dtype[Any]:
    columns = [(name, kind) for name in fields.split()]
    return np.dtype(columns + [(name, np.float64) for name in floats.split()])


# The caller's pixels: blue of pixel (x, y) is at origin + y * row + x * pixel, green one `channel`
# further. A grey image has channel = 0. A level is read as (level × gain + offset) / 256, and a
# monochrome frame as grey. `black` and `white` are the ends of the frame's own range.
PIXEL_LAYOUT = _record("origin row pixel channel gain offset monochrome black white")

# One grey image of the pyramid. Each is half the size of the one before, rounded up.
OCTAVE = _record("start width height")

# One scale. `cell` is the side of a cell, in fixed-point pixels of the level's octave: the frame
# reduced by 2 ** octave, or enlarged where that is negative. A tile is 2 × 2 cells.
LEVEL = _record("octave cell")

# A rectangle of a level's tiles, which begins at `start` in the tile buffer.
TILE_MAP = _record("left top columns rows start next_row")

# One linear filter. Its window is `columns` × `rows` tiles, and is centred on a box of
# `box_width` × `box_height` cells that is turned by `angle`. Its bias falls by `prior_step` for
# each level below `prior_level`.
# It may hang `overhang_*` cells over the frame's edge, and moves in steps of `stride`
# cells. Its fixed-point score is (dot product × gain >> 20) + bias. No peak under `min_score` is
# kept.
VIEW = _record(
    "group columns rows overhang_x overhang_y stride first_level last_level start gain "
    "bias min_score prior_level prior_step",
    floats="box_width box_height angle",
)

# A window of the scan: its view, its level, and the cell at which it begins.
WINDOW = _record("view level column row", np.int32)

# For each view, from scores to log-odds. The fields are those of `ClassGroup`.
CALIBRATION = _record(
    "slope filter_weight refiner_weight size_weight offset min_usual max_usual", np.float64
)

# For each group, the limits of non-maximum suppression. The fields are those of `ClassGroup`.
NMS_LIMITS = _record("max_iou max_containment soft_nms_decay", np.float32)

PixelLayouts = Annotated[NDArray[Any], PIXEL_LAYOUT]
Octaves = Annotated[NDArray[Any], OCTAVE]
Levels = Annotated[NDArray[Any], LEVEL]
TileMaps = Annotated[NDArray[Any], TILE_MAP]
Views = Annotated[NDArray[Any], VIEW]
Windows = Annotated[NDArray[Any], WINDOW]
Calibrations = Annotated[NDArray[Any], CALIBRATION]
NmsLimits = Annotated[NDArray[Any], NMS_LIMITS]
