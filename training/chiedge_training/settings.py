"""Training's settings, grouped by stage, and the presets.

A setting's default, bounds and description are declared once, here or in the runtime. `--set` and
the table in docs/reference.md both read them.
"""

import functools
import itertools
import math
import operator
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta, field

from chiedge_runtime.channels.base import Channel
from chiedge_runtime.channels.descriptor import Descriptor
from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.model.bags import MIN_IMAGE_SIZE, Bags
from chiedge_runtime.model.manifest import (
    MAX_FINEST_CELL,
    MAX_VIEWS,
    CandidateCount,
    RefineStages,
    ScanSettings,
    SizePrior,
    SoftNmsDecay,
)
from chiedge_runtime.schema import Field, Group, Schema, fields_of

MAX_GROWN_IMAGE_SIZE = 288
MIN_CLASSES_WITHOUT_DETECTOR = 8
CLASSIFIER_OVERHEAD = 0.7  # its fixed costs, as a share of the time that one class allows it


def _within(low: float, high: float, description: str) -> Meta:
    return Meta(ge=low, le=high, description=description)


_count = functools.partial(_within, 16, 100_000)
_rounds = functools.partial(_within, 0, 10)


class LayoutSettings(Group, frozen=True):
    """How the shapes and sizes of windows are chosen from the labelled boxes."""

    tiles: Annotated[int, _within(16, 600, "The least HOG tiles in a descriptor")] = 150
    grid: Annotated[
        Literal["adapted", "regular"],
        Meta(description="Whether a patch has the boxes' usual shape, or is square"),
    ] = "adapted"
    views: Annotated[int, _within(1, MAX_VIEWS, "The most shapes of window for a group")] = 3
    share_classes: Annotated[
        bool,
        Meta(description="Whether classes of like shape share all but the last layer"),
    ] = True
    sides: Annotated[bool, Meta(description="Whether each shape has a left and a right view")] = (
        False
    )
    filter_tiles: Annotated[int, _within(16, 600, "The least tiles in a filter")] = 100
    filter_margin: Annotated[
        int, _within(0, 4, "A filter's cells of context; tiny upright objects get 1 at most")
    ] = 2
    min_cell_pixels: Annotated[
        float, _within(0.5, 8, "Pixels that a filter's cell should have, on the smallest objects")
    ] = field(default=2.0, name="least_cell")
    scan_cell: Annotated[
        float, _within(2, MAX_FINEST_CELL, "Its least pixels in the resized frame that is scanned")
    ] = 2.0
    small_share: Annotated[
        float, _within(0, 1, "The share of boxes that may be too small to scan")
    ] = 0.02


class FilterSettings(Group, frozen=True):
    """How the first stage's linear filters are trained."""

    c: Annotated[float, _within(1e-6, 1e3, "The linear SVM's C; lower regularises more")] = field(
        default=0.02, name="filter_c"
    )
    positives: Annotated[int, _count("The most positives for a view")] = field(
        default=1100, name="filter_positives"
    )
    negatives: Annotated[int, _count("The most negatives for a view")] = field(
        default=5000, name="filter_negatives"
    )
    rounds: Annotated[int, _rounds("Rounds of hard-negative mining")] = field(
        default=3, name="filter_rounds"
    )
    realign_rounds: Annotated[
        int, _rounds("How many of those also move each positive to its best-scoring window")
    ] = 2
    mining_images: Annotated[int, _count("Images scanned in each round")] = 100
    scanned_examples: Annotated[
        bool, Meta(description="Whether upright examples are windows of the scan, and not crops")
    ] = False
    size_prior: SizePrior = 0.0


class RefinerSettings(Group, frozen=True):
    """How candidates are moved onto their objects."""

    stages: RefineStages = field(default=2, name="refine_stages")
    tiles: Annotated[int, _within(50, 600, "The least HOG tiles in a refiner's patch")] = field(
        default=140, name="refiner_tiles"
    )
    final_tiles: Annotated[
        int, _within(0, 600, "The same for the final refiner, after the scorer; 0 for none")
    ] = 300
    examples: Annotated[int, _count("Jittered boxes that each stage learns from")] = field(
        default=2500, name="refiner_examples"
    )
    negatives: Annotated[int, _count("False alarms that each stage's score learns from")] = field(
        default=3500, name="refiner_negatives"
    )


class ExpertSettings(Group, frozen=True):
    """How look-alike classes are told apart, where the scorer confuses them."""

    examples: Annotated[
        int, _within(0, 20_000, "Patches that an expert learns from; 0 for no experts")
    ] = field(default=2500, name="expert_examples")
    cells: Annotated[int, _within(4, 24, "Cells of 8 pixels along each side of its patch")] = field(
        default=8, name="expert_cells"
    )


