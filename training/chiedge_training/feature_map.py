"""An explicit feature map for the exponential χ² kernel, fitted to one SVM.

    linear = approximate(svm, windows, terms=3, rank=64, landmarks=1024)
    linear.predict(descriptors)        # close to svm.predict(descriptors)

Write χ²(x, v) = x + v − 2k(x, v) for each value, with k(x, v) = 2xv / (x + v), and centre k on
typical windows. The kernel then factors as

    K(x, v) = exp(−n(x)) · exp(−n(v)) · exp(t(x, v)),

where n and t are sums over the descriptor's values, and t is small. With
A_i = weight_i·exp(−n(v_i)) and t_i = t(x, v_i), the SVM is

    exp(−n(x)) · (Σ A_i + Σ A_i t_i + Σ A_i (exp(t_i) − 1 − t_i)) + bias.

n(x) and Σ A_i t_i are each one function of one byte for each value, whatever the number of support
vectors. We fit those functions with polynomials of degree `terms`: that is the additive χ² map, at
full rank. Only the last sum, which is of second order, is taken through a projection of low `rank`,
and over the most important support vectors, the landmarks.
"""

from typing import Any, Self

import numpy as np
from scipy import linalg
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.pipeline import Pipeline

from chiedge_calibration.matching import Floats
from chiedge_runtime.kernels.tables import FULL, I8, U8
from chiedge_training.chi2_kernel import VALUES, Chi2Svm

LEVELS = FULL + 1
HARMONIC = 2 * np.outer(VALUES, VALUES) / np.add.outer(VALUES, VALUES).clip(1e-12)
LARGEST_EXPONENT = 12.0
ROWS_AT_ONCE = 1024


def _histograms(descriptors: U8, weights: Floats | None = None) -> Floats:
    """(length, 128): how much weight has each byte at each place."""
    columns = np.ascontiguousarray(descriptors.T)
    return np.array([np.bincount(column, weights, LEVELS) for column in columns], np.float64)


def _look_up(table: Floats, descriptors: U8) -> Floats:
    """table[d, descriptors[:, d]] for every place d."""
    places = np.arange(0, table.size, LEVELS, dtype=np.int32)
    result: Floats = table.astype(np.float32).ravel().take(descriptors + places)
    return result


def _polynomials(tables: Floats, density: Floats, terms: int) -> Floats:
    """(terms + 1, length, k): the least-squares polynomial in u / 127 for each of k tables."""
    powers = (np.arange(LEVELS) / FULL)[:, None] ** np.arange(terms + 1)
    density = density + 1e-3 / LEVELS  # bytes that were never seen must not send it astray
    moments = density @ (powers[:, :, None] * powers[:, None]).reshape(LEVELS, -1)
    targets = np.einsum("dl,lp,dlk->dpk", density, powers, tables, optimize=True)
    solved = np.linalg.solve(moments.reshape(-1, terms + 1, terms + 1), targets)
    return solved.transpose(1, 0, 2)


def quantise(matrix: Floats) -> tuple[I8, Floats]:
    """8-bit weights, and the step of each column."""
    steps = (np.abs(matrix).max(0, initial=0) / FULL).clip(1e-20).astype(np.float32)
    return np.rint(matrix / steps).astype(np.int8), steps


def _main_directions(windows: Floats, slopes: Floats, weights: Floats, rank: int) -> Floats:
    """(length, rank): the projection of centred `windows` that best keeps the weighted t_i."""
    weighted = slopes * np.sqrt(np.abs(weights), dtype=np.float32)[:, None]
    basis = np.random.default_rng(0).standard_normal((len(slopes), rank + 16), np.float32)
    for _ in range(3):
        basis = np.linalg.qr(weighted @ (windows.T @ (windows @ (weighted.T @ basis))))[0]
    directions = weighted.T @ basis
    order = np.linalg.svd(windows @ directions, full_matrices=False)[2]
    result: Floats = directions @ order[:rank].T
    return result


