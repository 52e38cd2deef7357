"""The linear SVM behind a filter, solved in the primal, where time grows as the examples do.

An outline is as likely dark on light as light on dark, so the weights of opposite directions are
drawn together: they may still differ, but that costs more.
"""

import numpy as np
from scipy import optimize

from chiedge_calibration.matching import Floats
from chiedge_runtime.kernels.tables import BINS, FULL, U8

POLARITY_TIE = 0.8  # the prior correlation between the weights of opposite directions
# The root of that prior: the shares of a variable in its own weight, and in the opposite one.
OWN, OPPOSITE = (
    np.array([[1, 1], [1, -1]]) @ np.sqrt([1 + POLARITY_TIE, 1 - POLARITY_TIE]) / 2
).tolist()


def _tied(variables: Floats) -> Floats:
    bins = variables.reshape(-1, BINS).astype(np.float32)
    result: Floats = (OWN * bins + OPPOSITE * np.roll(bins, BINS // 2, 1)).ravel() / FULL
    return result


def fit_linear_svm(positives: U8, negatives: U8, c: float) -> tuple[Floats, float]:
    """The weights for tiles / 127, shaped like one example, and the bias.

    The hinge is rounded, so that L-BFGS can minimise it. A positive costs more than a negative by
    the root of the ratio of their numbers.
    """
    shape, counts = positives.shape[1:], (len(positives), len(negatives))
    if not all(counts):
        return np.zeros(shape), -1.0  # a fold of a tiny set can lack one side
    features = np.concatenate([positives, negatives], dtype=np.float32).reshape(sum(counts), -1)
    mean = features.mean(0)
    features -= mean
    sign = np.repeat([1.0, -1.0], counts)
    cost = c * np.repeat([max(counts[1] / counts[0], 1) ** 0.5, 1], counts)

    def loss(variables: Floats) -> tuple[float, Floats]:
        free, bias = variables[:-1], variables[-1]
        slack = (1 - sign * (features @ _tied(free) + bias)).clip(0)
        slope = slack.clip(max=1)
        pull = -cost * sign * slope
        value = free @ free / 2 + cost @ (slope * (slack - slope / 2))
        return value, np.r_[free + _tied(pull.astype(np.float32) @ features), pull.sum()]

    start, options = np.zeros(len(mean) + 1), {"maxiter": 60, "ftol": 1e-4}
    best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options).x
    weights = _tied(best[:-1])
    return (weights * FULL).reshape(shape), float(best[-1] - weights @ mean)
