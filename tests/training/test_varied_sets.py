"""A set whose classes vary in shape trains with settings of its own."""

import numpy as np
import pytest

from chiedge_training import appearance
from chiedge_training.run.folder import Run
from chiedge_training.settings import ACCURATE, FAST
from tests.training import drawn

NAMES = "left", "bar", "pill"


def scenes(count, seed):
    random = np.random.default_rng(seed)
    return [drawn.pair(NAMES, random) for _ in range(count)]


def test_a_setting_that_was_changed_is_kept():
    settings = FAST.changed(["filter_c=1", "cell=4"]).for_varied_set()
    assert (settings.filter.c, settings.value_of("cell")) == (1, 4)
    assert settings.filter.size_prior > 0


def test_a_setting_that_was_given_its_default_is_kept():
    assert FAST.for_varied_set(["stride=1"]).scan.stride == 1


def test_only_a_model_that_is_trained_for_speed_scans_more_coarsely():
    assert [preset.for_varied_set().scan.stride for preset in (FAST, ACCURATE)] == [2, 1]


def test_it_is_learnt_with_those_settings_and_a_retraining_keeps_them(tmp_path, monkeypatch):
    data = drawn.write_set(tmp_path / "set", scenes(40, seed=0))
    with monkeypatch.context() as patch:
        patch.setattr(appearance, "MIN_EXPLAINED_SHARE", 2)  # as if no mean described its class
        run = drawn.train_small(data, tmp_path / "run")
    first = Run.read(run)
    assert first.about["settings"]["scanned_examples"]
    assert all(group.size_prior and group.filter_weight for group in first.model.manifest.groups)
    assert min(drawn.precision_and_recall(drawn.exported(run), scenes(20, seed=1))) > 0.85

    again = Run.read(drawn.train_small(data, run))
    assert again.about["settings"] == first.about["settings"]


@pytest.mark.parametrize(
    ("varying", "rigid", "varied"), [(3, 0, True), (3, 3, True), (2, 0, False), (3, 4, False)]
)
def test_a_set_is_varied_if_several_classes_and_half_of_all_are(varying, rigid, varied):
    random = np.random.default_rng(0)
    noise = [4] * varying + [1] * rigid
    shapes = [random.normal(random.normal(size=300), each, (100, 300)) for each in noise]
    assert appearance.is_varied_set(shapes) == varied
