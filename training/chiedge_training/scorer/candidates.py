"""The one pass that finds, refines and describes the boxes that the scorers learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chiedge_calibration.matching import MATCH_IOU
from chiedge_runtime.boxes import Floats
from chiedge_runtime.execution.engine import Engine
from chiedge_runtime.kernels.tables import F32, I32, U8
from chiedge_runtime.memory import Arrays, trim_heap
from chiedge_runtime.model.manifest import Manifest
from chiedge_runtime.proposal.candidates import Candidates
from chiedge_training.augmentation import AugmentedSample, Stream, render
from chiedge_training.folds import FIRST_TRIAL_FOLD
from chiedge_training.parallel import in_groups, run_tasks
from chiedge_training.run.cache import Cache
from chiedge_training.settings import Settings
from chiedge_training.targets import (
    Targets,
    as_xyxy,
    edge_shifts,
    jittered,
    objects_by_group,
    repeats,
    sampling_rates,
)

WELL_PLACED_IOU = 0.66  # a candidate with this is its object's positive; else the label itself is
LABEL_JITTER, LOOSE_JITTER = 0.048, 0.075
NEAR_IOU, NEAR_SHARE = 0.2, 0.3  # negatives on parts of objects would crowd out the background
USUAL_OBJECTS, MAX_POSITIVES_FACTOR = 300, 1.6
COPIES_PER_SCAN, CANDIDATES_PER_OBJECT = 2, 4
POOL_FACTOR = 1.75  # negatives gathered, for each that a round of training keeps
MAX_CALIBRATION_IMAGES, MAX_CALIBRATION_OBJECTS = 600, 1500
# False alarms to calibrate on: in all, or in each image beside as many as it has objects.
CALIBRATION_FALSE_ALARMS, MIN_FALSE_ALARMS_PER_IMAGE = 5000, 8

POSITIVE, NEGATIVE, CALIBRATION, REGRESSION = 1, 2, 4, 8
LOOSE_BOXES_PER_POSITIVE = 2  # jittered labels, for the box regression


@dataclass(frozen=True, eq=False)
class LabelledCandidates(Candidates):
    """One group's boxes in many augmented copies.

    Attributes:
        image, copy, fold, is_mirrored: of its augmented copy.
        rank: by filter score among the copy's candidates of the group; -1 if it is not one.
        object, class_id, iou: of the object that it overlaps most.
        roles: the sum of those that it has of POSITIVE, NEGATIVE, CALIBRATION and REGRESSION.
        shifts: (n, 4) what would take its edges to the object's.
    """

    image: I32
    copy: I32
    fold: I32
    is_mirrored: NDArray[np.bool_]
    rank: I32
    object: I32
    class_id: I32
    iou: F32
    roles: I32
    shifts: F32

    def has(self, role: int) -> NDArray[np.bool_]:
        return self.roles & role > 0


def linear_score(candidates: Candidates, manifest: Manifest, group: int) -> F32:
    """The score that says most about a group's candidates, before the scorer's."""
    return candidates.filter_score if manifest.filter_counts(group) else candidates.refiner_score


def ranked_candidates(engine: Engine, counts: Any = None) -> tuple[Candidates, I32]:
    """The frame's refined candidates, and the rank that each had among its group's in the scan.

    With `counts`, each group keeps only that many of the scan's.
    """
    proposed = engine.propose()
    ranks = np.arange(len(proposed)) - np.searchsorted(proposed.group, proposed.group)
    rank_of = dict(zip(proposed.window.tolist(), ranks.tolist(), strict=True))
    refined = engine.refine(
        proposed if counts is None else proposed[ranks < counts[proposed.group]]
    )
    return refined, np.array([rank_of[window] for window in refined.window.tolist()], np.int32)


def _best_of_each_object(objects: Any, eligible: Any) -> Any:
    """Rows, where the candidates come best first."""
    rows = np.flatnonzero(eligible)
    return rows[np.unique(objects[rows], return_index=True)[1]]


def _label(
    augmented: AugmentedSample,
    targets: Targets,
    candidates: Candidates,
    rank: I32,
    group: int,
    manifest: Manifest,
    settings: Settings,
    rates: Any,
    negatives: float,
    false_alarms: int,
) -> LabelledCandidates:
    random = augmented.random(Stream.SCORER_EXAMPLES)
    objects, iou, label_iou = targets.overlaps(candidates.xyxy, candidates.angle)
    roles = np.zeros(len(candidates), np.int32)
    false = np.flatnonzero(label_iou < settings.scorer.negative_overlap)
    quota = int(negatives * (1 + len(targets) / 10) + random.random())
    pool = false
    if settings.scorer.negative_pool:
        # An SVM that has seen only the filter's best mistakes takes its poor windows for objects.
        # Here the chance of being drawn falls as 1 / rank.
        pool = false[np.argsort(random.exponential(np.arange(len(false)) + 1))]
    near = label_iou[pool] > NEAR_IOU
    roles[pool[near][: int(NEAR_SHARE * quota + random.random())]] |= NEGATIVE
    roles[pool[~near][:quota]] |= NEGATIVE
    if false_alarms:
        kept, left_out = np.split(false, [false_alarms + len(targets)])
        roles[label_iou >= settings.scorer.negative_overlap] |= CALIBRATION
        roles[kept] |= CALIBRATION
        if len(left_out) and not settings.candidates.has_thresholds:
            # Hits without the false alarms of their rank would make a poor window look promising.
            roles[left_out[0] :] &= ~CALIBRATION

    hits = np.flatnonzero(iou >= MATCH_IOU)
    roles[hits[repeats(targets.class_id[objects[hits]], rates * 2, random)]] |= REGRESSION
    uses = np.bincount(repeats(targets.class_id, rates, random), minlength=len(targets))
    placed = _best_of_each_object(objects, iou >= WELL_PLACED_IOU)
    placed = placed[uses[objects[placed]] > 0]
    roles[placed] |= POSITIVE
    uses[objects[placed]] -= 1
    added = np.repeat(np.arange(len(targets)), uses)
    loose = repeats(targets.class_id, rates * LOOSE_BOXES_PER_POSITIVE, random)
    added_roles = np.repeat([POSITIVE | REGRESSION, REGRESSION], [len(added), len(loose)])
    added, turned = np.r_[added, loose], targets.rotation != "none"
    errors = np.where(added_roles[:, None] & POSITIVE, LABEL_JITTER, LOOSE_JITTER)
    boxes = jittered(
        targets.any_way_up(targets.xywhr[added], random), errors, 0.05 * turned, random
    )[0]
    # In a plain or crowded scene the filter proposes little background, so some is always added.
    missing = max(quota - int(np.sum(~near)), int(random.random() < 0.3 and negatives > 0))
    background = (
        targets.background(
            min(missing, max(quota // 4, 4)),
            manifest,
            group,
            settings.scorer.negative_overlap,
            random,
        )
        if missing
        else boxes[:0]
    )
    extra = Candidates.at(*as_xyxy(np.r_[boxes, background]), group, 0)
    extra.refiner_score[:] = extra.filter_score[:] = -1
    joined = Candidates.concatenate([candidates, extra])
    if (
        targets.rotation != "none"
    ):  # the views cover half a turn, and an object may be either way up
        flipped = np.flatnonzero(roles & POSITIVE)[::2]
        joined.angle[flipped] += np.pi
    objects = np.r_[objects, added, np.full(len(background), len(targets))]

    labels = np.r_[targets.xywhr, np.ones((1, 5))][objects]

    def column(value: Any, dtype: Any = np.int32) -> Any:
        return np.full(len(joined), value, dtype)

    return LabelledCandidates(
        **joined.columns,
        image=column(augmented.image),
        copy=column(augmented.copy),
        fold=column(augmented.fold),
        is_mirrored=column(augmented.mirrored, np.bool_),
        shifts=edge_shifts(joined.xyxy, joined.angle, labels),
        rank=column(np.r_[rank, np.full(len(extra), -1)]),
        object=column(objects),
        class_id=column(np.r_[targets.class_id, -1][objects]),
        iou=column(np.r_[iou, np.ones(len(added)), np.zeros(len(background))], np.float32),
        roles=column(np.r_[roles, added_roles, np.full(len(background), NEGATIVE)]),
    )


def _find(
    samples: Sequence[AugmentedSample],
    manifest: Manifest,
    weights: Arrays,
    settings: Settings,
    rates: Any,
    negatives: float,
    calibrated: set[int],
    scanned: set[tuple[int, int]],
) -> list[tuple[LabelledCandidates, U8]]:
    """A copy that is not `scanned` gives only positives, on its labels."""
    engine, nothing = Engine(manifest, weights), Candidates.at(np.empty((0, 4)), 0, 0, 0)
    false_alarms = max(CALIBRATION_FALSE_ALARMS // len(calibrated), MIN_FALSE_ALARMS_PER_IMAGE)
    parts: list[list[tuple[LabelledCandidates, U8]]] = [[] for _ in manifest.groups]
    for augmented, pixels, sample in render(samples):
        engine.load(pixels)
        scans, counts = augmented.key in scanned, None
        if settings.candidates.budget:  # the others would not pass it
            objects = objects_by_group(sample.truth, manifest)
            counts = settings.candidates.count + CANDIDATES_PER_OBJECT * objects
        refined, ranks = ranked_candidates(engine, counts) if scans else (nothing, nothing.group)
        calibrate = augmented.copy == 0 and augmented.image in calibrated
        for group, found in enumerate(parts):
            targets = Targets.of(sample, manifest, group)
            if found and not (scans or len(targets)):
                continue
            rows = np.flatnonzero(refined.group == group)
            rows = rows[np.argsort(-linear_score(refined, manifest, group)[rows], kind="stable")]
            labelled = _label(
                augmented,
                targets,
                refined[rows],
                ranks[rows],
                group,
                manifest,
                settings,
                rates,
                negatives * scans,
                false_alarms * calibrate,
            )
            used = labelled.roles > 0
            descriptors = engine.describe(
                manifest.scorer_layout(group), labelled.xyxy[used], labelled.angle[used]
            )
            # The others tell only how the linear stages score unseen images.
            found.append(
                (labelled if augmented.fold < FIRST_TRIAL_FOLD else labelled[used], descriptors)
            )
    return [_joined(found) for found in parts]


def _joined(parts: Sequence[tuple[LabelledCandidates, U8]]) -> tuple[LabelledCandidates, U8]:
    candidates, descriptors = zip(*parts, strict=True)
    return LabelledCandidates.concatenate(candidates), np.concatenate(descriptors)


def calibration_images(samples: Sequence[AugmentedSample]) -> list[AugmentedSample]:
    """The originals to calibrate on: the held-back ones, and others while there is room."""
    chosen, objects = list[AugmentedSample](), 0
    for original in sorted(
        (copy for copy in samples if copy.copy == 0), key=lambda copy: copy.fold
    ):
        full = len(chosen) >= MAX_CALIBRATION_IMAGES or objects >= MAX_CALIBRATION_OBJECTS
        if original.fold < FIRST_TRIAL_FOLD or not full:
            chosen.append(original)
            objects += len(original.sample.truth)
    return sorted(chosen, key=lambda copy: copy.image)


def _positives_factors(samples: Sequence[AugmentedSample], manifest: Manifest) -> Floats:
    """A group with many classes, or with many labelled objects, has more to learn."""
    groups = [entry.group for entry in manifest.classes]
    objects = sum(objects_by_group(c.sample.truth, manifest) for c in samples if c.copy == 0)
    factors: Floats = np.maximum(np.bincount(groups) ** 0.3, (objects / USUAL_OBJECTS) ** 0.5)
    return factors.clip(max=MAX_POSITIVES_FACTOR)


def find_examples(
    samples: Sequence[AugmentedSample],
    manifest: Manifest,
    weights: Arrays,
    settings: Settings,
    cache: Cache | None = None,
) -> list[tuple[LabelledCandidates, U8]]:
    """Each group's boxes, and the descriptors of those that have a role.

    An image in the cache is scanned again only if it has joined or left those to calibrate on.
    """
    calibrated = {original.image for original in calibration_images(samples)}
    cache, reused = cache or Cache(), set[int]()
    if cache.earlier:
        moved = calibrated ^ set(cache.earlier["calibrated"]["image"].tolist())
        reused = cache.known - moved
    cache.current["calibrated"] = {"image": np.array(sorted(calibrated))}
    order = sorted(
        samples,
        key=lambda copy: (
            copy.copy or copy.image not in calibrated,
            copy.copy,
            copy.random(Stream.SCAN_ORDER).random(),
        ),
    )
    count = max(settings.candidates.scanned_images, len(calibrated))
    scanned = {copy.key for copy in order[:count]}
    # A large set would otherwise give no mirror images, since its originals take all the scans.
    used = sorted(order[: COPIES_PER_SCAN * count], key=lambda copy: copy.key)
    rates = sampling_rates(used, manifest, settings.scorer.positives)
    rates *= _positives_factors(samples, manifest)[[entry.group for entry in manifest.classes]]
    scorer = settings.scorer
    pool = scorer.negative_pool or scorer.negatives * POOL_FACTOR * (1 + scorer.rounds)
    negatives = pool / len(scanned)
    tasks = [
        (group, manifest, weights, settings, rates, negatives, calibrated, scanned)
        for group in in_groups([copy for copy in used if copy.image not in reused])
    ]
    results = list(run_tasks("finding candidates", _find, tasks)) if tasks else []
    groups = range(len(manifest.groups))
    if cache.earlier:
        results.insert(0, [earlier_examples(cache, group, list(reused)) for group in groups])
    examples = []
    for group in groups:  # one at a time, since a large set's descriptors take gigabytes
        candidates, descriptors = _joined([result.pop(0) for result in results])
        trim_heap()
        examples.append((candidates, descriptors))
        cache.current[f"candidates {group}"] = candidates.columns
        described = candidates.image[candidates.roles > 0]
        cache.current[f"descriptors {group}"] = {"image": described, "values": descriptors}
    return examples


def earlier_examples(cache: Cache, group: int, images: list[int]) -> tuple[LabelledCandidates, U8]:
    candidates = LabelledCandidates(**cache.earlier[f"candidates {group}"])
    descriptors = cache.earlier[f"descriptors {group}"]
    return (
        candidates[np.isin(candidates.image, images)],
        descriptors["values"][np.isin(descriptors["image"], images)],
    )


def best_hits(candidates: LabelledCandidates) -> LabelledCandidates:
    """Each held-back object's candidate that the linear stages rate best."""
    hits = candidates[
        (candidates.fold < FIRST_TRIAL_FOLD)
        & (candidates.rank >= 0)
        & (candidates.iou >= MATCH_IOU)
    ]
    return hits[np.unique(np.c_[hits.image, hits.copy, hits.object], axis=0, return_index=True)[1]]
