"""Platt scaling: from the two stages' scores to the probability that a detection is right."""

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from chiedge_calibration.matching import Floats

# Where a few detections say little, these keep the fit sane: the typical slope of an SVM's score,
# and how far the slope, the filter's weight and a view's offset are expected to stray.
TYPICAL_SLOPE, SLOPE_SPREAD, FILTER_SPREAD, VIEW_SPREAD = 4.0, 2.0, 0.5, 0.3


def fit_probability(
    scores: Floats,
    filtered: Floats,
    view: NDArray[np.integer],
    views: int,
    right: NDArray[np.bool_],
) -> tuple[float, float, Floats]:
    """The slope, the filter's weight and each view's offset of a logistic model.

    As in Platt's method, the targets stop short of 0 and 1, by less the more examples there are.
    """
    hits, misses = right.sum(), (~right).sum()
    target = np.where(right, (hits + 1) / (hits + 2), 1 / (misses + 2))
    features = np.c_[scores, filtered, np.ones(len(scores)), np.eye(views)[view]]
    prior = np.r_[TYPICAL_SLOPE, np.zeros(2 + views)]
    precision = np.r_[SLOPE_SPREAD, FILTER_SPREAD, 10, [VIEW_SPREAD] * views] ** -2.0

    def loss(weights: Floats) -> tuple[float, Floats]:
        log_odds, stray = features @ weights, weights - prior
        value = np.sum(np.logaddexp(0, log_odds) - target * log_odds) + precision @ stray**2 / 2
        return value, features.T @ (special.expit(log_odds) - target) + precision * stray

    bounds = [(0.5, None), (0, None), *[(None, None)] * (1 + views)]
    best = optimize.minimize(loss, prior, jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(best[0]), float(best[1]), best[2] + best[3:]
