"""All that a detector knows apart from its weights.

Each bound here is one that the kernels rely on, so a manifest that loads cannot send them out of
their buffers. An object's size is always the longer side of its box, in pixels.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from msgspec import Meta, field

from chiedge_runtime.boxes import turned_extent
from chiedge_runtime.channels.descriptor import Descriptor, DescriptorLayout
from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.kernels.tables import SCORER_OUTPUTS
from chiedge_runtime.schema import Group, Schema, Share, Weight, replace_columns

MAX_CLASSES, MAX_VIEWS, MAX_CELLS = 128, 8, 64
MAX_FINEST_CELL = 3.5  # pixels; the scan keeps too few rows for a taller tile
MAX_TURNED_VIEWS = 32  # of a group
MAX_ALL_VIEWS = 1024  # of a model, which a peak's key has room for
NO_MIN_SCORE, NO_OVERFLOW = -1e3, 1e3  # filter scores that every window passes, and that none does

ORIENTATION_LAYOUT = DescriptorLayout(
    Descriptor().changed(cell=8, margin=0, overlap=False, words=0, colour_grid=0, texture_tile=0),
    8,
    8,
)
"""HOG alone, from which the direction of the edges in a box is measured."""

Size = Annotated[float, Meta(ge=1, le=1e6)]
CandidateCount = Annotated[
    int,
    Meta(ge=1, le=1000, description="The most candidates for a group of classes, in a usual frame"),
]
SoftNmsDecay = Annotated[
    float,
    Meta(
        ge=0,
        le=10,
        description="How fast a box [loses confidence](method.md#two-stages) beside a better one; "
        "0 for hard NMS",
    ),
]

SizePrior = Annotated[
    float,
    Meta(
        ge=0,
        le=1,
        description="What a window's score loses for each halving of its size",
    ),
]

Cells = Annotated[int, Meta(ge=2, le=MAX_CELLS)]
RefineStages = Annotated[
    int,
    Meta(ge=0, le=4, description="Regressors that move a candidate's edges before it is scored"),
]
Rotation = Literal["none", "any", "labelled"]
"""Whether a group's boxes turn. With `labelled` the labels had angles, so results have them too."""


class ScanSettings(Group, frozen=True):
    """How densely the first stage searches."""

    levels_per_octave: Annotated[
        int, Meta(ge=1, le=12, description="Scales for each doubling of size")
    ] = 3
    stride: Annotated[int, Meta(ge=1, le=2, description="Cells between windows")] = 1
    filter_colour: Annotated[
        bool, Meta(description="Whether the filter sees colour, in place of the sign of gradients")
    ] = True
    candidate_overlap: Annotated[
        float, Meta(ge=0, le=1, description="The most IoU between two candidates of a group")
    ] = 0.62


class Light(Schema, frozen=True):
    """The light of the training images, to which a dim or hazy frame is stretched.

    Attributes:
        max_black, min_white: the darkest and the brightest of a usual frame's grey levels.
        corrected: whether frames are stretched at all, and whether one tint is read as grey.
    """

    max_black: Annotated[int, Meta(ge=0, le=255)] = 255
    min_white: Annotated[int, Meta(ge=0, le=255)] = 0
    corrected: bool = False


class View(Schema, frozen=True):
    """One window shape of a group: `columns` × `rows` tiles, so one cell more each way.

    Attributes:
        box_width, box_height, angle: the box at the window's centre, in cells and radians. The
            rest of the window is context.
        offset: added to the log-odds of this view's windows.
        size_factor: its smallest object, as a multiple of the group's `min_size`.
    """

    columns: Annotated[int, Meta(ge=1, le=MAX_CELLS)]
    rows: Annotated[int, Meta(ge=1, le=MAX_CELLS)]
    box_width: Annotated[float, Meta(ge=1, le=MAX_CELLS + 1)]
    box_height: Annotated[float, Meta(ge=1, le=MAX_CELLS + 1)]
    angle: Annotated[float, Meta(ge=-math.pi, le=math.pi)] = 0.0
    offset: Weight = 0.0
    size_factor: Annotated[float, Meta(ge=1, le=100)] = 1.0

    def __post_init__(self) -> None:
        if min(self.margins) < -0.5:
            raise ChiedgeError("a view's box is larger than its window")

    @property
    def box_cells(self) -> tuple[float, float]:
        return self.box_width, self.box_height

    @property
    def extent(self) -> tuple[float, float]:
        """The sides of the upright box round the turned one."""
        return turned_extent(self.box_width, self.box_height, self.angle)

    @property
    def margins(self) -> tuple[float, float]:
        """Cells of context on each side, across and down."""
        width, height = self.extent
        return (self.columns + 1 - width) / 2, (self.rows + 1 - height) / 2


