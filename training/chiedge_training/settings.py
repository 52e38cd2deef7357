"""What training can be told, and the presets."""

import dataclasses
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Literal

from chiedge_runtime.checked import Checked, Within
from chiedge_runtime.classifier.channels import LEAST_SIZE, Bags
from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.manifest import MAX_VIEWS, Descriptor, Fade, Share

Count = Annotated[int, Within(16, 100_000)]
Rounds = Annotated[int, Within(0, 10)]
SMALL_SET = 500  # images: see `preset_for`
MOST_GROWN = 288  # pixels: see `Settings.bags_for`
OVERHEAD = 0.7  # the classifier's fixed costs, in shares of the time that one class allows it


@dataclass(frozen=True)
class Settings(Checked):
    """The defaults are the `fast` preset. docs/reference.md describes each field."""

    descriptor: Descriptor = field(default_factory=Descriptor)
    tiles: Annotated[int, Within(16, 600)] = 150
    grid: Literal["adapted", "regular"] = "adapted"
    mirror: bool = True
    seed: Annotated[int, Within(0, 2**31)] = 0

    views: Annotated[int, Within(1, MAX_VIEWS)] = 3
    sides: bool = False
    filter_tiles: Annotated[int, Within(16, 600)] = 150
    filter_margin: Annotated[int, Within(0, 4)] = 1
    filter_c: Annotated[float, Within(1e-6, 1e3)] = 0.003
    filter_rounds: Rounds = 3
    realign_rounds: Rounds = 2
    filter_positives: Count = 800
    filter_negatives: Count = 4000
    mining_images: Count = 200
    levels_per_octave: Annotated[int, Within(1, 12)] = 4
    stride: Annotated[int, Within(1, 2)] = 2
    least_cell: Annotated[float, Within(0.5, 8)] = 2.0
    small_share: Share = 0.05

    candidates: Annotated[int, Within(1, 1000)] = 48
    candidate_overlap: Share = 0.65
    fewer_candidates: bool = True
    scanned_images: Count = 2500
    positives: Count = 900
    negatives: Count = 2800
    scorer_rounds: Rounds = 1
    negative_overlap: Share = 0.4
    gamma: Annotated[float, Within(0.05, 20)] = 1.0
    bof_weight: Annotated[float, Within(0.01, 10)] = 0.35
    colour_weight: Annotated[float, Within(0.01, 10)] = 0.5
    texture_weight: Annotated[float, Within(0.01, 10)] = 0.6
    refine_boxes: bool = True
    fade: Fade = 2.0

    context: bool = False
    bags: Bags = field(default_factory=Bags)
    image_growth: bool = True
    classifier_images: Annotated[int, Within(16, 10_000)] = 4000
    generations: Annotated[int, Within(0, 100)] = 0
    classifier_ms: Annotated[float, Within(0, 1e5)] = 0.0

    @property
    def facings(self) -> int:
        """The views that each shape has: facing left and facing right, or one for both."""
        return 2 if self.sides and self.mirror else 1

    def bags_for(self, classes: int, *, alone: bool) -> Bags:
        """With `image_growth`, the classifier's time grows with the classes, as a detector's does.

        One that is `alone` has no detector to keep pace with.
        """
        size = self.bags.image_size
        if self.image_growth:
            grown = round(size * math.sqrt(max(classes, 8 * alone) - OVERHEAD))
            size = max(min(grown, max(size, MOST_GROWN)), LEAST_SIZE)
        both_ways = self.bags.both_ways and self.mirror
        return dataclasses.replace(self.bags, image_size=size, both_ways=both_ways)

    def changed(self, assignments: Iterable[str]) -> "Settings":
        """A copy with `name=value` assignments applied. Nested fields count as ours."""
        fields = self.to_json()
        groups = fields, fields["descriptor"], fields["bags"]
        owners = {name: own for own in groups for name in own if not isinstance(own[name], dict)}
        for assignment in assignments:
            name, _, text = (part.strip() for part in assignment.partition("="))
            if not (owner := owners.get(name)):
                raise ChiedgeError(
                    f"there is no setting {name!r}; there are {', '.join(sorted(owners))}"
                )
            try:
                owner[name] = text if isinstance(owner[name], str) else json.loads(text.lower())
            except ValueError:
                raise ChiedgeError(f"{name} takes a number, true or false, not {text!r}") from None
        return Settings.from_json(fields)


FAST = Settings()
ACCURATE = dataclasses.replace(
    FAST,
    descriptor=Descriptor(cell=8, margin=1, sift_step=3),
    sides=True,
    filter_c=0.0015,
    filter_rounds=5,
    filter_negatives=7000,
    stride=1,
    small_share=0.03,
    candidates=50,
    fewer_candidates=False,
    negatives=5000,
    scorer_rounds=2,
    bof_weight=0.9,
    colour_weight=0.3,
    fade=0,
    context=True,
    image_growth=False,
    bags=Bags(image_size=432, image_words=2000, dense_scales=6, dense_factor=1.3),
)
PAPER = dataclasses.replace(
    ACCURATE,
    descriptor=Descriptor(cell=8, margin=0, sift_step=3, colour_grid=0, texture_tile=0),
    sides=False,
    filter_margin=0,
    realign_rounds=0,
    candidates=200,
    negatives=4000,
    scorer_rounds=0,
    bof_weight=1.0,
    refine_boxes=False,
    bags=Bags("*", image_size=432, image_words=4000, dense_scales=10, dense_factor=1.2),
    generations=6,
)
PRESETS = {"fast": FAST, "accurate": ACCURATE, "paper": PAPER}


def preset_for(name: str, images: int) -> Settings:
    """From few images, `fast` learns as much with coarser patches, which take less time."""
    return FAST.changed(["cell=4"]) if name == "fast" and images < SMALL_SET else PRESETS[name]
