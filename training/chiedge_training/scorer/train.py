"""The second stage: a group's exact χ² SVMs (Harzallah et al. 2009, section 3.2.3).

One SVM tells the group's objects from background. In a group of several classes, one more for each
class tells it from the others. All share the kernel and the support vectors.
"""

from typing import Any, NamedTuple

import numpy as np

from chiedge_calibration.matching import MATCH_IOU
from chiedge_runtime.boxes import Floats
from chiedge_runtime.kernels.tables import F32, U8
from chiedge_runtime.model.manifest import Manifest
from chiedge_runtime.proposal.candidates import reaches_scorer
from chiedge_training.kernel_map.chi2_kernel import Chi2Svm
from chiedge_training.scorer.box_regression import fit_box_regression
from chiedge_training.scorer.candidates import (
    CALIBRATION,
    NEGATIVE,
    POSITIVE,
    REGRESSION,
    LabelledCandidates,
    linear_score,
)
from chiedge_training.scorer.solvers import (
    Fitted,
    cross_fit,
    fit_classes,
    fit_objectness,
    gamma_for,
    hellinger_kernel_with,
    kernel_with,
)
from chiedge_training.settings import Settings

HARDNESS_NOISE = 0.15  # so that not only the very hardest negatives are kept
RANDOM_BOX_BONUS = 0.3  # so that some are kept of those that no stage has scored
MIRROR_HARM = 0.02  # mirror images are left out where they add this share of errors, and 3 or more


class TrainedScorer(NamedTuple):
    """Attributes:
    candidates, outputs: to calibrate on, scored by SVMs that did not see their images.
    mirror: whether mirror images were learnt from.
    """

    svm: Chi2Svm
    candidates: LabelledCandidates
    outputs: F32
    mirror: bool


def _hardest(rows: Any, hardness: Floats, count: int) -> Any:
    return rows[np.argsort(-hardness[rows], kind="stable")[:count]]


def mined_negatives(
    candidates: LabelledCandidates,
    descriptors: U8,
    gamma: Floats,
    hardness: Floats,
    settings: Settings,
) -> Any:
    """The negatives to learn from. Each round swaps the easy ones for the worst mistakes."""
    positives, pool = (np.flatnonzero(candidates.has(role)) for role in (POSITIVE, NEGATIVE))
    count, rounds = settings.scorer.negatives, settings.scorer.rounds
    if len(pool) <= count or not rounds:
        return _hardest(pool, hardness, count)
    # Scoring the pool costs in proportion to the examples, so the first round has few.
    negatives = _hardest(pool, hardness, count // 2)[::2]
    positives = positives[:: -(-len(positives) // max(len(negatives), 1)) or 1]
    for _ in range(rounds):
        examples, rest = np.r_[positives, negatives], np.setdiff1d(pool, negatives)
        rows = np.r_[examples, rest]
        kernel = hellinger_kernel_with(descriptors[rows], len(examples), gamma)
        weights, _ = fit_objectness(
            kernel, candidates.has(POSITIVE)[examples], np.ones(len(examples), bool)
        )
        strength, scores = np.zeros((2, len(candidates)))
        strength[examples], scores[rows] = -weights[:, 0], kernel @ weights[:, 0]
        kept = _hardest(negatives[strength[negatives] > 0], strength, count * 2 // 3)
        negatives = np.r_[kept, _hardest(np.setdiff1d(pool, kept), scores, count - len(kept))]
    return negatives


def _better(fits: list[Fitted], errors: list[int], cases: int) -> int:
    """0 for the fit with mirror images, unless the other makes clearly fewer errors."""
    return int(
        len(fits) > 1
        and errors[0] - errors[1] >= max(MIRROR_HARM * cases, 3)
        and errors[1] < 0.6 * errors[0]
    )


def train_scorer(
    candidates: LabelledCandidates,
    descriptors: U8,
    manifest: Manifest,
    group: int,
    settings: Settings,
) -> TrainedScorer:
    """False alarms that the group's limits in `manifest` would drop are not scored."""
    candidates = candidates[candidates.roles > 0]
    passed = reaches_scorer(manifest.groups[group], candidates, candidates.rank)
    candidates.roles[~passed & (candidates.iou < MATCH_IOU)] &= ~CALIBRATION
    near = candidates.has(REGRESSION) & settings.postprocess.refine_boxes
    trial_boxes, boxes = fit_box_regression(
        descriptors[near], candidates.shifts[near], candidates.fold[near]
    )
    random = np.random.default_rng([settings.seed, 2, group])
    hardness = linear_score(candidates, manifest, group) + random.gumbel(
        0, HARDNESS_NOISE, len(candidates)
    )
    hardness[candidates.rank < 0] += RANDOM_BOX_BONUS
    positives = np.flatnonzero(candidates.has(POSITIVE))
    typical = np.r_[
        positives,
        _hardest(np.flatnonzero(candidates.has(NEGATIVE)), hardness, settings.scorer.negatives),
    ]
    gamma = gamma_for(descriptors[typical], manifest.scorer_layout(group), settings.scorer)
    examples = np.r_[positives, mined_negatives(candidates, descriptors, gamma, hardness, settings)]
    order = np.r_[examples, np.setdiff1d(np.flatnonzero(candidates.has(CALIBRATION)), examples)]
    candidates, descriptors, count = candidates[order], descriptors[order], len(examples)
    kernel = kernel_with(descriptors, count, gamma)

    # Mirroring turns a left arrow into a right one, so unseen images say whether it may be used.
    positive, plain = candidates.has(POSITIVE)[:count], ~candidates.is_mirrored[:count]
    usable = [np.ones(count, bool)] + [plain] * (not plain.all())
    fits = cross_fit(fit_objectness, kernel, positive, usable, candidates.fold)
    errors = [int(np.sum(((fit.out_of_fold[:count, 0] > 0) != positive) & plain)) for fit in fits]
    chosen = [fits[without_mirror := _better(fits, errors, int(np.sum(positive & plain)))]]
    if len(members := manifest.members(group)) > 1:
        shown = candidates.class_id[:count, None] == members
        fits = cross_fit(
            fit_classes, kernel, shown, [mask & positive for mask in usable], candidates.fold
        )
        wrong = [fit.out_of_fold[:count].argmax(1) != shown.argmax(1) for fit in fits]
        best = _better(
            fits,
            [int(np.sum(each & positive & plain)) for each in wrong],
            int(np.sum(positive & plain)),
        )
        chosen.append(fits[best])
        without_mirror |= best

    weights, bias, scores = (np.concatenate(part, -1) for part in zip(*chosen, strict=True))
    support = np.any(weights, axis=1)
    support[0] = True  # a fold of a tiny set can lack one side
    svm = Chi2Svm(
        descriptors[:count][support],
        weights[support],
        bias,
        gamma,
        *boxes,
    )
    rows = np.flatnonzero(candidates.has(CALIBRATION))
    rows = rows[np.argsort(order[rows])]
    outputs = np.c_[
        scores[rows, :1], trial_boxes.predict(descriptors[rows]), scores[rows, 1:]
    ].astype(np.float32)
    return TrainedScorer(svm, candidates[rows], outputs, not without_mirror)
