"""A filter's examples, cut from the photos at the size and angle of its view."""

import cv2
import numpy as np
from numpy.typing import NDArray

from chiedge_runtime.boxes import Floats
from chiedge_runtime.execution.engine import Engine
from chiedge_runtime.frame import MAX_SIDE
from chiedge_runtime.kernels.tables import BINS, U8
from chiedge_runtime.model.manifest import Light, Manifest, View
from chiedge_runtime.model.weights import blank_weights
from chiedge_runtime.proposal.scales import SizeLimits

CELL = 3  # pixels
MAX_STEP = 1.6  # pixels of the photo for each of a crop; beyond that, a halved photo is used


class Cropper:
    """Cuts windows from one image. Each has one more cell all round, for its gradients."""

    def __init__(self, pixels: U8) -> None:
        self._halved = [pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)]

    def _octave(self, halvings: int) -> U8:
        while len(self._halved) <= halvings:
            height, width = self._halved[-1].shape[:2]
            size = max(width // 2, 1), max(height // 2, 1)
            even = self._halved[-1][: 2 * size[1], : 2 * size[0]]
            self._halved.append(np.asarray(cv2.resize(even, size, interpolation=cv2.INTER_AREA)))
        return self._halved[halvings]

    def reaches(self, view: View, xywhr: Floats) -> NDArray[np.bool_]:
        """Which boxes it can cut: those of any size."""
        return np.ones(len(xywhr), bool)

    def cut(self, view: View, xywhr: Floats) -> U8:
        """(n, height, width, 3): each box with the area and the angle of the view's box."""
        size = np.array([view.columns + 3, view.rows + 3]) * CELL
        out = np.empty((len(xywhr), size[1], size[0], 3), np.uint8)
        if not len(out):  # as for most of many classes, in any one image
            return out
        steps = np.sqrt(xywhr[:, 2] * xywhr[:, 3] / (view.box_width * view.box_height)) / CELL
        halvings = np.ceil(np.log2(steps.clip(1) / MAX_STEP)).clip(0).astype(int)
        zoom, turn = 0.5**halvings, xywhr[:, 4] - view.angle
        cos, sin = np.cos(turn) * steps * zoom, np.sin(turn) * steps * zoom
        linear = np.stack([np.c_[cos, -sin], np.c_[sin, cos]], 1)
        shift = xywhr[:, :2] * zoom[:, None] - 0.5 - linear @ ((size - 1) / 2)  # from pixel centres
        for crop, matrix, octave in zip(
            out, np.dstack([linear, shift]), halvings.tolist(), strict=True
        ):
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            cv2.warpAffine(
                self._octave(octave), matrix, crop.shape[1::-1], crop, flags, cv2.BORDER_REPLICATE
            )
        return out


def tiles_of(crops: U8, view: View, manifest: Manifest) -> U8:
    """(n, rows, columns, 16): the scan's own tiles, of frames made of stacked crops.

    Windows from `ScanWindows` are tiles already.
    """
    if crops.shape[-1] == BINS:
        return crops
    group = manifest.groups[0].replace(views=(view.replace(size_factor=1.0),), rotation="any")
    alone = manifest.replace(
        classes=(manifest.classes[0].replace(group=0),),
        groups=(group,),
        finest_cell=CELL,
        refine_stages=0,
        final_refiner=False,
        light=Light(),
    )
    size = CELL * max(view.box_cells)
    engine = Engine(alone, blank_weights(alone), limits=SizeLimits(size, size))
    tiles = np.empty((len(crops), view.rows, view.columns, BINS), np.uint8)
    per_frame = MAX_SIDE // crops.shape[1]
    for first in range(0, len(crops), per_frame):
        engine.load(np.concatenate(crops[first : first + per_frame]))
        for index, window in enumerate(tiles[first : first + per_frame]):
            window[:] = engine.window_tiles(0, 0, 1, index * (view.rows + 3) + 1)
    return tiles
