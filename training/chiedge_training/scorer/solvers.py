"""Fitting SVMs on one kernel matrix, with each pair of folds left out in turn and then finally."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from chiedge_runtime.boxes import Floats
from chiedge_runtime.channels.descriptor import DescriptorLayout
from chiedge_runtime.kernels.tables import F32, U8
from chiedge_training.folds import FIRST_FINAL_FOLD, FIRST_TRIAL_FOLD, FOLDS
from chiedge_training.kernel_map.chi2_kernel import Prepared, by_channel, choose_gamma
from chiedge_training.kernel_map.hellinger_kernel import HellingerKernel
from chiedge_training.kernel_map.svm import fit_svm
from chiedge_training.parallel import run_tasks
from chiedge_training.settings import ScorerSettings

C, CLASS_RIDGE = 30.0, 0.02
PARTS = FOLDS // FIRST_TRIAL_FOLD
ROWS_PER_TASK = 256
VARIANCE_FLOOR = 0.2  # of the channel's mean variance, so that a constant value's γ is bounded


def standardising_factors(descriptors: U8) -> Floats:
    """For one channel: a factor for each value's γ that evens out their shares of the distance.

    The mean Hellinger distance, which is twice the sum of the variances, stays as it was.
    """
    variance = descriptors.var(0, dtype=np.float32) + 1e-6
    factors = 1 / (variance + VARIANCE_FLOOR * variance.mean())
    result: Floats = factors * variance.sum() / (factors @ variance)
    return result


def gamma_for(descriptors: U8, layout: DescriptorLayout, settings: ScorerSettings) -> Floats:
    lengths = layout.lengths
    weights = np.repeat(
        [settings.gamma_weight(channel) for channel in lengths], list(lengths.values())
    )
    gamma: Floats = choose_gamma(descriptors, list(lengths.values())) * settings.gamma * weights
    if settings.standardise:
        channels = by_channel(descriptors, list(lengths.values()))
        gamma *= np.concatenate([standardising_factors(channel) for channel in channels])
    return gamma


def _kernel_rows(descriptors: U8, gamma: Floats, others: Prepared, first_other: int) -> F32:
    result: F32 = np.exp(-Prepared(descriptors, gamma).distances(others, 0, first_other))
    return result


def kernel_with(descriptors: U8, count: int, gamma: Floats) -> F32:
    """(n, count): the kernel of every descriptor with each of the first `count`."""
    others = Prepared(descriptors[:count], gamma)
    edges = [
        *range(0, count, ROWS_PER_TASK),
        *range(count, len(descriptors), ROWS_PER_TASK),
        len(descriptors),
    ]
    blocks = [(first, last) for first, last in itertools.pairwise(edges) if first < last]
    tasks = [
        (descriptors[first:last], gamma, others, first if first < count else 0)
        for first, last in blocks
    ]
    kernel = np.empty((len(descriptors), count), np.float32)
    for (first, last), rows in zip(
        blocks, run_tasks("measuring χ² distances", _kernel_rows, tasks), strict=True
    ):
        kernel[first:last, count - rows.shape[1] :] = rows
        if first < count:  # the square part is symmetric, so only half was computed
            kernel[first:count, first:last] = rows.T
    return kernel


def hellinger_kernel_with(descriptors: U8, count: int, gamma: Floats) -> F32:
    """An approximation of `kernel_with` that is good enough for ranking."""
    kernel = HellingerKernel(descriptors[:count], gamma)
    firsts = range(0, len(descriptors), ROWS_PER_TASK)
    tasks = [(descriptors[first : first + ROWS_PER_TASK],) for first in firsts]
    return np.concatenate(list(run_tasks("ranking negatives", kernel, tasks)))


def fit_objectness(kernel: F32, positive: Any, rows: Any) -> tuple[Floats, Floats]:
    """The (examples, 1) weights and the bias of the SVM that tells objects from background."""
    weights = np.zeros((len(rows), 1))
    chosen = np.flatnonzero(rows)
    block = kernel[chosen].take(chosen, 1)
    weights[chosen, 0], bias = fit_svm(block, positive[chosen], np.ones(len(chosen), bool), C)
    return weights, np.array([bias])


def fit_classes(kernel: F32, shown: Any, rows: Any) -> tuple[Floats, Floats]:
    """Least-squares SVMs of each class against the others, which share one factorisation.

    `shown` is (examples, classes).
    """
    weights, chosen = np.zeros(shown.shape), np.flatnonzero(rows)
    if len(chosen):
        block = kernel[chosen].take(chosen, 1)
        block[np.diag_indices(len(block))] += CLASS_RIDGE
        factor = linalg.cho_factor(block, overwrite_a=True, check_finite=False)
        weights[chosen] = linalg.cho_solve(
            factor, (shown[chosen] - 1 / shown.shape[1]).astype(np.float32)
        )
    return weights, np.zeros(shown.shape[1])


class Fitted(NamedTuple):
    """The final SVMs, and every row's score from SVMs that did not see its fold."""

    weights: Floats
    bias: Floats
    out_of_fold: Floats


def cross_fit(
    fit: Any, kernel: F32, targets: Any, usable: Sequence[Any], fold: Any
) -> list[Fitted]:
    """For each mask of `usable` examples, which are the kernel's first rows."""
    part, count = fold // FIRST_TRIAL_FOLD, kernel.shape[1]
    training = [
        *(part[:count] != left_out for left_out in range(PARTS)),
        fold[:count] >= FIRST_FINAL_FOLD,
    ]
    tasks = [(kernel, targets, mask & rows) for mask in usable for rows in training]
    fits, results = list(run_tasks("training χ² SVMs", fit, tasks)), []
    for first in range(0, len(fits), len(training)):
        *partial, (weights, bias) = fits[first : first + len(training)]
        scores = np.stack([kernel @ each[0].astype(np.float32) + each[1] for each in partial])
        results.append(Fitted(weights, bias, scores[part, np.arange(len(part))]))
    return results
