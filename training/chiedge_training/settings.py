"""What training can be told, and the presets."""

import dataclasses
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Literal

from chiedge_runtime.checked import Checked, Within
from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.manifest import MAX_VIEWS, Descriptor, Share

Count = Annotated[int, Within(16, 100_000)]
Rounds = Annotated[int, Within(0, 10)]


@dataclass(frozen=True)
class Settings(Checked):
    """The defaults are the `fast` preset. docs/reference.md describes each field."""

    descriptor: Descriptor = field(default_factory=Descriptor)
    tiles: Annotated[int, Within(16, 600)] = 150
    grid: Literal["adapted", "regular"] = "adapted"
    mirror: bool = True
    seed: Annotated[int, Within(0, 2**31)] = 0

    views: Annotated[int, Within(1, MAX_VIEWS)] = 3
    filter_tiles: Annotated[int, Within(16, 600)] = 150
    filter_margin: Annotated[int, Within(0, 4)] = 1
    filter_c: Annotated[float, Within(1e-6, 1e3)] = 0.005
    filter_rounds: Rounds = 2
    realign_rounds: Rounds = 2
    filter_positives: Count = 800
    filter_negatives: Count = 2400
    mining_images: Count = 250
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
    refine_boxes: bool = True

    def changed(self, assignments: Iterable[str]) -> "Settings":
        """A copy with `name=value` assignments applied. The descriptor's fields count as ours."""
        fields = self.to_json()
        for assignment in assignments:
            name, _, text = (part.strip() for part in assignment.partition("="))
            owner = fields["descriptor"] if name in fields["descriptor"] else fields
            if name not in owner or name == "descriptor":
                names = sorted({*fields, *fields["descriptor"]} - {"descriptor"})
                raise ChiedgeError(f"there is no setting {name!r}; there are {', '.join(names)}")
            try:
                owner[name] = text if isinstance(owner[name], str) else json.loads(text.lower())
            except ValueError:
                raise ChiedgeError(f"{name} takes a number, true or false, not {text!r}") from None
        return Settings.from_json(fields)


FAST = Settings()
ACCURATE = dataclasses.replace(
    FAST,
    descriptor=Descriptor(cell=8, margin=1, sift_step=3),
    stride=1,
    mining_images=400,
    small_share=0.03,
    candidates=60,
    fewer_candidates=False,
    negatives=4000,
    scorer_rounds=2,
    bof_weight=1.0,
    colour_weight=0.3,
)
PAPER = dataclasses.replace(
    ACCURATE,
    descriptor=Descriptor(cell=8, margin=0, sift_step=3, colour_grid=0),
    filter_margin=0,
    realign_rounds=0,
    candidates=200,
    negatives=6000,
    scorer_rounds=0,
    refine_boxes=False,
)
PRESETS = {"fast": FAST, "accurate": ACCURATE, "paper": PAPER}
