"""All that a detector knows apart from its weights.

Each bound here is one that the kernels rely on, so a manifest that loads cannot send them out of
their buffers. An object's size is always the longer side of its box, in pixels.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from chiedge_runtime.checked import Checked, Within
from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.kernels.tables import BINS, PATTERNS

MAX_CLASSES, MAX_VIEWS, MAX_CELLS = 128, 8, 64
FEW, LEEWAY, NO_BAR = 6, 0.4, -1e3  # see `ObjectClass.bar`
MAX_SIDE = 16384  # of a frame, in pixels

Share = Annotated[float, Within(0, 1)]
Size = Annotated[float, Within(1, 1e6)]
Fade = Annotated[float, Within(0, 10)]
Weight = Annotated[float, Within(-1e4, 1e4)]


@dataclass(frozen=True)
class Descriptor(Checked):
    """What the second stage measures. Lengths are in pixels of the patch that a box is resized to.

    Attributes:
        cell: half the side of a HOG tile.
        margin: cells of context on each side of the box.
        overlap: whether a tile shares half its area with each neighbour.
        normalisation: L2 for each tile, L2 for each whole channel, or none.
        words: size of the vocabulary; 0 leaves the bag of features out.
        sift_step: distance between SIFT descriptors.
        sift_smallest, sift_growth, sift_scales: the sides of a SIFT cell, in steps.
        colour_grid: colour tiles along each side of the box; 0 leaves colour out.
        texture_tile: about how many cells lie along a texture tile; 0 leaves texture out.
    """

    cell: Annotated[int, Within(2, 8)] = 5
    margin: Annotated[int, Within(0, 4)] = 2
    overlap: bool = True
    orientations: Annotated[int, Within(4, 32)] = 16
    signed: bool = True
    normalisation: Literal["tile", "whole", "none"] = "tile"
    words: Annotated[int, Within(0, 256)] = 100
    pyramid_levels: Annotated[int, Within(1, 4)] = 3
    sift_step: Annotated[int, Within(1, 8)] = 4
    sift_smallest: Annotated[int, Within(1, 8)] = 1
    sift_growth: Annotated[int, Within(1, 4)] = 1
    sift_scales: Annotated[int, Within(1, 4)] = 2
    colour_grid: Annotated[int, Within(0, 8)] = 6
    texture_tile: Annotated[int, Within(0, 16)] = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sift_sizes[-1] > 16:
            raise ChiedgeError("a SIFT cell may be 16 pixels at most")

    @property
    def sift_sizes(self) -> list[int]:
        steps = (self.sift_smallest + i * self.sift_growth for i in range(self.sift_scales))
        return [step * self.sift_step for step in steps]

    @property
    def hog_planes(self) -> int:
        """Integral images of 16 bins that hold the orientations."""
        return -(-self.orientations // BINS)

    def texture_tiles(self, cells: int) -> int:
        """How many lie along a side of that many cells."""
        return self.texture_tile and max(round(cells / self.texture_tile), 1)

    def channels(self, columns: int, rows: int) -> dict[str, int]:
        """The length of each channel, in the order stored, for a patch of that many cells."""
        tiles = (columns - 1) * (rows - 1) if self.overlap else (columns // 2) * (rows // 2)
        lengths = {
            "hog": tiles * self.hog_planes * BINS,
            "bof": (4**self.pyramid_levels - 1) // 3 * self.words,
            "colour": self.colour_grid**2 * BINS,
            "texture": self.texture_tiles(columns) * self.texture_tiles(rows) * PATTERNS,
        }
        return {name: length for name, length in lengths.items() if length}


@dataclass(frozen=True)
class View(Checked):
    """One window shape of a class: `columns` × `rows` tiles, so one cell more each way.

    Attributes:
        margin: cells of context on each side of the box.
        offset: added to the log-odds of this view's windows.
    """

    columns: Annotated[int, Within(1, MAX_CELLS)]
    rows: Annotated[int, Within(1, MAX_CELLS)]
    margin: Annotated[int, Within(0, 4)]
    offset: Weight = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if min(self.box_cells) < 1:
            raise ChiedgeError("a view's margin leaves no room for its box")

    @property
    def box_cells(self) -> tuple[int, int]:
        return self.columns + 1 - 2 * self.margin, self.rows + 1 - 2 * self.margin


@dataclass(frozen=True)
class ObjectClass(Checked):
    """One class.

    Attributes:
        patch_columns, patch_rows: the descriptor's grid in cells, with its margin.
        min_size, max_size: the sizes scanned, in a frame like the training images.
        candidates: the most windows that the second stage scores in a usual frame.
        bar: the filter score that those need. The best one in FEW may be up to LEEWAY under it.
        sure: any further window whose filter score is above this is scored too.
        slope, filter_weight: log-odds = slope × SVM score + filter_weight × filter score + offset.
        usual_sizes, size_weight: a box outside these sizes loses size_weight × its `oddness`.
        threshold: the confidence reported by default.
        overlap, nesting: the most IoU, and share of the smaller box, between two detections.
        fade: the mean of those two measures is their closeness. For each unit of it over 0.3, the
            less confident detection loses this share of its confidence.
    """

    name: str
    views: Annotated[tuple[View, ...], Within(1, MAX_VIEWS)]
    patch_columns: Annotated[int, Within(2, MAX_CELLS)]
    patch_rows: Annotated[int, Within(2, MAX_CELLS)]
    min_size: Size
    max_size: Size
    candidates: Annotated[int, Within(1, 1000)] = 20
    sure: Weight = 0.0
    bar: Weight = NO_BAR
    slope: Weight = 1.0
    filter_weight: Weight = 0.0
    usual_sizes: Annotated[tuple[Size, ...], Within(2, 2)] = (1.0, 1e6)
    size_weight: Weight = 0.0
    threshold: Share = 0.5
    overlap: Share = 0.4
    nesting: Share = 1.0
    fade: Fade = 0.0


@dataclass(frozen=True)
class Manifest(Checked):
    """The classes, the descriptor and the operating point.

    Attributes:
        frame_size: the square root of a typical training image's area.
        levels_per_octave: the scale step is 2 ** (1 / levels_per_octave).
        stride: the cells from one window to the next.
        finest_cell: a level is scanned in the octave where its cell is 1 to 2 times as many pixels.
        candidate_overlap: the most IoU between two candidates of a class.
        between_classes: the most IoU between detections of different classes.
        vote_overlap: boxes that overlap a detection by more than this are averaged into it.
    """

    classes: Annotated[tuple[ObjectClass, ...], Within(1, MAX_CLASSES)]
    descriptor: Descriptor
    frame_size: Size
    levels_per_octave: Annotated[int, Within(1, 12)] = 4
    stride: Annotated[int, Within(1, 2)] = 1
    finest_cell: Annotated[float, Within(2, 3.5)] = 3.0
    candidate_overlap: Share = 0.65
    between_classes: Share = 1.0
    vote_overlap: Share = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(set(self.class_names)) < len(self.classes):
            raise ChiedgeError("two classes have the same name")
        for each in self.classes:
            if min(each.patch_columns, each.patch_rows) <= 2 * self.descriptor.margin:
                raise ChiedgeError(f"the patch of {each.name!r} is too small for its margin")

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.classes)

    @property
    def views(self) -> list[tuple[int, View]]:
        """Every view with its class's index, in the order in which filters are stored."""
        return [(label, view) for label, each in enumerate(self.classes) for view in each.views]

    def channels(self, label: int) -> dict[str, int]:
        each = self.classes[label]
        return self.descriptor.channels(each.patch_columns, each.patch_rows)

    def descriptor_length(self, label: int) -> int:
        return sum(self.channels(label).values())


def each_with(classes: Sequence[Any], values: dict[str, Sequence[Any]]) -> tuple[Any, ...]:
    """Copies in which each class has its own one of each field's values."""
    return tuple(
        dataclasses.replace(each, **{name: own[label] for name, own in values.items()})
        for label, each in enumerate(classes)
    )


def with_fields(manifest: Manifest, **values: Sequence[Any]) -> Manifest:
    return dataclasses.replace(manifest, classes=each_with(manifest.classes, values))
