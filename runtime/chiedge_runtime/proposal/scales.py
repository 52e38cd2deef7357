"""Which scales of a frame are scanned, and by which views."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from chiedge_runtime.boxes import turned_extent
from chiedge_runtime.frame import octave_table
from chiedge_runtime.kernels import tables
from chiedge_runtime.kernels.tables import FIXED_ONE, SIMILAR_ZOOM
from chiedge_runtime.model.manifest import ClassGroup, Manifest

FINEST_OCTAVE = -2  # enlarging a frame more than four times finds nothing more
MAX_CELLS_ACROSS = 32000  # what a peak's key has room for


def min_size_factor(zoom: Any) -> Any:
    """What the smallest size is multiplied by. Frames of nearly the usual size leave it alone."""
    return np.where(zoom < SIMILAR_ZOOM, zoom, 1.0)[()]


@dataclass(frozen=True)
class SizeLimits:
    """The caller's smallest and largest object, where they replace the model's.

    Attributes:
        smaller, larger: factors by which the usual sizes reach further, at an end with no limit.
    """

    smallest: float | None = None
    largest: float | None = None
    smaller: float = 1.0
    larger: float = 1.0

    def of(self, group: ClassGroup, zoom: float) -> tuple[float, float]:
        """The sizes to scan in a frame `zoom` times as large as the training images.

        Such a frame may show the same scene at another resolution, or more or less of the scene at
        the same one, so the range grows to cover both.
        """
        low = group.min_size * min_size_factor(zoom) if self.smallest is None else self.smallest
        high = group.max_size * max(zoom, 1) if self.largest is None else self.largest
        usual_low, usual_high = self.usual_sizes_at(group, zoom)
        if self.smallest is None and self.smaller > 1 and usual_low:
            low = min(low, usual_low)
        if self.largest is None and self.larger > 1 and usual_high < math.inf:
            high = max(high, usual_high)
        if self.largest is None:
            high = max(high, 2 * low)
        if self.smallest is None:
            low = min(low, high / 2)
        return low, high

    def usual_sizes(self, group: ClassGroup) -> tuple[float, float]:
        """The sizes that lose no confidence for having been rare in training.

        A limit vouches for the sizes at its own end. The other end keeps its penalty, which the
        thresholds were chosen with, unless the limit excludes every usual size.
        """
        low, high = group.usual_sizes
        if (self.smallest or 0) >= high or (self.largest or math.inf) <= low:
            return 0, math.inf
        return (
            low / self.smaller if self.smallest is None else 0,
            high * self.larger if self.largest is None else math.inf,
        )

    def usual_sizes_at(self, group: ClassGroup, zoom: float) -> tuple[float, float]:
        """Those sizes in a frame `zoom` times as large as the training images."""
        low, high = self.usual_sizes(group)
        return low * min_size_factor(zoom), high * max(zoom, 1)


def smallest_findable(manifest: Manifest, group: ClassGroup) -> float:
    """The size below which no setting finds an object of the group."""
    cells = min(max(view.box_cells) for view in group.views)
    return cells * manifest.finest_cell * 2.0**FINEST_OCTAVE


@dataclass(frozen=True, eq=False)
class Scales:
    """The pyramid of one frame size.

    Attributes:
        views: the view table, with each view's first and last level, and where its prior ends.
        octave_levels: the [first, last) levels of each octave, finest first.
    """

    width: int
    height: int
    octaves: tables.Octaves
    levels: tables.Levels
    views: tables.Views
    octave_levels: list[tuple[int, int]]

    @classmethod
    def choose(
        cls, manifest: Manifest, views: tables.Views, limits: SizeLimits, width: int, height: int
    ) -> Self:
        """Step k has cells of finest_cell × 2 ** (k / levels_per_octave) pixels, in any frame."""
        per_octave = manifest.scan.levels_per_octave
        zoom = math.sqrt(width * height) / manifest.frame_size
        sizes = np.array([limits.of(group, zoom) for group in manifest.groups])[views["group"]]
        if limits.smallest is None:
            sizes[:, 0] *= [view.size_factor for _, view in manifest.views]
        longer = np.maximum(views["box_width"], views["box_height"])
        across, down = turned_extent(views["box_width"], views["box_height"], views["angle"])

        def step_of(cell: Any) -> Any:
            return np.rint(per_octave * np.log2(cell / manifest.finest_cell)).astype(np.int64)

        fits = np.minimum(
            width / (views["columns"] + 1 - 2 * views["overhang_x"]).clip(across / 1.3),
            height / (views["rows"] + 1 - 2 * views["overhang_y"]).clip(down / 1.3),
        )
        first = step_of(
            (sizes[:, 0] / longer).clip(max(width, height) / MAX_CELLS_ACROSS * 2)
        ).clip(FINEST_OCTAVE * per_octave)
        last = step_of(np.minimum(sizes[:, 1] / longer, fits))
        used = first <= last
        steps = np.arange(first[used].min(), last[used].max() + 1) if used.any() else first[:0]

        levels = np.zeros(len(steps), tables.LEVEL)
        levels["octave"] = steps // per_octave
        levels["cell"] = np.rint(
            FIXED_ONE * manifest.finest_cell * 2 ** (steps % per_octave / per_octave)
        )
        views = views.copy()
        origin = steps[0] if len(steps) else 0
        views["first_level"], views["last_level"] = first - origin, last - origin
        large = np.array([group.usual_sizes[1] for group in manifest.groups])[views["group"]]
        views["prior_level"] = step_of(large * min_size_factor(zoom) / longer) - origin
        cuts = [0, *(np.flatnonzero(np.diff(levels["octave"])) + 1).tolist(), len(steps)]
        octave_levels = [(a, b) for a, b in itertools.pairwise(cuts) if a < b]
        return cls(width, height, octave_table(width, height), levels, views, octave_levels)

    @property
    def cells(self) -> NDArray[np.float64]:
        """Each level's cell, in frame pixels."""
        cells: NDArray[np.float64] = self.levels["cell"] / FIXED_ONE * 2.0 ** self.levels["octave"]
        return cells