class CandidateSettings(Group, frozen=True):
    """Which windows reach the second stage."""

    count: CandidateCount = field(default=32, name="candidates")
    fewer_candidates: Annotated[
        bool,
        Meta(description="Whether candidates must pass thresholds on the linear stages' scores"),
    ] = True
    budget: Annotated[
        int,
        _within(0, 100_000, "Of false candidates in a mean frame, for all groups; 0 for no limit"),
    ] = field(default=0, name="candidate_budget")
    scanned_images: Annotated[
        int, _count("The most images searched for the second stage's negatives")
    ] = 2500

    @property
    def has_thresholds(self) -> bool:
        return self.fewer_candidates or self.budget > 0


ChannelGammaWeights: Any = msgspec.defstruct(
    "ChannelGammaWeights",
    [
        (
            f"{channel.name}_weight",
            Annotated[float, _within(0.01, 10, f"Multiplies the `{channel.name}` channel's γ")],
            channel.gamma_weight,
        )
        for channel in Descriptor().channels
        if channel.gamma_weight is not None
    ],
    bases=(Group,),
    module=__name__,
    frozen=True,
)


class ScorerSettings(Group, frozen=True):
    """How the second stage's χ² SVMs are trained."""

    positives: Annotated[
        int, _count("Positives in a group's SVM. One of many classes or objects has more.")
    ] = 1400
    negatives: Annotated[int, _count("The most negatives in it")] = 3400
    rounds: Annotated[int, _rounds("Rounds of hard-negative mining")] = field(
        default=1, name="scorer_rounds"
    )
    negative_pool: Annotated[
        int,
        _within(0, 200_000, "Candidates of every rank to mine; 0 for a few of each image's best"),
    ] = 0
    negative_overlap: Annotated[float, _within(0, 1, "A negative's most IoU with an object")] = 0.5
    gamma: Annotated[float, _within(0.05, 20, "Multiplies every channel's γ")] = 0.4
    standardise: Annotated[
        bool, Meta(description="Whether values that vary little have a higher γ than their channel")
    ] = False
    gamma_weights: ChannelGammaWeights = ChannelGammaWeights()

    def gamma_weight(self, channel: Channel) -> float:
        return getattr(self.gamma_weights, f"{channel.name}_weight", 1)


class PostprocessSettings(Group, frozen=True):
    """What is done to scored candidates."""

    refine_boxes: Annotated[
        bool, Meta(description="Whether candidates are moved onto their objects")
    ] = True
    soft_nms_decay: SoftNmsDecay = field(default=2.0, name="fade")


class ClassifierSettings(Group, frozen=True):
    """How the image classifier is trained."""

    context: Annotated[
        bool, Meta(description="Whether a set with boxes trains [a classifier](classifier.md) too")
    ] = False
    bags: Bags = Bags()
    image_growth: Annotated[
        bool,
        Meta(
            description=f"Whether `image_size` is multiplied by √(classes − {CLASSIFIER_OVERHEAD}),"
            f" up to {MAX_GROWN_IMAGE_SIZE}. Without a detector, the classes count as"
            f" {MIN_CLASSES_WITHOUT_DETECTOR} or more."
        ),
    ] = True
    max_images: Annotated[int, _within(16, 10_000, "The most images that it learns from")] = field(
        default=4000, name="classifier_images"
    )
    generations: Annotated[
        int, _within(0, 100, "Of the genetic search for channel weights; 0 for equal weights")
    ] = 0
    budget_ms: Annotated[
        float, _within(0, 1e5, "A latency budget for its channels; 0 for none")
    ] = field(default=0.0, name="classifier_ms")


