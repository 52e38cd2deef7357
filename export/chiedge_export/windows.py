"""The candidates of a run's stored images, with their descriptors."""

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chiedge_calibration.tuning import ScoredCandidates
from chiedge_runtime.boxes import Floats
from chiedge_runtime.execution.engine import Engine
from chiedge_runtime.execution.expert_boxes import expert_boxes
from chiedge_runtime.kernels.tables import SCORE_OUTPUT, U8
from chiedge_runtime.memory import Arrays
from chiedge_runtime.model.manifest import NO_MIN_SCORE, Manifest
from chiedge_training.augmentation import MAX_COPIES, AugmentedSample, render
from chiedge_training.data import Sample
from chiedge_training.parallel import in_groups, run_tasks
from chiedge_training.scorer.candidates import ranked_candidates

MAX_COPIES_PER_IMAGE = 40
PILOT_IMAGES = 8  # from which the number of candidates in an image is estimated
MIN_CANDIDATES_PER_IMAGE = 2  # with fewer, there is too little to learn from or to rank
MIN_IMAGES_PER_GROUP = 5  # however many candidates they give, so that each group sees its objects
MAX_IMAGES = 240  # are scanned for the sake of a group that has few candidates


class GroupWindows(NamedTuple):
    """One group's candidates, with outputs of zero, and its scorer's and expert's inputs."""

    scored: ScoredCandidates
    descriptors: U8
    expert_descriptors: U8

    @classmethod
    def join(cls, parts: Sequence["GroupWindows"]) -> "GroupWindows":
        scored, *descriptors = zip(*parts, strict=True)
        return cls(ScoredCandidates.concatenate(scored), *map(np.concatenate, descriptors))

    def sampled(self, count: int) -> "GroupWindows":
        """At most `count` rows, in random order. A map is poor on windows unlike its sample."""
        rows = np.random.default_rng(0).permutation(len(self.descriptors))[:count]
        return GroupWindows(
            self.scored[rows], self.descriptors[rows], self.expert_descriptors[rows]
        )


class Windows(NamedTuple):
    """Each group's candidates, the labels of the scanned images, and the copies of each sample."""

    groups: list[GroupWindows]
    images: list[Sample]
    copies: int


def augmented_copies(
    samples: Sequence[Sample], copies: int, *, fresh: bool, mirror: bool, for_detector: bool = False
) -> list[AugmentedSample]:
    """Each sample as it is, then jittered. `fresh` copies differ from all that training used."""
    first_copy = MAX_COPIES if fresh else 0
    return [
        AugmentedSample(
            sample=sample,
            image=image,
            fold=0,
            copy=first_copy + copy,
            mirrored=mirror and copy % 2 == 1,
            jittered=fresh or copy > 0,
            seed=0,
            for_detector=for_detector,
        )
        for image, sample in enumerate(samples)
        for copy in range(copies)
    ]


def _scan(
    samples: Sequence[AugmentedSample], manifest: Manifest, weights: Arrays, copies: int, room: int
) -> tuple[list[GroupWindows], list[Sample]]:
    """A group keeps at most `room` of an image's candidates, evenly spread from best to worst."""
    engine, images = Engine(manifest, weights), list[Sample]()
    parts: list[list[GroupWindows]] = [[] for _ in manifest.groups]
    for augmented, pixels, rendered in render(samples):
        engine.load(pixels)
        refined, ranks = ranked_candidates(engine)
        image = augmented.image * copies + len(images) % copies
        for group, entry in enumerate(manifest.groups):
            rows = np.flatnonzero(refined.group == group)
            rows = rows[:: max(-(-len(rows) // room), 1)]
            found, count = refined[rows], len(rows)
            scored = ScoredCandidates.of(
                found, manifest, np.full(count, image), ranks[rows], np.zeros((count, 0))
            )
            descriptors = engine.describe(manifest.scorer_layout(group), found.xyxy, found.angle)
            for_expert = descriptors[:, :0]
            if entry.has_expert:
                for_expert = engine.describe(
                    manifest.expert_layout, *expert_boxes(engine, group, found.xyxy, found.angle)
                )
            parts[group].append(GroupWindows(scored, descriptors, for_expert))
        images.append(rendered)
    return list(map(GroupWindows.join, parts)), images


def _candidates_per_image(
    manifest: Manifest, weights: Arrays, samples: Sequence[AugmentedSample]
) -> Floats:
    engine, counts = Engine(manifest, weights), np.zeros(len(manifest.groups))
    for _, pixels, _ in render(samples):
        engine.load(pixels)
        counts += np.bincount(engine.refine(engine.propose()).group, minlength=len(counts))
    return counts / len(samples)


def _without_thresholds(manifest: Manifest, weights: Arrays, group: int) -> tuple[Manifest, Arrays]:
    """A model in which the group's few best candidates pass every linear stage."""
    groups = list(manifest.groups)
    groups[group] = groups[group].replace(
        min_filter_score=NO_MIN_SCORE,
        min_refiner_score=NO_MIN_SCORE,
        candidates=min(groups[group].candidates, 8),
    )
    for stage in range(manifest.refine_stages - 1):  # an early refiner's threshold is in its bias
        name = f"refiner_{group}_{stage}_bias"
        weights = weights | {name: weights[name].copy()}
        weights[name][SCORE_OUTPUT] -= NO_MIN_SCORE
    return manifest.replace(groups=tuple(groups)), weights


def find_windows(
    manifest: Manifest,
    weights: Arrays,
    samples: Sequence[Sample],
    wanted: int,
    *,
    fresh: bool,
    mirror: bool,
) -> Windows:
    """About `wanted` candidates for each group, in augmented copies of the samples."""
    pilot = augmented_copies(samples[:PILOT_IMAGES], 1, fresh=fresh, mirror=mirror)
    per_image = _candidates_per_image(manifest, weights, pilot)
    if per_image.min() < MIN_CANDIDATES_PER_IMAGE:
        for group in np.flatnonzero(per_image < MIN_CANDIDATES_PER_IMAGE).tolist():
            manifest, weights = _without_thresholds(manifest, weights, group)
        per_image = _candidates_per_image(manifest, weights, pilot)
    images = wanted / max(float(per_image.min()), 1)
    images = min(max(images, MIN_IMAGES_PER_GROUP * len(manifest.groups)), MAX_IMAGES)
    samples = samples[: math.ceil(images)] if fresh else samples
    copies = min(math.ceil(images / len(samples)), MAX_COPIES_PER_IMAGE)
    augmented = augmented_copies(samples, copies, fresh=fresh, mirror=mirror, for_detector=True)
    # Fitting needs a fair sample. Checking needs every candidate, since it measures AP.
    room = math.ceil(2 * wanted / len(augmented)) if fresh else sys.maxsize
    tasks = [(part, manifest, weights, copies, room) for part in in_groups(augmented)]
    windows, rendered = zip(*run_tasks("finding candidates", _scan, tasks), strict=True)
    groups_windows = list(map(GroupWindows.join, zip(*windows, strict=True)))
    return Windows(groups_windows, [image for part in rendered for image in part], copies)
