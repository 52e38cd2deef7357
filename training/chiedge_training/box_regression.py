"""A linear correction of a window's edges from its descriptor, kept only where it helps."""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from chiedge_calibration.matching import Floats
from chiedge_runtime.kernels.tables import FULL, U8

RIDGES = (0.1, 0.3, 1.0, 3.0)  # in units of the descriptors' variance

Correction = tuple[Floats, Floats]


def fit_box_regression(
    descriptors: U8, shifts: Floats, held_back: NDArray[np.bool_]
) -> list[Correction]:
    """The weights and bias without the `held_back` windows, and with them."""
    nothing = np.zeros((descriptors.shape[1], 4), np.float32), np.zeros(4, np.float32)
    if held_back.all() or not held_back.any():
        return [nothing, nothing]
    mean = descriptors.mean(0, dtype=np.float32)
    centred = (descriptors - mean) / FULL
    gram = centred @ centred.T
    unit = max(float(np.trace(gram)) / len(gram), 1e-6)

    def fit(rows: NDArray[np.bool_], ridge: float) -> Correction:
        matrix = gram[np.ix_(rows, rows)] + ridge * unit * np.eye(rows.sum(), dtype=np.float32)
        typical = shifts[rows].mean(0)
        dual = linalg.cho_solve(linalg.cho_factor(matrix), shifts[rows] - typical)
        weights = centred[rows].T @ dual / FULL
        return weights, typical - mean @ weights

    def error(weights: Floats, bias: Floats) -> float:
        return float(np.abs(shifts[held_back] - descriptors[held_back] @ weights - bias).mean())

    tried = {ridge: fit(~held_back, ridge) for ridge in RIDGES}
    best = min(RIDGES, key=lambda ridge: error(*tried[ridge]))
    if error(*tried[best]) >= error(*nothing):
        return [nothing, nothing]
    return [tried[best], fit(np.ones_like(held_back), best)]
