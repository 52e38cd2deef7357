"""The settings that trade accuracy for time without retraining."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

from chiedge_runtime.checked import Checked
from chiedge_runtime.manifest import Manifest, with_fields
from chiedge_runtime.model import Model


@dataclass(frozen=True)
class OperatingPoint(Checked):
    """Values for a manifest's fields. The tuples have one for each class."""

    levels_per_octave: int
    stride: int
    candidates: tuple[int, ...]
    sure: tuple[float, ...]
    min_size: tuple[float, ...]

    def manifest(self, base: Manifest) -> Manifest:
        base = with_fields(base, candidates=self.candidates, sure=self.sure, min_size=self.min_size)
        return dataclasses.replace(
            base, levels_per_octave=self.levels_per_octave, stride=self.stride
        )

    def applied_to(self, model: Model) -> Model:
        return dataclasses.replace(model, manifest=self.manifest(model.manifest))


class Change(NamedTuple):
    """An operating point, relative to the one that training chose."""

    levels: float = 1
    stride: int = 1
    candidates: float = 1
    min_size: float = 1

    def of(self, manifest: Manifest) -> OperatingPoint:
        classes = manifest.classes
        return OperatingPoint(
            levels_per_octave=max(round(manifest.levels_per_octave * self.levels), 1),
            stride=max(manifest.stride, self.stride),
            candidates=tuple(max(round(each.candidates * self.candidates), 2) for each in classes),
            # Fewer candidates would save nothing if the bar for extra ones stayed as low.
            sure=tuple(each.sure + (self.candidates < 1) / self.candidates / 4 for each in classes),
            min_size=tuple(round(each.min_size * self.min_size, 1) for each in classes),
        )


CHOICES = (
    Change(),
    Change(candidates=0.5),
    Change(stride=2),
    Change(stride=2, levels=0.7),
    Change(stride=2, levels=0.7, candidates=0.5),
    Change(levels=0.7, candidates=0.5, min_size=1.5),
    Change(stride=2, levels=0.5, candidates=0.25),
    Change(stride=2, levels=0.5, candidates=0.25, min_size=1.5),
)
