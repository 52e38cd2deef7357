"""All that an image classifier knows apart from its weights."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from chiedge_runtime.checked import Checked, Within
from chiedge_runtime.classifier.channels import Bags
from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.manifest import MAX_CLASSES, Share, Weight, each_with

Knots = Annotated[tuple[Share, ...], Within(2, 64)]


@dataclass(frozen=True)
class Histogram(Checked):
    """P(O | S, D): the share of held-out `scores` that were right, with straight lines between."""

    scores: Knots = (0.0, 1.0)
    shares: Knots = (0.0, 1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        rising = all(a < b for a, b in itertools.pairwise(self.scores))
        if not rising or len(self.scores) != len(self.shares):
            raise ChiedgeError("a histogram needs rising scores, and a share for each")


@dataclass(frozen=True)
class Combination(Checked):
    """The constants of equations 3 to 6, for one class and one task.

    Attributes:
        on: whether it is used.
        image_prior, window_prior: P(D), that an object shows in that stage's score at all.
        image_constant, window_constant: P(O | S, not D).
        slope, offset: from the product's log-odds to those of being right.
        threshold: the confidence reported by default.
    """

    on: bool = False
    image_prior: Share = 1.0
    image_constant: Share = 0.0
    window_prior: Share = 1.0
    window_constant: Share = 0.0
    slope: Weight = 1.0
    offset: Weight = 0.0
    threshold: Share = 0.5


@dataclass(frozen=True)
class ImageClass(Checked):
    """One class.

    Attributes:
        slope, offset: log-odds = slope × SVM score + offset.
        threshold: the confidence from which the class counts as present.
        boxes: how the image's score rescores detections.
        label: how the best detection rescores the image.
    """

    name: str
    slope: Weight = 1.0
    offset: Weight = 0.0
    threshold: Share = 0.5
    boxes: Combination = field(default_factory=Combination)
    label: Combination = field(default_factory=Combination)


@dataclass(frozen=True)
class ClassifierManifest(Checked):
    """Where a model has a detector too, the two have the same classes."""

    classes: Annotated[tuple[ImageClass, ...], Within(1, MAX_CLASSES)]
    bags: Bags
    image_histogram: Histogram = field(default_factory=Histogram)
    window_histogram: Histogram = field(default_factory=Histogram)

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.classes)

    def with_fields(self, **values: Sequence[Any]) -> Self:
        return dataclasses.replace(self, classes=each_with(self.classes, values))