class Chi2Map(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Descriptors -> [scale, scale × first-order sum, scale × remainders..., four box shifts].

    Attributes:
        polynomial_: (terms, length, 2) coefficients of u, u², ... in −n(x) and the first-order sum.
        constant_: (2,) their constant terms.
        projection_, projection_step_, projection_bias_: 8-bit (length, rank + 4), to the low-rank
            space and the box shifts.
        landmarks_, landmark_step_: 8-bit (rank, landmarks), from there to the t_i.
        weights_: the linear layer that the expansion itself gives.
    """

    def __init__(self, svm: Chi2Svm, terms: int, rank: int, landmarks: int) -> None:
        self.svm, self.terms, self.rank, self.landmarks = svm, terms, rank, landmarks

    def fit(self, descriptors: U8, _: Any = None) -> Self:
        """Centre the kernel on `descriptors`, which should be like the windows to be scored."""
        svm, gamma = self.svm, self.svm.gamma[:, None]
        density = _histograms(descriptors) / len(descriptors)
        mean = density @ HARMONIC
        centre = np.sum(mean * density, 1, keepdims=True)
        norm = gamma * (VALUES - 2 * mean + centre)
        amplitude = svm.weights * np.exp(-_look_up(norm, svm.support).sum(1, dtype=np.float64))
        spread = _histograms(svm.support, amplitude)
        first_order = spread @ HARMONIC - np.sum(spread * mean, 1, keepdims=True)
        first_order = 2 * gamma * (first_order - amplitude.sum() * (mean - centre))
        fitted = _polynomials(np.stack([-norm, first_order], 2), density, self.terms)
        self.constant_ = fitted[0].sum(0).astype(np.float32)
        self.polynomial_ = (fitted[1:].T / float(FULL) ** np.arange(1, self.terms + 1)).T
        self.polynomial_ = self.polynomial_.astype(np.float32)

        # t_i as a linear function of the bytes: for each place, the regression of k on the byte.
        typical = density @ np.arange(LEVELS)
        apart = np.arange(LEVELS) - typical[:, None]
        variance = np.sum(density * apart**2, 1, keepdims=True)
        slopes = _look_up(2 * gamma * ((density * apart) @ HARMONIC) / (variance + 1), svm.support)
        centred = descriptors.astype(np.float32) - typical.astype(np.float32)
        directions = _main_directions(centred, slopes, amplitude, self.rank)
        self.projection_, self.projection_step_ = quantise(np.c_[directions, svm.box_weights])
        projection = self.projection_ * self.projection_step_
        self.projection_bias_ = np.r_[-typical @ projection[:, :-4], svm.box_bias].astype(
            np.float32
        )

        low = centred @ projection[:, :-4]
        vectors = (np.linalg.pinv(low, 1e-5) @ centred) @ slopes.T
        importance = np.abs(amplitude) * np.sum((np.linalg.qr(low, "r") @ vectors) ** 2, 0)
        kept = np.sort(np.argsort(-importance, kind="stable")[: self.landmarks])
        # Each direction gets the scale at which 8 bits serve it best.
        gain = np.abs(vectors[:, kept]).max(1, initial=0).clip(1e-20).astype(np.float32)
        self.projection_step_[:-4] *= gain
        self.projection_bias_[:-4] *= gain
        self.landmarks_, self.landmark_step_ = quantise(vectors[:, kept] / gain[:, None])
        self.weights_ = np.r_[amplitude.sum(), 1, amplitude[kept]]
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "svm": None}  # a fitted map has no more need of it

    def transform(self, descriptors: U8) -> Floats:
        values = descriptors.astype(np.float32)
        sums = self.constant_
        power: Any = 1
        for coefficients in self.polynomial_:
            power = power * values
            sums = sums + power @ coefficients
        low = values @ self.projection_.astype(np.float32) * self.projection_step_
        low += self.projection_bias_
        t = np.minimum(low[:, :-4] @ (self.landmarks_ * self.landmark_step_), LARGEST_EXPONENT)
        scale = np.exp(np.minimum(sums[:, :1], LARGEST_EXPONENT))
        return np.concatenate(
            [scale, scale * sums[:, 1:], scale * (np.expm1(t) - t), low[:, -4:]], 1
        )


class LinearSvm(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """The map's features -> (n, 5): the score, and the box shifts as they are."""

    def __init__(self, weights: Floats, bias: float) -> None:
        self.weights, self.bias = weights, bias

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, features: Floats, exact: Floats) -> Self:
        """Move the weights towards the exact scores, by ridge regression.

        The strength of the ridge is the one that does best on the last third of the windows.
        """
        known = np.c_[features[:, :-4], np.ones(len(features))]
        error = exact - known @ np.r_[self.weights, self.bias]
        spread = np.maximum(known.std(0), 1e-3 * np.abs(known).max(0)).clip(1e-9)
        spread[2:] = spread[2:-1].mean() if len(spread) > 3 else 1
        spread[[0, 1, -1]] /= 30  # these three are all but free
        known, cut = known / spread, 2 * len(known) // 3
        early, late = known[:cut].T @ known[:cut], known[cut:].T @ known[cut:]

        def solve(gram: Floats, rows: slice, ridge: float) -> Floats:
            matrix = gram + ridge * np.eye(len(gram))
            result: Floats = linalg.cho_solve(
                linalg.cho_factor(matrix), known[rows].T @ error[rows]
            )
            return result

        ridge = min(
            (10.0**power for power in range(1, 6)),
            key=lambda r: float(np.var(known[cut:] @ solve(early, slice(cut), r) - error[cut:])),
        )
        change = solve(early + late, slice(None), ridge) / spread
        self.weights, self.bias = self.weights + change[:-1], float(self.bias + change[-1])
        return self

    def predict(self, features: Floats) -> Floats:
        scores = features[:, :-4] @ self.weights.astype(np.float32) + self.bias
        result: Floats = np.c_[scores, features[:, -4:]]
        return result


def approximate(
    svm: Chi2Svm, windows: U8, terms: int, rank: int, landmarks: int, exact: Floats | None = None
) -> Any:
    """The map and its linear layer, which is refitted if the windows' `exact` scores are given."""
    feature_map = Chi2Map(svm, terms, rank, landmarks).fit(windows)
    linear = LinearSvm(feature_map.weights_, svm.bias)
    if exact is not None:
        blocks = (windows[at : at + ROWS_AT_ONCE] for at in range(0, len(windows), ROWS_AT_ONCE))
        linear.fit(np.concatenate([feature_map.transform(block) for block in blocks]), exact)
    return Pipeline([("map", feature_map), ("svm", linear)])
