"""Platt scaling: from scores to the probability of being right."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from chiedge_runtime.boxes import Floats


class Prior(NamedTuple):
    """A Gaussian prior on a weight, which keeps the fit sensible where there are few examples."""

    mean: float
    deviation: float
    minimum: float = -np.inf


# By the names of the fields of `ClassGroup`.
WEIGHT_PRIORS = {
    "slope": Prior(mean=4, deviation=2, minimum=0.5),
    "filter_weight": Prior(mean=1.7, deviation=0.6, minimum=0),
    "refiner_weight": Prior(mean=0.5, deviation=0.3, minimum=0),
    "size_weight": Prior(mean=2, deviation=3, minimum=0),
}
BIAS_PRIOR, VIEW_OFFSET_PRIOR = Prior(mean=0, deviation=10), Prior(mean=0, deviation=0.3)
MIN_FALSE_SHARE, TYPICAL_NEGATIVE = 0.15, (-0.7, 0, 0, 0)  # the latter as WEIGHT_PRIORS is ordered
CLASS_SLOPE_PRIOR = Prior(mean=10, deviation=5, minimum=0.1)


def fit_logistic(features: Floats, right: NDArray[np.bool_], priors: Sequence[Prior]) -> Floats:
    """A weight for each column of `features`, each with its prior, and then the bias.

    As in Platt's method, the targets stop short of 0 and 1, by less the more examples there are.
    """
    hits, misses = right.sum(), (~right).sum()
    target = np.where(right, (hits + 1) / (hits + 2), 1 / (misses + 2))
    features = np.c_[features, np.ones(len(features))]
    mean, deviation, minimum = np.array([*priors, BIAS_PRIOR]).T

    def loss(weights: Floats) -> tuple[float, Floats]:
        log_odds, z_scores = features @ weights, (weights - mean) / deviation
        value = np.sum(np.logaddexp(0, log_odds) - target * log_odds) + z_scores @ z_scores / 2
        return value, features.T @ (special.expit(log_odds) - target) + z_scores / deviation

    best: Floats = optimize.minimize(loss, mean, jac=True, bounds=optimize.Bounds(minimum)).x
    return best


def fit_class_slopes(scores: Sequence[Floats], right: NDArray[np.integer]) -> list[float]:
    """The weight of each (n, classes) table of scores in a softmax over the classes."""
    stacked, prior = (
        np.stack(scores, 2),
        CLASS_SLOPE_PRIOR._replace(mean=CLASS_SLOPE_PRIOR.mean / len(scores)),
    )

    def loss(slopes: Floats) -> tuple[float, Floats]:
        logits, z_scores = (
            special.log_softmax(stacked @ slopes, 1),
            (slopes - prior.mean) / prior.deviation,
        )
        error = np.exp(logits) - np.eye(stacked.shape[1])[right]
        value = z_scores @ z_scores / 2 - logits[np.arange(len(right)), right].sum()
        return value, np.einsum("nc,ncs->s", error, stacked) + z_scores / prior.deviation

    start = np.full(len(scores), prior.mean)
    best = optimize.minimize(loss, start, jac=True, bounds=optimize.Bounds(prior.minimum)).x
    return [round(float(slope), 4) for slope in best]


def fit_probability(
    features: Floats,
    view: NDArray[np.integer],
    views: int,
    right: NDArray[np.bool_],
    *,
    filter_counts: bool = True,
) -> tuple[Floats, Floats]:
    """A detection's weight for each column of `features`, and each view's offset.

    Where photos hold little but objects, the odds would favour any box at all, and an empty scene
    would raise false alarms. So some are added, with the scores of the SVM's own negatives.
    """
    added = max(int(MIN_FALSE_SHARE * right.sum() - (~right).sum()), 0)
    features = np.r_[features, np.tile(TYPICAL_NEGATIVE, (added, 1))]
    view, right = np.r_[view, np.arange(added) % views], np.r_[right, np.zeros(added, bool)]
    priors = [*WEIGHT_PRIORS.values(), *[VIEW_OFFSET_PRIOR] * views]
    if not filter_counts:
        column = list(WEIGHT_PRIORS).index("filter_weight")
        features[:, column], priors[column] = 0, priors[column]._replace(mean=0)
    best = fit_logistic(np.c_[features, np.eye(views)[view]], right, priors)
    return best[: len(WEIGHT_PRIORS)], best[len(WEIGHT_PRIORS) : -1] + best[-1]