class Settings(Schema, frozen=True):
    """The defaults are the `fast` preset."""

    seed: Annotated[int, _within(0, 2**31, "Decides every random choice")] = 0
    mirror: Annotated[
        bool, Meta(description="Whether to learn from mirror images, where they do no harm")
    ] = True
    rotation: Annotated[
        Literal["auto", "none", "any"],
        Meta(description="Whether objects are looked for at [any angle](method.md#rotation)"),
    ] = "auto"
    correct_light: Annotated[
        bool, Meta(description="Whether dim, hazy and infrared frames are corrected")
    ] = True
    adapt: Annotated[
        bool,
        Meta(description="Whether a [varied set](method.md#varied-sets) has defaults of its own"),
    ] = True
    descriptor: Descriptor = Descriptor().changed(pyramid_levels=2, foreground_samples=2)
    layout: LayoutSettings = LayoutSettings()
    scan: ScanSettings = ScanSettings()
    filter: FilterSettings = FilterSettings()
    refiner: RefinerSettings = RefinerSettings()
    candidates: CandidateSettings = CandidateSettings()
    scorer: ScorerSettings = ScorerSettings()
    expert: ExpertSettings = ExpertSettings()
    postprocess: PostprocessSettings = PostprocessSettings()
    classifier: ClassifierSettings = ClassifierSettings()

    @property
    def facings(self) -> int:
        """The views that each shape has: facing left and facing right, or one for both."""
        return 2 if self.layout.sides and self.mirror else 1

    def bags_for(self, classes: int, *, alone: bool) -> Bags:
        """With `image_growth`, the classifier's time grows with the classes, as a detector's does.

        `alone` says that the model has no detector.
        """
        bags = self.classifier.bags
        size = bags.image_size
        if self.classifier.image_growth:
            classes = max(classes, MIN_CLASSES_WITHOUT_DETECTOR) if alone else classes
            grown = round(size * math.sqrt(classes - CLASSIFIER_OVERHEAD))
            size = max(min(grown, max(size, MAX_GROWN_IMAGE_SIZE)), MIN_IMAGE_SIZE)
        return bags.replace(
            image_size=size, count_mirror_image=bags.count_mirror_image and self.mirror
        )

    def for_varied_set(self, assignments: Iterable[str] = ()) -> Self:
        """With a varied set's value for each setting that is still at its default.

        The user's `assignments` hold, even those that name a default.
        """
        changes = VARIED + VARIED_FOR_SPEED * self.candidates.fewer_candidates
        names = (change.partition("=")[0] for change in changes)
        at_default = (self.value_of(name) == FAST.value_of(name) for name in names)
        return self.changed([*itertools.compress(changes, at_default), *assignments])

    def value_of(self, name: str) -> Any:
        """The value of the setting that `--set` knows by that name."""
        return functools.reduce(getattr, _field(name).attributes, self)

    def changed(self, assignments: Iterable[str]) -> Self:
        """A copy with `name=value` assignments applied.

        Rules that span several settings are checked last, so the order does not matter to them.
        """
        values = msgspec.to_builtins(self)
        for assignment in assignments:
            name, _, text = (part.strip() for part in assignment.partition("="))
            setting = _field(name)
            group = functools.reduce(operator.getitem, setting.keys[:-1], values)
            try:
                if isinstance(group[name], str):
                    group[name] = msgspec.convert(text, setting.annotation)
                else:
                    group[name] = msgspec.json.decode(text.lower(), type=setting.annotation)
            except (msgspec.DecodeError, UnicodeError):
                raise ChiedgeError(f"{name} takes {setting.allowed}, not {text!r:.60}") from None
        try:
            return msgspec.convert(values, type(self))
        except msgspec.ValidationError as error:
            raise ChiedgeError(str(error.__cause__ or error)) from None


FIELDS = {setting.name: setting for setting in fields_of(Settings, inlined=Schema)}


def _field(name: str) -> Field:
    if name not in FIELDS:
        raise ChiedgeError(f"there is no setting {name!r}; there are {', '.join(sorted(FIELDS))}")
    return FIELDS[name]


FAST = Settings()
ACCURATE = FAST.changed(
    """
    cell=8 margin=1 pyramid_levels=3
    filter_tiles=120
    fewer_candidates=false
    positives=2000 negatives=5000
    gamma=0.55 standardise=true bof_weight=1 colour_weight=0.3 texture_weight=1
    context=true image_growth=false image_size=432 image_words=2000 dense_scales=6 dense_factor=1.3
    channels=fisher/*
    """.split()  # noqa: SIM905  (a line for each stage)
)
# What a varied set changes; and what it also changes with `fewer_candidates`, to save time.
VARIED = """
    sides=true small_share=0.1 scan_cell=3.5 filter_margin=1
    filter_c=0.006 scanned_examples=true size_prior=0.2
    candidate_budget=240
    """.split()  # noqa: SIM905
VARIED_FOR_SPEED = """
    cell=8 margin=1 tiles=100 pyramid_levels=3 foreground_samples=0
    stride=2
    candidates=12 candidate_budget=50
    gamma=0.6 bof_weight=0.9 colour_weight=0.3
    """.split()  # noqa: SIM905
PAPER = ACCURATE.for_varied_set().changed(
    """
    adapt=false correct_light=false rotation=none
    colour_grid=0 texture_tile=0 foreground_samples=0
    share_classes=false filter_tiles=150 filter_colour=false
    candidates=200 candidate_budget=0
    positives=1400 negatives=6000 negative_pool=70000 negative_overlap=0.4 gamma=1 standardise=false
    refine_boxes=false fade=0 expert_examples=0
    channels=* image_words=4000 dense_scales=10 dense_factor=1.2 generations=6
    """.split()  # noqa: SIM905
)
PRESETS = {"fast": FAST, "accurate": ACCURATE, "paper": PAPER}
