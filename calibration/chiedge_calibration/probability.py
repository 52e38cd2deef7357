"""Platt scaling: from scores to the probability of being right."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from chiedge_calibration.matching import Floats

# Each cue's weight: its typical value, how far it strays from that, and the least that makes sense.
# Where a few detections say little, these keep the fit sane.
CUES = {"slope": (4, 2, 0.5), "filter_weight": (0, 0.5, 0), "size_weight": (2, 3, 0)}
BIAS_SPREAD, VIEW_SPREAD = 10, 0.3


def fit_logistic(
    features: Floats, right: NDArray[np.bool_], beliefs: Sequence[tuple[float, float, float]]
) -> Floats:
    """A weight for each column of `features`, given a belief about it as in CUES, then the bias.

    As in Platt's method, the targets stop short of 0 and 1, by less the more examples there are.
    """
    hits, misses = right.sum(), (~right).sum()
    target = np.where(right, (hits + 1) / (hits + 2), 1 / (misses + 2))
    features = np.c_[features, np.ones(len(features))]
    prior, spread, least = np.array([*beliefs, (0, BIAS_SPREAD, -np.inf)]).T

    def loss(weights: Floats) -> tuple[float, Floats]:
        log_odds, stray = features @ weights, (weights - prior) / spread
        value = np.sum(np.logaddexp(0, log_odds) - target * log_odds) + stray @ stray / 2
        return value, features.T @ (special.expit(log_odds) - target) + stray / spread

    best: Floats = optimize.minimize(loss, prior, jac=True, bounds=optimize.Bounds(least)).x
    return best


def fit_probability(
    cues: Floats, view: NDArray[np.integer], views: int, right: NDArray[np.bool_]
) -> tuple[Floats, Floats]:
    """A detection's weight for each column of `cues`, and each view's offset."""
    beliefs = [*CUES.values(), *[(0, VIEW_SPREAD, -np.inf)] * views]
    best = fit_logistic(np.c_[cues, np.eye(views)[view]], right, beliefs)
    return best[: len(CUES)], best[len(CUES) : -1] + best[-1]
