import numpy as np
import pytest

from chiedge_training.kernel_map.chi2_kernel import choose_gamma
from chiedge_training.scorer.solvers import (
    hellinger_kernel_with,
    kernel_with,
    standardising_factors,
)


def test_the_hellinger_kernel_follows_the_exact_one():
    random = np.random.default_rng(0)
    centres = random.integers(0, 100, (6, 200))
    descriptors = (centres[np.arange(300) % 6] + random.integers(0, 28, (300, 200))).astype("u1")
    gamma = choose_gamma(descriptors, [150, 50])
    exact = kernel_with(descriptors, 100, gamma)
    np.testing.assert_allclose(hellinger_kernel_with(descriptors, 100, gamma), exact, atol=0.05)


def test_identical_descriptors_have_a_hellinger_kernel_of_one():
    kernel = hellinger_kernel_with(np.full((5, 64), 9, np.uint8), 3, np.ones(64))
    np.testing.assert_array_equal(kernel, np.ones((5, 3)))


@pytest.mark.parametrize("seed", range(3))
def test_standardising_favours_quiet_values_and_keeps_the_mean_distance(seed):
    spreads = np.repeat([0, 3, 15], 20)
    descriptors = np.random.default_rng(seed).normal(60, spreads, (400, 60)).clip(0).astype("u1")
    factors, variance = standardising_factors(descriptors), descriptors.var(0)
    assert factors[:20].min() > factors[20:40].max() > 1 > factors[40:].max()
    assert factors.max() < 30 * factors.min()
    assert factors @ variance == pytest.approx(variance.sum(), 1e-3)


def test_standardising_leaves_a_constant_channel_alone():
    assert standardising_factors(np.full((5, 8), 9, np.uint8)) == pytest.approx(np.ones(8))
