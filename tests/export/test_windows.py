"""A map is poor on windows unlike its sample, so that must hold poor windows as well as good."""

import numpy as np
import pytest

from chiedge_export import scorers
from chiedge_export.windows import find_windows
from chiedge_runtime.kernels.tables import SCORE_OUTPUT
from chiedge_training.run.folder import TrainedDetector
from tests.runtime import twins
from tests.training.samples import cluttered_samples

CANDIDATES = 60  # in each image
MANIFEST, WEIGHTS = twins.random_model(frame_size=180)
SAMPLES = cluttered_samples(12)


def with_candidates(*counts):
    return MANIFEST.with_group_fields(candidates=counts)


def test_a_crowded_group_is_thinned_evenly_for_fitting_but_not_for_checking():
    """The second group's few candidates call for more images than the first needs."""
    arguments = with_candidates(CANDIDATES, 3), WEIGHTS, SAMPLES, 36
    fitting, checking = (
        find_windows(*arguments, fresh=fresh, mirror=False).groups[0].scored
        for fresh in (True, False)
    )
    assert len(fitting) <= 72 and set(fitting.image) == set(range(12))
    for image in range(12):
        ranks = fitting.rank[fitting.image == image]
        assert ranks.min() == 0 and ranks.max() > 0.7 * CANDIDATES
        assert sorted(checking.rank[checking.image == image]) == list(range(CANDIDATES))


def test_each_group_gets_five_images_though_one_would_give_enough_candidates():
    manifest = with_candidates(CANDIDATES, CANDIDATES)
    assert len(find_windows(manifest, WEIGHTS, SAMPLES, 30, fresh=True, mirror=False).images) == 10


def test_a_map_is_fitted_on_a_fair_sample_of_the_windows(monkeypatch):
    class SampledError(Exception):
        pass

    def stop(scorings):
        raise SampledError(scorings[0].fitting)

    manifest = with_candidates(CANDIDATES, CANDIDATES)
    windows = find_windows(manifest, WEIGHTS, SAMPLES, 4 * CANDIDATES, fresh=True, mirror=False)
    found, detector = windows.groups[0], TrainedDetector(manifest, WEIGHTS, [None] * 2, {})
    monkeypatch.setattr(scorers, "FITTING_WINDOWS", 80)
    monkeypatch.setattr(scorers, "_start", stop)
    with pytest.raises(SampledError) as stopped:
        scorers._export_group(detector, 0, found, windows, scorers.MAP_SIZES)
    score_of = dict(zip(map(bytes, found.descriptors), found.scored.filter_score, strict=True))
    scores = [score_of[bytes(descriptor)] for descriptor in stopped.value.args[0]]
    assert len(scores) == 80 < len(found.scored) / 2
    assert 0.35 < np.mean(scores < np.median(found.scored.filter_score)) < 0.65


def test_a_group_whose_early_refiner_drops_everything_still_gets_windows():
    manifest, weights = twins.random_model(frame_size=180, refine_stages=2)
    weights["refiner_0_0_bias"][SCORE_OUTPUT] = -50
    windows = find_windows(manifest, weights, SAMPLES, 12, fresh=False, mirror=False)
    assert len(windows.groups[0].descriptors) >= 2 * len(SAMPLES)
    assert weights["refiner_0_0_bias"][SCORE_OUTPUT] == -50
