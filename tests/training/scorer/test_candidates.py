"""Which false alarms the thresholds are calibrated on."""

import numpy as np
import pytest

from chiedge_training.augmentation import plan_augmentation
from chiedge_training.scorer import candidates
from chiedge_training.settings import FAST
from tests.runtime import twins
from tests.training.samples import cluttered_samples

IMAGES = 3
SETTINGS = FAST.changed(["positives=16", "negatives=100"])


def false_alarms():
    """For each image, whether each of its false alarms is calibrated on, best first."""
    manifest, weights = twins.random_model(frame_size=180)
    manifest = manifest.with_group_fields(candidates=[60, 60])
    copies = plan_augmentation(cluttered_samples(IMAGES), 2, SETTINGS, folds=[0] * IMAGES)
    found, _ = candidates.find_examples(copies, manifest, weights, SETTINGS)[0]
    assert not found.has(candidates.CALIBRATION)[found.copy > 0].any()
    false = (found.copy == 0) & (found.rank >= 0) & (found.iou < SETTINGS.scorer.negative_overlap)
    return [found[false & (found.image == i)].has(candidates.CALIBRATION) for i in range(IMAGES)]


def test_calibration_sees_every_false_alarm_of_a_few_cluttered_images():
    """With only the best few of each, the thresholds would be far too low."""
    for calibrated in false_alarms():
        assert len(calibrated) > 4 * candidates.MIN_FALSE_ALARMS_PER_IMAGE and calibrated.all()


@pytest.mark.parametrize(("in_all", "each"), [(60, 20), (3, candidates.MIN_FALSE_ALARMS_PER_IMAGE)])
def test_images_share_the_limit_and_keep_their_best_false_alarms(monkeypatch, in_all, each):
    monkeypatch.setattr(candidates, "CALIBRATION_FALSE_ALARMS", in_all)
    for calibrated in false_alarms():
        assert np.flatnonzero(calibrated).tolist() == list(range(each + 1))  # and one per object


@pytest.mark.parametrize("thresholds", [True, False])
def test_without_thresholds_calibration_sees_no_hit_under_its_last_false_alarm(
    monkeypatch, thresholds
):
    """Or the filter's poor windows would all seem to be objects."""
    monkeypatch.setattr(candidates, "CALIBRATION_FALSE_ALARMS", 3)
    manifest, weights = twins.random_model(frame_size=180)
    manifest = manifest.with_group_fields(candidates=[60, 60])
    settings = SETTINGS.changed([f"fewer_candidates={thresholds}", "negative_overlap=0.05"])
    copies = plan_augmentation(cluttered_samples(IMAGES), 2, settings, folds=[0] * IMAGES)
    found, _ = candidates.find_examples(copies, manifest, weights, settings)[0]
    found = found[(found.copy == 0) & (found.rank >= 0)]
    seen = [found[found.image == image].has(candidates.CALIBRATION) for image in range(IMAGES)]
    assert all(each[:8].all() and not each.all() for each in seen)
    assert any(each[each.argmin() :].any() for each in seen) == thresholds


def test_copies_that_are_not_scanned_give_positives_only():
    samples = cluttered_samples(16)
    manifest, weights = twins.random_model(frame_size=180)
    settings = SETTINGS.changed(["positives=64", "scanned_images=16"])
    copies = plan_augmentation(samples, 2, settings, folds=[3] * len(samples))
    found, descriptors = candidates.find_examples(copies, manifest, weights, settings)[0]
    mirrored = found[found.is_mirrored]
    assert mirrored.has(candidates.POSITIVE).sum() > 16 and len(descriptors) == len(found)
    assert (mirrored.rank < 0).all() and not mirrored.has(candidates.NEGATIVE).any()


def test_a_negative_pool_draws_from_every_rank_and_prefers_the_best():
    samples = cluttered_samples(16)
    manifest, weights = twins.random_model(frame_size=180)
    manifest = manifest.with_group_fields(candidates=[60, 60])

    def ranks(*changes):
        settings = SETTINGS.changed(["scanned_images=16", "negatives=36", *changes])
        copies = plan_augmentation(samples, 2, settings, folds=[3] * len(samples))
        manifest_without_refiners = manifest.replace(refine_stages=0)
        found, _ = candidates.find_examples(copies, manifest_without_refiners, weights, settings)[0]
        return found.rank[found.has(candidates.NEGATIVE) & (found.rank >= 0)]

    best, drawn = ranks(), ranks("negative_pool=126")
    assert len(drawn) == pytest.approx(len(best), rel=0.2)
    assert np.mean(drawn >= 30) > np.mean(best >= 30) + 0.1 and np.median(drawn) < 25