class ObjectClass(Schema, frozen=True):
    """Attributes:
    group: the index of its group.
    threshold: the confidence reported by default.
    """

    name: str
    group: Annotated[int, Meta(ge=0, lt=MAX_CLASSES)]
    threshold: Share = 0.5


class ClassGroup(Schema, frozen=True):
    """Classes of like shape. They share views, candidates, descriptors and the scorer's map.

    Attributes:
        patch_columns, patch_rows: the scorer's grid in cells, with its margin.
        refiner_columns, refiner_rows, final_columns, final_rows: likewise for the refiners, and
            for the final one.
        min_size, max_size: the sizes scanned, in a frame like the training images.
        size_prior: what the filter's score loses for each halving below the largest usual size.
        candidates, min_filter_score, overflow_score: see `proposal/candidates.py`.
        min_refiner_score: the last refiner's score that a candidate needs to reach the scorer.
        slope, filter_weight, refiner_weight: the weights of the scorer's, the filter's and the last
            refiner's score in the log-odds that a box is an object of the group.
        usual_sizes, size_weight: a box outside these sizes loses size_weight × its size penalty.
        max_iou, max_containment: the most IoU, and share of the smaller box, between detections.
        soft_nms_decay: for each unit by which the mean of those two measures exceeds 0.3, the less
            confident detection loses this share of its confidence.
        class_slope: from the scorer's class scores to the logits of a softmax over the classes.
        expert_slopes: where the class is in doubt, the weights of the scorer's and the expert's
            class scores in those logits. The second is 0 for a group without an expert.
        expert_aligns: whether the expert first turns a box to line up with the edges in it.
    """

    views: Annotated[tuple[View, ...], Meta(min_length=1, max_length=MAX_TURNED_VIEWS)]
    patch_columns: Cells
    patch_rows: Cells
    min_size: Size
    max_size: Size
    candidates: CandidateCount
    soft_nms_decay: SoftNmsDecay = field(name="fade")
    refiner_columns: Cells = MAX_CELLS
    refiner_rows: Cells = MAX_CELLS
    final_columns: Cells = MAX_CELLS
    final_rows: Cells = MAX_CELLS
    rotation: Rotation = "none"
    size_prior: SizePrior = 0.0
    overflow_score: Weight = field(default=NO_OVERFLOW, name="sure")
    min_filter_score: Weight = field(default=NO_MIN_SCORE, name="bar")
    min_refiner_score: Weight = NO_MIN_SCORE
    slope: Weight = 1.0
    filter_weight: Weight = 0.0
    refiner_weight: Weight = 0.0
    usual_sizes: tuple[Size, Size] = (1.0, 1e6)
    size_weight: Weight = 0.0
    max_iou: Share = field(default=0.4, name="overlap")
    max_containment: Share = field(default=1.0, name="nesting")
    class_slope: Weight = 1.0
    expert_slopes: tuple[Weight, Weight] = (1.0, 0.0)
    expert_aligns: bool = False

    def __post_init__(self) -> None:
        if self.rotation == "none" and any(view.angle for view in self.views):
            raise ChiedgeError("a group without rotation has a turned view")

    @property
    def has_expert(self) -> bool:
        return self.expert_slopes[1] != 0


