"""The exact kernel, K(x, v) = exp(−Σ γ χ²(x, v)) over the channels (equations 1 and 2).

Descriptors are stored as u = 127·√x. With s = x + v,

    χ²(x, v) = Σ (x − v)² / s = Σ s − 4 Σ xv / s,    and    xv / s = 1 / (1/x + 1/v).

So with the reciprocals at hand, a term is one addition and one division. Four terms are brought
over a common denominator, which leaves one division in four.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from chiedge_calibration.matching import Floats
from chiedge_runtime.arena import aligned_empty
from chiedge_runtime.kernels.jit import compile_entry, kernel
from chiedge_runtime.kernels.simd import load, total, zeros
from chiedge_runtime.kernels.tables import F32, FULL, U8
from chiedge_runtime.weights import Arrays

VALUES = (np.arange(FULL + 1) / FULL) ** 2  # the histogram value that each byte stands for
NONE = 1e8  # stands for 1/0: a product of four stays finite, and the error is 1e-8 a term
STRIDE = 64  # values that one step of the loop takes
TILE = 24  # rows of each side that stay in the cache together
ROWS_AT_ONCE = 1024


@kernel
def _terms(left: F32, i: int, right: F32, j: int) -> Any:
    a, b = load(left, i, 16) + load(right, j, 16), load(left, i + 16, 16) + load(right, j + 16, 16)
    c = load(left, i + 32, 16) + load(right, j + 32, 16)
    d = load(left, i + 48, 16) + load(right, j + 48, 16)
    ab, cd = a * b, c * d
    return ((a + b) * cd + (c + d) * ab) / (ab * cd)


def harmonic_sums(left: F32, right: F32, length: int, out: F32) -> int:
    """out[i, j] = Σ 1 / (left[i] + right[j]), for an even number of rows of `length` each side."""
    rows, columns = len(left) // length, len(right) // length
    for first_row in range(0, rows, TILE):
        for j in range(0, columns, 2):
            for i in range(first_row, min(first_row + TILE, rows), 2):
                a = b = c = d = zeros(np.float32, 16)
                for at in range(0, length, STRIDE):
                    x, v = i * length + at, j * length + at
                    a, b = a + _terms(left, x, right, v), b + _terms(left, x, right, v + length)
                    c = c + _terms(left, x + length, right, v)
                    d = d + _terms(left, x + length, right, v + length)
                out[i * columns + j], out[i * columns + j + 1] = total(a), total(b)
                out[(i + 1) * columns + j], out[(i + 1) * columns + j + 1] = total(c), total(d)
    return 0


@functools.cache
def _harmonic_sums() -> Callable[..., int]:
    return compile_entry(harmonic_sums)


class Prepared:
    """Descriptors as the loop wants them: the reciprocals of γx, padded and aligned, and Σ γx."""

    def __init__(self, descriptors: U8, gamma: Floats) -> None:
        self.count, length = descriptors.shape
        shape = self.count + self.count % 2, -(-length // STRIDE) * STRIDE
        self.reciprocals = aligned_empty(shape[0] * shape[1], np.float32).reshape(shape)
        self.reciprocals[:, length:] = self.reciprocals[self.count :] = NONE
        # Scaled so that the values are near 1, whatever γ is.
        self.unit = float(gamma.max())
        values = VALUES.astype(np.float32)[descriptors]
        values *= (gamma / self.unit).astype(np.float32)
        self.sums = values.sum(1, dtype=np.float64)
        values += np.float32(1 / NONE)
        np.reciprocal(values, out=self.reciprocals[: self.count, :length])

    def distances(self, other: "Prepared", first: int = 0, other_first: int = 0) -> F32:
        """Σ γ χ² between up to ROWS_AT_ONCE of our rows from `first` and the other's rows."""
        left, right = (
            self.reciprocals[first : first + ROWS_AT_ONCE],
            other.reciprocals[other_first:],
        )
        out = np.empty((len(left), len(right)), np.float32)
        _harmonic_sums()(left.ravel(), right.ravel(), left.shape[1], out.ravel())
        ours, theirs = self.sums[first : first + ROWS_AT_ONCE], other.sums[other_first:]
        sums = ours[:, None] + theirs - 4 * out[: len(ours), : len(theirs)]
        result: F32 = (sums.clip(0) * self.unit).astype(np.float32)
        return result


