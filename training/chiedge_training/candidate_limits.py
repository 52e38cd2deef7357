"""How many candidates each stage passes on, from how the linear stages score unseen objects."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from chiedge_runtime.model.manifest import NO_MIN_SCORE, ClassGroup, Manifest
from chiedge_runtime.proposal.candidates import is_chosen
from chiedge_training.augmentation import AugmentedSample
from chiedge_training.folds import FIRST_TRIAL_FOLD
from chiedge_training.scorer.candidates import CANDIDATES_PER_OBJECT, LabelledCandidates, best_hits
from chiedge_training.targets import objects_by_group

MAX_CANDIDATES = 1000
SEARCH_MIN_SCORE = -1.2  # of the filter, while training looks for examples
LOST_SHARE, SAFETY = (
    0.02,
    0.05,
)  # of objects that may score under a limit; and how far it is lowered
# Where objects score far higher than these, a limit nearer to them would save little and lose some.
MAX_FILTER_LIMIT, MAX_REFINER_LIMIT = -0.65, -0.45
BUSY_QUANTILE = 0.9
BUDGET_SCORES = np.arange(-2, 0.01, 0.02).round(2).tolist()  # the thresholds that are tried
CANDIDATES_PER_MEGAPIXEL = 200  # more in training, for each, since a large frame has more clutter
FOUND_SHARE = 0.98  # of the objects that any candidate finds, which the usual number must find


def for_training(
    manifest: Manifest, samples: Sequence[AugmentedSample], fewer_candidates: bool
) -> Manifest:
    """With room for background beside all the objects of the most crowded image."""
    crowds = np.max([objects_by_group(copy.sample.truth, manifest) for copy in samples], 0)
    for_clutter = int(CANDIDATES_PER_MEGAPIXEL * max(manifest.frame_size**2 / 1e6 - 0.3, 0))
    counts = [
        min(group.candidates + for_clutter + CANDIDATES_PER_OBJECT * int(crowd), MAX_CANDIDATES)
        for group, crowd in zip(manifest.groups, crowds, strict=True)
    ]
    min_score = SEARCH_MIN_SCORE if fewer_candidates else NO_MIN_SCORE
    overflow = [
        0.0 if count == MAX_CANDIDATES else group.overflow_score
        for count, group in zip(counts, manifest.groups, strict=True)
    ]
    return manifest.with_group_fields(
        candidates=counts, min_filter_score=[min_score] * len(counts), overflow_score=overflow
    )


def _unseen(candidates: LabelledCandidates) -> LabelledCandidates:
    """Those that the scan proposed in the held-back images."""
    return candidates[(candidates.fold < FIRST_TRIAL_FOLD) & (candidates.rank >= 0)]


def _lowest(scores: Any, floor: float) -> float:
    """A score that nearly all objects reach. A few objects can be lucky, so it is then lower."""
    if not len(scores):
        return floor
    return round(
        max(float(np.quantile(scores, LOST_SHARE)) - SAFETY - 1 / len(scores) ** 0.5, floor),
        3,
    )


def with_limits(
    group: ClassGroup, candidates: LabelledCandidates, refined: bool, fewer_candidates: bool
) -> ClassGroup:
    """A frame gets more than the usual number of candidates where they score as objects do.

    Those must also score higher than the background's usually do at that rank, so that clutter
    does not count as a crowd.
    """
    hits = best_hits(candidates)
    unseen = _unseen(candidates)
    copies, frame = np.unique(np.c_[unseen.image, unseen.copy], axis=0, return_inverse=True)
    clutter = []
    for index in range(len(copies)):
        false = np.sort(unseen.filter_score[(frame.ravel() == index) & (unseen.iou < 0.1)])[::-1]
        clutter.append(
            false[group.candidates // 2] if len(false) > group.candidates // 2 else SEARCH_MIN_SCORE
        )
    as_objects = min(_lowest(hits.filter_score, SEARCH_MIN_SCORE), MAX_FILTER_LIMIT)
    overflow = max(as_objects, float(np.quantile(clutter or [0], BUSY_QUANTILE)))
    needed = np.quantile(np.r_[0, hits.rank * (hits.filter_score <= overflow)], FOUND_SHARE)
    count = min(max(group.candidates, round(needed)), MAX_CANDIDATES)
    group = group.replace(candidates=count, overflow_score=round(overflow, 3))
    if not fewer_candidates:
        return group
    min_refiner_score = (
        min(_lowest(hits.refiner_score, -1.3), MAX_REFINER_LIMIT) if refined else NO_MIN_SCORE
    )
    return group.replace(min_filter_score=as_objects, min_refiner_score=min_refiner_score)


def within_budget(
    group: ClassGroup, candidates: LabelledCandidates, share: float, usual: int
) -> ClassGroup:
    """With the lowest filter threshold at which unseen images keep to the group's `share`.

    That is their mean number of candidates, beyond a few for each object that has one. An image
    gets more than the `usual` number only where they score as a crowd does.
    """
    unseen = _unseen(candidates)
    frames = len(np.unique(np.c_[unseen.image, unseen.copy], axis=0))
    allowed = share * frames + CANDIDATES_PER_OBJECT * len(best_hits(candidates))
    options = [
        group.replace(candidates=usual, min_filter_score=score)
        for score in [group.min_filter_score, *BUDGET_SCORES]
        if score >= group.min_filter_score
    ]
    counts = (is_chosen(option, unseen.rank, unseen.filter_score).sum() for option in options)
    return next(
        (o for o, count in zip(options, counts, strict=True) if count <= allowed), options[-1]
    )
