"""The second stage: an exact χ² SVM for each class (section 3.2.3).

The SVM's working set has a fixed size. It starts from the filter's false alarms, and each round
swaps its easy negatives for the windows that it gets most wrong, found through the feature map.
"""

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score

from chiedge_calibration.matching import MATCH, Floats
from chiedge_runtime.kernels.tables import U8
from chiedge_runtime.manifest import Manifest
from chiedge_runtime.weights import Arrays
from chiedge_training.box_regression import fit_box_regression
from chiedge_training.candidates import measure_windows
from chiedge_training.chi2_kernel import Chi2Svm, Prepared, choose_gamma, kernel_matrix, kernel_sums
from chiedge_training.feature_map import approximate
from chiedge_training.parallel import run_tasks
from chiedge_training.settings import Settings
from chiedge_training.shots import FOLDS, Shot
from chiedge_training.stages import Stages
from chiedge_training.svm import fit_svm
from chiedge_training.windows import Windows

WELL_PLACED = float(os.environ.get("X_WELL", 0.65))
C_CHOICES = (10.0, 2.0)
MINING_MAP = {"terms": 2, "rank": 48, "landmarks": 100_000}

Rows = NDArray[np.int64]


class Trained(NamedTuple):
    """One class's result.

    Attributes:
        svm: trained on everything.
        trial: trained without fold 0.
        windows: candidates of the plain shots.
        outputs: (n, 5) for `windows`, each from the SVM that did not see its fold.
    """

    svm: Chi2Svm
    trial: Chi2Svm
    windows: Windows
    outputs: Floats


def _top(rows: Rows, priority: Floats, count: int) -> Rows:
    return rows[np.argsort(-priority[rows], kind="stable")[:count]]


def _positives(windows: Windows, count: int, random: np.random.Generator) -> Rows:
    """One window for each object of each shot: the filter's choice if it is well placed."""
    proposed = windows["rank"] >= 0
    rows = np.flatnonzero(windows["overlap"] >= np.where(proposed, WELL_PLACED, MATCH))
    rows = _top(rows, np.where(proposed, windows["filter"], -np.inf), len(rows))
    rows = rows[np.unique(windows[["image", "copy", "object"]][rows], return_index=True)[1]]
    return _top(rows, random.random(len(windows)) - windows["copy"], count)


def _negatives(windows: Windows, settings: Settings) -> Rows:
    return np.flatnonzero((windows["rank"] >= 0) & (windows["touch"] < settings.negative_overlap))


def _kernel(descriptors: U8, channels: dict[str, int], settings: Settings) -> tuple[Floats, Floats]:
    weights = {"hog": 1, "bof": settings.bof_weight, "colour": settings.colour_weight}
    lengths = list(channels.values())
    gamma = choose_gamma(descriptors, lengths) * settings.gamma
    gamma *= np.repeat([weights[name] for name in channels], lengths)
    return gamma, kernel_matrix(descriptors, gamma)


def _svm(descriptors: U8, gamma: Floats, fit: tuple[Floats, float], boxes: Any) -> Chi2Svm:
    support = np.flatnonzero(fit[0])
    return Chi2Svm(descriptors[support], fit[0][support], fit[1], gamma, *boxes)


