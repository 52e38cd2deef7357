"""Support vector machines on a ready kernel matrix. Both stages use this one solver."""

import numpy as np
from numpy.typing import NDArray
from sklearn.svm import SVC

from chiedge_calibration.matching import Floats


def fit_svm(
    kernel: Floats,
    positive: NDArray[np.bool_],
    rows: NDArray[np.bool_],
    c: float,
    balance: float = 0,
) -> tuple[NDArray[np.float64], float]:
    """Train on `rows`. Returns the signed weight of every example, and the bias.

    Positives cost more than negatives by the ratio of their numbers to the power `balance`.
    """
    weights = np.zeros(len(positive))
    if positive[rows].all() or not positive[rows].any():
        return weights, -1.0  # a fold of a tiny set can lack one side
    own = kernel if rows.all() else kernel[np.ix_(rows, rows)]
    ratio = max(np.sum(~positive[rows]) / np.sum(positive[rows]), 1) ** balance
    solver = SVC(C=c, kernel="precomputed", tol=0.05, class_weight={True: ratio})
    solver.fit(own, positive[rows])
    weights[np.flatnonzero(rows)[solver.support_]] = solver.dual_coef_[0]
    return weights, float(solver.intercept_[0])
