"""A linear correction of a window's edges from its descriptor, kept only where it helps."""

import numpy as np
from scipy import linalg

from chiedge_calibration.matching import Floats
from chiedge_runtime.kernels.tables import FULL, U8
from chiedge_training.shots import FOLDS

RIDGES = (0.1, 0.3, 1.0, 3.0)  # in units of the descriptors' variance
LEAST_GAIN = 0.03

Correction = tuple[Floats, Floats]


def fit_box_regression(descriptors: U8, shifts: Floats, folds: np.ndarray) -> list[Correction]:
    """The weights and bias without each fold in turn, and last those from all the windows."""
    nothing = np.zeros((descriptors.shape[1], 4), np.float32), np.zeros(4, np.float32)
    if len(np.unique(folds)) < 2:
        return [nothing] * (FOLDS + 1)
    mean = descriptors.mean(0, dtype=np.float32)
    centred = (descriptors - mean) / FULL
    gram = centred @ centred.T
    unit = max(float(np.trace(gram)) / len(gram), 1e-6)

    def without(fold: int, ridge: float) -> Correction:
        rows = folds != fold
        matrix = gram[np.ix_(rows, rows)] + ridge * unit * np.eye(rows.sum(), dtype=np.float32)
        typical = shifts[rows].mean(0)
        dual = linalg.cho_solve(linalg.cho_factor(matrix), shifts[rows] - typical)
        weights = centred[rows].T @ dual / FULL
        return weights, typical - mean @ weights

    def error(fits: list[Correction]) -> float:
        rest = (
            shifts[folds == fold] - descriptors[folds == fold] @ weights - bias
            for fold, (weights, bias) in enumerate(fits)
        )
        return float(np.abs(np.concatenate(list(rest))).mean())

    tried = {ridge: [without(fold, ridge) for fold in range(FOLDS)] for ridge in RIDGES}
    best = min(RIDGES, key=lambda ridge: error(tried[ridge]))
    if error(tried[best]) > (1 - LEAST_GAIN) * np.abs(shifts).mean():
        return [nothing] * (FOLDS + 1)
    return [*tried[best], without(-1, best)]