class Manifest(Schema, frozen=True):
    """The classes, their groups, the descriptors and the operating point.

    Attributes:
        descriptor, refiner_descriptor, expert_descriptor: what the scorers, the refiners and the
            experts measure. An expert's patch has `expert_cells` along each side.
        final_refiner: whether one more refiner, on a finer patch, moves the boxes that score well.
        frame_size: the square root of a typical training image's area.
        finest_cell: a level is scanned in the octave where its cell is 1 to 2 times as many pixels.
        tiles_per_peak: a group keeps one peak of the scan for this many of a frame's tiles.
        cross_group_iou: the most IoU between detections of different groups.
        vote_iou: boxes that overlap a detection by more than this are averaged into it.
    """

    classes: Annotated[tuple[ObjectClass, ...], Meta(min_length=1, max_length=MAX_CLASSES)]
    groups: Annotated[tuple[ClassGroup, ...], Meta(min_length=1, max_length=MAX_CLASSES)]
    descriptor: Descriptor
    frame_size: Size
    scan: ScanSettings
    refine_stages: RefineStages
    final_refiner: bool = False
    refiner_descriptor: Descriptor = Descriptor()
    expert_descriptor: Descriptor = Descriptor()
    expert_cells: Cells = MAX_CELLS
    light: Light = Light()
    finest_cell: Annotated[float, Meta(ge=2, le=MAX_FINEST_CELL)] = 3.0
    tiles_per_peak: Annotated[int, Meta(ge=1, le=1000)] = 16
    cross_group_iou: Share = field(default=1.0, name="between_classes")
    vote_iou: Share = field(default=1.0, name="vote_overlap")

    def __post_init__(self) -> None:
        if len(set(self.class_names)) < len(self.classes):
            raise ChiedgeError("two classes have the same name")
        if {entry.group for entry in self.classes} != set(range(len(self.groups))):
            raise ChiedgeError("each class needs a group, and each group a class")
        if len(self.views) > MAX_ALL_VIEWS:
            raise ChiedgeError(f"a model holds {MAX_ALL_VIEWS} views at most")
        for descriptor, columns, rows in self.layouts:
            if min(columns, rows) <= 2 * descriptor.patch.margin:
                raise ChiedgeError("a patch is too small for its margin")

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self.classes)

    @property
    def views(self) -> list[tuple[int, View]]:
        """Every view with its group's index, in the order in which filters are stored."""
        return [(index, view) for index, group in enumerate(self.groups) for view in group.views]

    def members(self, group: int) -> list[int]:
        """The ids of a group's classes."""
        return [class_id for class_id, entry in enumerate(self.classes) if entry.group == group]

    def filter_counts(self, group: int) -> bool:
        """Whether a box's filter score still says something once the refiners have placed it.

        It does where there are none, and where it holds a size prior, of which they know nothing.
        """
        return not self.refine_stages or self.groups[group].size_prior > 0

    def scorer_outputs(self, group: int) -> int:
        classes = len(self.members(group))
        return SCORER_OUTPUTS + (classes if classes > 1 else 0)

    def scorer_layout(self, group: int) -> DescriptorLayout:
        entry = self.groups[group]
        return DescriptorLayout(self.descriptor, entry.patch_columns, entry.patch_rows)

    @property
    def refiner_count(self) -> int:
        """Each group's refiners: those before the scorer, and then the final one."""
        return self.refine_stages + self.final_refiner

    def refiner_layout(self, group: int, stage: int) -> DescriptorLayout:
        entry = self.groups[group]
        if stage == self.refine_stages:
            return DescriptorLayout(self.refiner_descriptor, entry.final_columns, entry.final_rows)
        return DescriptorLayout(self.refiner_descriptor, entry.refiner_columns, entry.refiner_rows)

    @property
    def expert_layout(self) -> DescriptorLayout:
        return DescriptorLayout(self.expert_descriptor, self.expert_cells, self.expert_cells)

    @property
    def candidate_layouts(self) -> list[DescriptorLayout]:
        """Those of the scorers and of the refiners before them, which see every candidate."""
        groups = range(len(self.groups))
        layouts = [self.scorer_layout(group) for group in groups]
        return layouts + [self.refiner_layout(group, 0) for group in groups if self.refine_stages]

    @property
    def layouts(self) -> list[DescriptorLayout]:
        """All that are in use."""
        layouts = self.candidate_layouts
        for index, group in enumerate(self.groups):
            layouts += [self.refiner_layout(index, self.refine_stages)] * self.final_refiner
            layouts += [self.expert_layout] * group.has_expert
            layouts += [ORIENTATION_LAYOUT] * group.expert_aligns
        return layouts

    def with_class_fields(self, **columns: Sequence[Any]) -> Self:
        """A copy in which class i has entry i of each sequence as that field's value."""
        return self.replace(classes=replace_columns(self.classes, columns))

    def with_group_fields(self, **columns: Sequence[Any]) -> Self:
        return self.replace(groups=replace_columns(self.groups, columns))