def _fit_for_mining(
    descriptors: U8, positive: NDArray[np.bool_], channels: dict[str, int], settings: Settings
) -> tuple[Any, Floats]:
    """A quick scorer, and the weight of each example."""
    gamma, kernel = _kernel(descriptors, channels, settings)
    fit = fit_svm(kernel, positive, np.ones(len(kernel), bool), C_CHOICES[0])
    svm = _svm(descriptors, gamma, fit, (np.zeros((len(gamma), 4)), np.zeros(4)))
    return approximate(svm, descriptors[:: -(-len(kernel) // 2000)], **MINING_MAP), fit[0]


def _fit_final(
    windows: Windows,
    descriptors: U8,
    roles: NDArray[np.bool_],
    channels: dict[str, int],
    settings: Settings,
) -> Trained:
    """`roles` has a row each for positives, negatives, box examples and windows to calibrate on."""
    working, (_, _, boxed, checked) = roles[0] | roles[1], roles
    examples, positive, folds = descriptors[working], roles[0][working], windows["fold"][working]
    gamma, kernel = _kernel(examples, channels, settings)

    def quality(fits: list[tuple[Floats, float]]) -> float:
        weights, biases = (np.array(part) for part in zip(*fits, strict=True))
        scores = (kernel @ weights.T + biases)[np.arange(len(folds)), folds]
        return float(average_precision_score(positive, scores)) if positive.any() else 0

    tried = {c: [fit_svm(kernel, positive, folds != k, c) for k in range(FOLDS)] for c in C_CHOICES}
    c = max(C_CHOICES, key=lambda c: quality(tried[c]))
    final = fit_svm(kernel, positive, folds >= 0, c)
    corrections = fit_box_regression(
        descriptors[boxed], windows["shift"][boxed], windows["fold"][boxed]
    )

    weights, biases = (np.array(part) for part in zip(*tried[c], strict=True))
    sums = np.empty((len(windows), FOLDS))
    sums[working] = kernel @ weights.T
    used, rest = weights.any(0), checked & ~working
    if used.any():
        sums[rest] = kernel_sums(
            descriptors[rest], Prepared(examples[used], gamma), gamma, weights.T[used]
        )
    else:
        sums[rest] = 0
    outputs = np.empty((len(windows), 5), np.float32)
    for fold, (box_weights, box_bias) in enumerate(corrections[:FOLDS]):
        rows = checked & (windows["fold"] == fold)
        outputs[rows] = np.c_[
            sums[rows, fold] + biases[fold], descriptors[rows] @ box_weights + box_bias
        ]
    return Trained(
        _svm(examples, gamma, final, corrections[-1]),
        _svm(examples, gamma, tried[c][0], corrections[0]),
        windows[checked],
        outputs[checked],
    )


def train_scorers(
    shots: Sequence[Shot],
    manifest: Manifest,
    arrays: Arrays,
    windows: Sequence[Windows],
    settings: Settings,
    stages: Stages,
) -> list[Trained]:
    random, labels = np.random.default_rng([settings.seed, 2]), range(len(windows))
    positives = [_positives(own, settings.positives, random) for own in windows]
    pools = [_negatives(own, settings) for own in windows]
    first = settings.negatives // (2 if settings.scorer_rounds else 1)
    hardness = [own["filter"] + random.gumbel(0, 0.2, len(own)) for own in windows]
    state = [
        {"hardness": hardness[c], "negatives": _top(pools[c], hardness[c], first)} for c in labels
    ]

    def described(rows: Sequence[Rows]) -> Iterator[tuple[int, U8]]:
        return enumerate(
            measure_windows(shots, manifest, arrays, [windows[c][rows[c]] for c in labels])
        )

    def mine() -> Iterator[Arrays]:
        rows = [np.union1d(positives[c], state[c]["negatives"]) for c in labels]
        tasks = (
            (descriptors, np.isin(rows[c], positives[c]), manifest.channels(c), settings)
            for c, descriptors in described(rows)
        )
        fits = list(run_tasks("training χ² SVMs", _fit_for_mining, list(tasks)))
        scores = measure_windows(shots, manifest, arrays, windows, [fit[0] for fit in fits])
        for c, (_, weights) in enumerate(fits):
            kept = rows[c][_top(np.flatnonzero(weights < 0), -weights, settings.negatives * 2 // 3)]
            fresh = _top(np.setdiff1d(pools[c], kept), scores[c], settings.negatives - len(kept))
            yield {"hardness": scores[c], "negatives": np.r_[kept, fresh]}

    def finish() -> Iterator[Arrays]:
        parts = [
            (positives[c], own["negatives"], *_other_roles(windows[c], **own, settings=settings))
            for c, own in enumerate(state)
        ]
        rows = [np.unique(np.concatenate(part)) for part in parts]
        roles = [np.array([np.isin(rows[c], role) for role in parts[c]]) for c in labels]
        tasks = [
            (windows[c][rows[c]], descriptors, roles[c], manifest.channels(c), settings)
            for c, descriptors in described(rows)
        ]
        for result in run_tasks("training χ² SVMs", _fit_final, tasks):
            yield from (result.svm.to_arrays(), result.trial.to_arrays())
            yield {"windows": result.windows, "outputs": result.outputs}

    for done in range(settings.scorer_rounds):
        state = stages.keep(f"mining-{done + 1}", mine)
    stored = stages.keep("scorers", finish)
    return [
        Trained(Chi2Svm.from_arrays(svm), Chi2Svm.from_arrays(trial), **rest)
        for svm, trial, rest in zip(stored[::3], stored[1::3], stored[2::3], strict=True)
    ]


def _other_roles(
    windows: Windows,
    negatives: Rows,
    hardness: Floats,
    settings: Settings,
) -> tuple[Rows, Rows]:
    """Windows to learn box corrections from, and the candidates that matter for calibration."""
    random = np.random.default_rng([settings.seed, 3])
    near = np.flatnonzero((windows["overlap"] >= 0.45) & settings.refine_boxes)
    boxed = _top(near, random.random(len(windows)) + (windows["rank"] >= 0), 2 * settings.positives)
    plain = np.flatnonzero((windows["copy"] == 0) & (windows["rank"] >= 0))
    # The SVM has pushed down the negatives that it trained on, but one that did not see them has not.
    hard = np.union1d(
        _top(plain, hardness, 2 * settings.negatives), np.intersect1d(plain, negatives)
    )
    on_objects = _top(plain[windows["overlap"][plain] >= 0.45], hardness, 4 * settings.negatives)
    return boxed, np.union1d(hard, on_objects)
