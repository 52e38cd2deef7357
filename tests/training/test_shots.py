import dataclasses
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from chiedge_training.data import Sample
from chiedge_training.settings import FAST
from chiedge_training.shots import FOLDS, Shot, assign_folds, plan_shots


def sample(label=0):
    no = np.zeros(1, bool)
    return Sample(
        Path("x"), 200, 160, np.array([[30, 40, 90, 120]], "f4"), np.array([label]), no, no
    )


@given(copy=st.integers(0, 500), mirrored=st.booleans())
def test_the_box_follows_the_object_through_any_shot(copy, mirrored):
    image = np.zeros((160, 200, 3), np.uint8)
    image[40:120, 30:90] = 255
    pixels, truth = Shot(sample(), 0, 0, copy, mirrored, True, 0).take(image)
    assert pixels.shape[:2] == (truth.height, truth.width)
    y, x = np.nonzero(np.atleast_3d(pixels)[..., 0] > 127)
    assert np.abs(truth.boxes[0] - [x.min(), y.min(), x.max() + 1, y.max() + 1]).max() < 4.5


def test_mirroring_can_be_turned_off_and_rare_classes_get_more_copies():
    samples = [sample(0)] * 700 + [sample(1)] * 8
    assert any(shot.mirrored for shot in plan_shots(samples, 2, FAST))
    shots = plan_shots(samples, 2, dataclasses.replace(FAST, mirror=False))
    assert not any(shot.mirrored for shot in shots)
    copies = np.bincount([shot.image for shot in shots])
    assert copies[-1] > copies[0] > 1


@given(seed=st.integers(0, 99))
def test_every_fold_gets_its_share_of_a_rare_class(seed):
    folds = assign_folds([sample(0)] * 72 + [sample(1)] * 8, 2, seed)
    assert sorted(folds[72:]) == list(range(FOLDS))
    assert np.bincount(folds).tolist() == [10] * FOLDS


def test_even_three_images_train_calibrate_and_validate():
    assert sorted(assign_folds([sample()] * 3, 1, 0)) == [0, 2, 3]