def distance_matrix(descriptors: U8, gamma: Floats) -> F32:
    """Σ γ χ² between all pairs. `gamma` has one entry for each value of a descriptor."""
    prepared = Prepared(descriptors, gamma)
    matrix = np.empty((len(descriptors), len(descriptors)), np.float32)
    for first in range(0, len(descriptors), ROWS_AT_ONCE):
        block = prepared.distances(prepared, first, first)
        matrix[first:, first : first + len(block)] = block.T
        matrix[first : first + len(block), first:] = block
    return matrix


def kernel_matrix(descriptors: U8, gamma: Floats) -> NDArray[np.float64]:
    return np.exp(-distance_matrix(descriptors, gamma)).astype(np.float64)


def kernel_sums(descriptors: U8, others: Prepared, gamma: Floats, weights: Floats) -> Floats:
    """K(descriptors, others) @ weights, a block of rows at a time."""
    blocks = (
        descriptors[at : at + ROWS_AT_ONCE] for at in range(0, len(descriptors), ROWS_AT_ONCE)
    )
    sums = (np.exp(-Prepared(block, gamma).distances(others)) @ weights for block in blocks)
    return np.concatenate([weights[:0], *sums])


def by_channel(descriptors: U8, lengths: Any) -> list[U8]:
    return np.split(descriptors, np.cumsum(lengths)[:-1], axis=1)


def gamma_of(distances: Floats) -> float:
    """Equation 2: a channel's γ is one over its mean distance."""
    return 1 / max(float(distances.mean()), 1e-3)


def choose_gamma(descriptors: U8, channels: Sequence[int]) -> Floats:
    """Each value's γ, from its channel's distances among 512 examples."""
    sample = descriptors[:: -(-len(descriptors) // 512)]
    gammas = []
    for part in by_channel(sample, channels):
        prepared = Prepared(part, np.ones(part.shape[1]))
        gammas.append(gamma_of(prepared.distances(prepared)))
    return np.repeat(gammas, channels)


class Expansion(NamedTuple):
    """SVMs for some classes that share their support vectors, as the feature map takes them.

    Attributes:
        weights, bias: (support, classes) and (classes,).
        gamma: (length, classes).
        linear, linear_bias: further outputs, descriptor @ linear + linear_bias.
    """

    support: U8
    weights: Floats
    bias: Floats
    gamma: Floats
    linear: Floats
    linear_bias: Floats


@dataclass(frozen=True, eq=False)
class Chi2Svm:
    """Σ weights[i] K(x, support[i]) + bias, and a linear correction of the box.

    Attributes:
        gamma: (length,) the γ of each value's channel.
        box_weights, box_bias: the edges move by descriptor @ box_weights + box_bias.
    """

    support: U8
    weights: Floats
    bias: float
    gamma: Floats
    box_weights: Floats
    box_bias: Floats

    def to_arrays(self) -> Arrays:
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(**{**arrays, "bias": float(arrays["bias"])})  # type: ignore[arg-type]

    @property
    def expansion(self) -> Expansion:
        one = self.weights[:, None], np.array([self.bias]), self.gamma[:, None]
        return Expansion(self.support, *one, self.box_weights, self.box_bias)

    @functools.cached_property
    def _prepared(self) -> Prepared:
        return Prepared(self.support, self.gamma)

    def predict(self, descriptors: U8) -> Floats:
        """(n, 5): the score, then the shifts of the four edges."""
        scores = kernel_sums(descriptors, self._prepared, self.gamma, self.weights) + self.bias
        result: Floats = np.c_[scores, descriptors @ self.box_weights + self.box_bias]
        return result
