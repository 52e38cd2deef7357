"""The additive χ² map: the parts of the kernel's expansion that are sums over single bytes.

`feature_map.py` has the expansion and its names. The descriptor is taken a few places at a time,
since the image classifier's can be 224,000 bytes long.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from chiedge_calibration.matching import Floats
from chiedge_runtime.kernels.tables import FULL, U8
from chiedge_training.chi2_kernel import VALUES, Expansion

LEVELS = FULL + 1
HARMONIC = 2 * np.outer(VALUES, VALUES) / np.add.outer(VALUES, VALUES).clip(1e-12)
PLACES_AT_ONCE = 256


class AdditiveMap(NamedTuple):
    """Attributes:
    amplitude: (support, classes) the A_i.
    polynomials: (terms + 1, length, 2 × classes) in u / 127: each class's −n(x), then Σ A_i t_i.
    typical: (length,) the mean window.
    slopes: (support, length) t_i as a linear function of the bytes, for γ = 1.
    """

    amplitude: Floats
    polynomials: Floats
    typical: Floats
    slopes: Floats


def _entries(descriptors: U8) -> Any:
    """Where each byte is in a flat (length, 128) table."""
    return descriptors + np.arange(0, descriptors.shape[1] * LEVELS, LEVELS)


class _Centred(NamedTuple):
    """The kernel k on some `places` of the descriptor, centred on typical windows.

    Attributes:
        density: (places, 128) how often each byte is at each place.
        mean: (places, 128) each byte's mean k with those.
        centre: (places, 1) the mean of that.
    """

    places: slice
    density: Floats
    mean: Floats
    centre: Floats

    @property
    def norm(self) -> Floats:
        """(places, 128): each byte's part of n(x), for γ = 1."""
        result: Floats = VALUES - 2 * self.mean + self.centre
        return result

    def polynomials(self, terms: int) -> Floats:
        """(places, terms + 1, 128): from a function of the byte to its least-squares polynomial."""
        powers = (np.arange(LEVELS) / FULL)[:, None] ** np.arange(terms + 1)
        density = self.density + 1e-3 / LEVELS  # bytes that were never seen must not send it astray
        weighted = density[:, None] * powers.T
        result: Floats = np.linalg.inv(weighted @ powers) @ weighted
        return result


def _centred(descriptors: U8) -> Iterator[_Centred]:
    for first in range(0, descriptors.shape[1], PLACES_AT_ONCE):
        block = descriptors[:, (places := slice(first, first + PLACES_AT_ONCE))]
        counts = np.bincount(_entries(block).ravel(), minlength=block.shape[1] * LEVELS)
        density = counts.reshape(-1, LEVELS) / len(block)
        mean = density @ HARMONIC
        yield _Centred(places, density, mean, np.sum(mean * density, 1, keepdims=True))


def fit_additive_map(svm: Expansion, windows: U8, terms: int) -> AdditiveMap:
    blocks, norms = list(_centred(windows)), np.zeros(svm.weights.shape)
    for block in blocks:
        norms += block.norm.take(_entries(svm.support[:, block.places])) @ svm.gamma[block.places]
    amplitude = svm.weights * np.exp(-norms)
    fitted, typical, slopes = [], [], np.empty(svm.support.shape, np.float32)
    for block in blocks:
        (places, density, mean, centre), fit = block, block.polynomials(terms)
        entries, gamma = _entries(svm.support[:, places]), svm.gamma[places]
        # For each power, its coefficient in the centred k(·, v), by the byte v.
        tables = (fit.reshape(-1, LEVELS) @ HARMONIC).reshape(fit.shape) - fit @ mean[..., None]
        tables[:, 0] -= mean - centre
        first_order = [
            2 * table.ravel().take(entries).T @ amplitude for table in tables.swapaxes(0, 1)
        ]
        norm = (fit @ block.norm[..., None]).swapaxes(0, 1)
        fitted.append(np.concatenate([-norm * gamma, first_order * gamma], 2))

        # For each place, the regression of the centred k on the byte.
        typical.append(density @ np.arange(LEVELS))
        apart = np.arange(LEVELS) - typical[-1][:, None]
        variance = np.sum(density * apart**2, 1, keepdims=True)
        slope = 2 * (density * apart) @ HARMONIC / (variance + 1)
        slopes[:, places] = (slope - np.sum(slope * density, 1, keepdims=True)).take(entries)
    return AdditiveMap(amplitude, np.concatenate(fitted, 1), np.concatenate(typical), slopes)
