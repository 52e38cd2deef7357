"""An upright filter's examples, taken from the scan's own tiles.

A crop is slightly smoother than what the scan sees. Where objects vary so much that they have
little else in common, a filter learns that instead, since its hard negatives come from the scan.
"""

import numpy as np
from numpy.typing import NDArray

from chiedge_runtime.boxes import Floats
from chiedge_runtime.execution.engine import Engine
from chiedge_runtime.kernels.tables import BINS, U8
from chiedge_runtime.model.manifest import View

MAX_SIZE_RATIO = 1.35  # between a box and the window that stands for it


class ScanWindows:
    """The windows of the frame that is in `engine`. It stands in for a `Cropper`."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._cells = engine, engine.plan.scales.cells

    def _size_errors(self, view: View, xywhr: Floats) -> Floats:
        """(n, levels): the log of the ratio between each box and the view's at each level."""
        cells = np.sqrt(xywhr[:, 2:3] * xywhr[:, 3:4] / (view.box_width * view.box_height))
        result: Floats = np.abs(np.log(cells / self._cells))
        return result

    def reaches(self, view: View, xywhr: Floats) -> NDArray[np.bool_]:
        """Which boxes have about the size of a level's windows."""
        return np.asarray((self._size_errors(view, xywhr) < np.log(MAX_SIZE_RATIO)).any(1))

    def cut(self, view: View, xywhr: Floats) -> U8:
        """(n, rows, columns, 16): the window that is nearest to each box."""
        tiles = np.empty((len(xywhr), view.rows, view.columns, BINS), np.uint8)
        if len(tiles):
            levels = self._size_errors(view, xywhr).argmin(1)
            half = np.array([view.columns + 1, view.rows + 1]) / 2
            corners = np.rint(xywhr[:, :2] / self._cells[levels, None] - half).astype(int).tolist()
            for out, level, (column, row) in zip(tiles, levels.tolist(), corners, strict=True):
                out[:] = self._engine.tiles_at(level, column, row, view.columns, view.rows)
        return tiles
