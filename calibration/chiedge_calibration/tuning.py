"""Fitting probabilities, suppression, candidates and thresholds to held-back scores."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from chiedge_calibration.average_precision import Curve, curves, leaning, mean_ap
from chiedge_calibration.matching import IGNORED, Truth, match
from chiedge_calibration.probability import CUES, fit_probability
from chiedge_runtime.decide import Decider
from chiedge_runtime.detections import Detections
from chiedge_runtime.kernels.tables import F32, I32
from chiedge_runtime.manifest import FEW, LEEWAY, Manifest, with_fields

NEXT_TO_NOTHING = 0.003  # of AP
FADED = 0.9  # a detection that keeps less of its confidence says nothing of what scores mean
# The first choice of each stands unless another clearly gains. A class's own value comes first.
CLASS_CHOICES = {"overlap": (0.4, 0.3, 0.5), "nesting": (1.0, 0.85, 0.7)}
SHARED_CHOICES = {"vote_overlap": (0.6, 1.0, 0.5), "between_classes": (1.0, 0.7, 0.5)}
# The shares of the candidates that a bar may let through; and about how many an object raises.
SHARES, MOST_PASSING, PER_OBJECT = (0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 1.0), 0.85, 15


class Frame(Truth, Protocol):
    @property
    def width(self) -> int: ...
    @property
    def height(self) -> int: ...


@dataclass(frozen=True, eq=False)
class Scored:
    """Candidates, in the order of their images, with both stages' outputs.

    Attributes:
        rank: by filter score, among the image's candidates of the class.
        outputs: (n, 5) the SVM's score and the shifts of the box.
    """

    image: I32
    view: I32
    rank: I32
    boxes: F32
    filtered: F32
    outputs: F32

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Scored":
        return Scored(*(column[rows] for column in vars(self).values()))

    def judged(self, decider: Decider, frames: Sequence[Frame]) -> tuple[Detections, F32]:
        sizes = np.array([(each.width, each.height) for each in frames], np.float32)[self.image]
        return decider.judge(self.view, self.boxes, self.filtered, self.outputs, sizes)

    @staticmethod
    def join(parts: Sequence["Scored"]) -> "Scored":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        joined = Scored(*(np.concatenate(column) for column in columns))
        return joined[np.argsort(joined.image, kind="stable")]


def _decide(
    manifest: Manifest, scored: Scored, frames: Sequence[Frame]
) -> tuple[list[Detections], list[Scored]]:
    """What a detector with this manifest would report in each image, and from which candidates."""
    decider = Decider(manifest)
    label = decider.labels[scored.view]
    limits = np.array([(each.candidates, each.bar, each.sure) for each in manifest.classes])
    most, bar, sure = limits[label].T
    scored = scored[
        ((scored.rank < most) | (scored.filtered > sure))
        & (scored.filtered > bar - LEEWAY * (scored.rank < most / FEW))
    ]
    every, _ = scored.judged(decider, frames)
    cuts = np.searchsorted(scored.image, np.arange(len(frames) + 1))
    results = [decider.suppress(every[a:b]) for a, b in itertools.pairwise(cuts)]
    kept = [scored[start + rows] for start, (_, rows) in zip(cuts, results, strict=False)]
    return [found for found, _ in results], kept


def evaluate(manifest: Manifest, scored: Scored, frames: Sequence[Frame]) -> list[Curve]:
    return curves(_decide(manifest, scored, frames)[0], frames, len(manifest.classes))


def _with_probabilities(manifest: Manifest, scored: Scored, frames: Sequence[Frame]) -> Manifest:
    found, kept = _decide(manifest, scored, frames)
    outcome = np.concatenate([match(*pair) for pair in zip(found, frames, strict=True)])
    every = Scored.join(kept)
    alone, oddness = every.judged(Decider(manifest), frames)
    counted = (Detections.join(found).confidence >= FADED * alone.confidence) & (outcome != IGNORED)
    cues, view = np.c_[every.outputs[:, 0], every.filtered, -oddness], every.view
    classes, first = [], 0
    for each in manifest.classes:
        rows = (view >= first) & (view < first + len(each.views)) & counted
        weights, offsets = fit_probability(
            cues[rows], view[rows] - first, len(each.views), outcome[rows] >= 0
        )
        views = [
            dataclasses.replace(own, offset=round(float(offset), 4))
            for own, offset in zip(each.views, offsets, strict=True)
        ]
        fields = dict(zip(CUES, weights.round(4).tolist(), strict=True))
        classes.append(dataclasses.replace(each, views=tuple(views), **fields))
        first += len(each.views)
    return dataclasses.replace(manifest, classes=tuple(classes))


def _worth_changing(all_curves: Sequence[Curve]) -> float:
    """More AP than the luck of a few objects."""
    return max(NEXT_TO_NOTHING, 3 / max(sum(int(c.objects.sum()) for c in all_curves), 1))


def _with_suppression(manifest: Manifest, scored: Scored, frames: Sequence[Frame]) -> Manifest:
    count = len(manifest.classes)
    for name, others in CLASS_CHOICES.items():
        choices = list(dict.fromkeys([getattr(manifest.classes[0], name), *others]))
        trials = [
            evaluate(with_fields(manifest, **{name: [v] * count}), scored, frames) for v in choices
        ]
        gain = leaning(trials)
        gain[0] += _worth_changing(trials[0])
        manifest = with_fields(manifest, **{name: [choices[best] for best in gain.argmax(0)]})
    for name, values in SHARED_CHOICES.items():
        options = [dataclasses.replace(manifest, **{name: value}) for value in values]  # type: ignore[arg-type]
        scores = np.array([mean_ap(evaluate(option, scored, frames)) for option in options])
        scores[0] += _worth_changing(trials[0]) / 2
        manifest = options[scores.argmax()]
    return manifest


def _with_fewer_candidates(manifest: Manifest, scored: Scored, frames: Sequence[Frame]) -> Manifest:
    """A bar on each class's filter score, which spends the time where the objects are.

    It lets through a third more candidates than the fewest that cost next to no AP on these images,
    and never fewer than their objects raise: a few images can be lucky.
    """
    count, most = len(manifest.classes), manifest.classes[0].candidates
    label = Decider(manifest).labels[scored.view]

    def passing(shares: Any) -> Manifest:
        """Each class's bar lets that share of its candidates through."""
        own = (np.r_[scored.filtered[label == c], -1] for c in range(count))
        bars = [np.quantile(each, 1 - share) for each, share in zip(own, shares, strict=True)]
        return with_fields(manifest, bar=np.round(bars, 3).tolist())

    trials = [evaluate(passing([share] * count), scored, frames) for share in SHARES]
    ap = leaning(trials)
    enough = np.logical_and.accumulate((ap >= ap[-1] - NEXT_TO_NOTHING)[::-1])[::-1]
    crowd = np.array([curve.objects.mean() for curve in trials[0]]) * PER_OBJECT / most
    shares = np.maximum(np.array(SHARES)[enough.argmax(0)] * 4 / 3, crowd)
    return passing(np.minimum(shares, MOST_PASSING))


def calibrate(
    manifest: Manifest, scored: Scored, frames: Sequence[Frame], *, fewer_candidates: bool
) -> tuple[Manifest, list[Detections]]:
    """The manifest with every decision fitted, and what it then finds in each image.

    `scored` must come from models that did not see the image that they scored.
    """
    manifest = _with_probabilities(manifest, scored, frames)
    manifest = _with_suppression(manifest, scored, frames)
    if fewer_candidates:
        manifest = _with_fewer_candidates(manifest, scored, frames)
    manifest = _with_probabilities(manifest, scored, frames)
    found, _ = _decide(manifest, scored, frames)
    result = curves(found, frames, len(manifest.classes))
    return with_fields(manifest, threshold=[curve.threshold() for curve in result]), found
