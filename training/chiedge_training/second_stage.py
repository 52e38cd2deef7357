"""The second stage: an exact χ² SVM for each class (section 3.2.3).

The SVM's working set has a fixed size. It starts from the filter's false alarms, and each round
swaps its easy negatives for the windows that it gets most wrong, found through the feature map.
"""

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
from chiedge_training.chi2_kernel import Chi2Svm, choose_gamma, kernel_matrix
from chiedge_training.feature_map import approximate
from chiedge_training.parallel import run_tasks
from chiedge_training.settings import Settings
from chiedge_training.shots import HELD_BACK, Shot
from chiedge_training.stages import Stages
from chiedge_training.svm import fit_svm
from chiedge_training.windows import Windows

WELL_PLACED = 0.65
C_CHOICES = (10.0, 2.0)
MINING_MAP = 2, 48, 100_000  # terms, rank, and every support vector a landmark

Rows = NDArray[np.int64]


class Trained(NamedTuple):
    """One class's result.

    Attributes:
        svm: trained on everything.
        trial: trained without the held-back fold.
        windows: candidates of the held-back images.
        outputs: the trial SVM's (n, 5) for `windows`.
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


def _plain(windows: Windows) -> Rows:
    """The candidates of the held-back images, as those were given."""
    plain = (windows["fold"] == HELD_BACK) & (windows["copy"] == 0)
    return np.flatnonzero(plain & (windows["rank"] >= 0))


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
    return approximate(svm, descriptors[:: -(-len(kernel) // 1500)], *MINING_MAP), fit[0]


def _fit_final(
    windows: Windows,
    descriptors: U8,
    roles: NDArray[np.bool_],
    channels: dict[str, int],
    settings: Settings,
) -> Trained:
    """`roles` has a row each for positives, negatives, box examples and windows to calibrate on."""
    working, (_, _, boxed, checked) = roles[0] | roles[1], roles
    examples, positive, unseen = (
        descriptors[working],
        roles[0][working],
        windows["fold"] == HELD_BACK,
    )
    gamma, kernel = _kernel(examples, channels, settings)
    held_back = unseen[working]

    def quality(weights: Floats) -> float:
        right = positive[held_back]
        return (
            float(average_precision_score(right, kernel[held_back] @ weights)) if right.any() else 0
        )

    tried = {c: fit_svm(kernel, positive, ~held_back, c) for c in C_CHOICES}
    c = max(C_CHOICES, key=lambda c: quality(tried[c][0]))
    final = fit_svm(kernel, positive, np.ones_like(held_back), c)
    corrections = fit_box_regression(descriptors[boxed], windows["shift"][boxed], unseen[boxed])
    trial = _svm(examples, gamma, tried[c], corrections[0])
    outputs = trial.predict(descriptors[checked]).astype(np.float32)
    return Trained(_svm(examples, gamma, final, corrections[1]), trial, windows[checked], outputs)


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
        rows = [own[windows[c]["fold"][own] != HELD_BACK] for c, own in enumerate(rows)]
        tasks = (
            (descriptors, np.isin(rows[c], positives[c]), manifest.channels(c), settings)
            for c, descriptors in described(rows)
        )
        fits = list(run_tasks("training χ² SVMs", _fit_for_mining, list(tasks)))
        scores = measure_windows(shots, manifest, arrays, windows, [fit[0] for fit in fits])
        for c, (_, weights) in enumerate(fits):
            kept = rows[c][_top(np.flatnonzero(weights < 0), -weights, settings.negatives // 2)]
            fresh = _top(np.setdiff1d(pools[c], kept), scores[c], settings.negatives - len(kept))
            negatives = np.r_[kept, fresh] if settings.scorer_rounds else state[c]["negatives"]
            yield {"hardness": scores[c], "negatives": negatives}

    def finish() -> Iterator[Arrays]:
        parts = [
            (positives[c], own["negatives"], *_other_roles(windows[c], own["hardness"], settings))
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

    # Without mining, one pass still has to tell which of too many candidates matter to calibration.
    crowded = any(len(_plain(own)) > 2 * settings.negatives for own in windows)
    for done in range(max(settings.scorer_rounds, crowded)):
        state = stages.keep(f"mining-{done + 1}", mine)
    stored = stages.keep("scorers", finish)
    return [
        Trained(Chi2Svm.from_arrays(svm), Chi2Svm.from_arrays(trial), **rest)
        for svm, trial, rest in zip(stored[::3], stored[1::3], stored[2::3], strict=True)
    ]


def _other_roles(
    windows: Windows,
    hardness: Floats,
    settings: Settings,
) -> tuple[Rows, Rows]:
    """Windows to learn box corrections from, and the candidates that matter for calibration."""
    random = np.random.default_rng([settings.seed, 3])
    near = np.flatnonzero((windows["overlap"] >= 0.45) & settings.refine_boxes)
    boxed = _top(near, random.random(len(windows)) + (windows["rank"] >= 0), 2 * settings.positives)
    plain = _plain(windows)
    hard = _top(plain, hardness, 2 * settings.negatives)
    on_objects = _top(plain[windows["overlap"][plain] >= 0.45], hardness, 4 * settings.negatives)
    return boxed, np.union1d(hard, on_objects)
