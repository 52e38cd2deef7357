import pickle
from pathlib import Path

import pytest
from click.testing import CliRunner

from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.schema import Schema, fields_of
from chiedge_training import settings_table
from chiedge_training.settings import FAST, FIELDS, PRESETS, Settings

REFERENCE = Path(__file__).parents[2] / "docs/reference.md"
# What release 0.1.0 documented: each `--set` name, and its value in fast, accurate and paper.
RELEASED = {
    "tiles": (150, 150, 150),
    "grid": ("adapted", "adapted", "adapted"),
    "overlap": (True, True, True),
    "orientations": (16, 16, 16),
    "signed": (True, True, True),
    "normalisation": ("tile", "tile", "tile"),
    "cell": (5, 8, 8),
    "margin": (2, 1, 0),
    "words": (100, 100, 100),
    "pyramid_levels": (3, 3, 3),
    "sift_step": (4, 3, 3),
    "sift_scales": (2, 2, 2),
    "sift_smallest": (1, 1, 1),
    "sift_growth": (1, 1, 1),
    "colour_grid": (6, 6, 0),
    "texture_tile": (3, 3, 0),
    "gamma": (1, 1, 1),
    "bof_weight": (0.35, 0.9, 1),
    "colour_weight": (0.5, 0.3, 0.3),
    "texture_weight": (0.6, 0.6, 0.6),
    "views": (3, 3, 3),
    "sides": (False, True, False),
    "filter_tiles": (150, 150, 150),
    "filter_margin": (1, 1, 0),
    "least_cell": (2, 2, 2),
    "small_share": (0.05, 0.03, 0.03),
    "levels_per_octave": (4, 4, 4),
    "stride": (2, 1, 1),
    "filter_c": (0.003, 0.0015, 0.0015),
    "filter_positives": (800, 800, 800),
    "filter_negatives": (4000, 7000, 7000),
    "filter_rounds": (3, 5, 5),
    "realign_rounds": (2, 2, 0),
    "mining_images": (200, 200, 200),
    "candidates": (48, 50, 200),
    "fewer_candidates": (True, False, False),
    "candidate_overlap": (0.65, 0.65, 0.65),
    "scanned_images": (2500, 2500, 2500),
    "positives": (900, 900, 900),
    "negatives": (2800, 5000, 4000),
    "scorer_rounds": (1, 2, 0),
    "negative_overlap": (0.4, 0.4, 0.4),
    "refine_boxes": (True, True, False),
    "fade": (2, 0, 0),
    "context": (False, True, True),
    "channels": ("dense/*", "dense/*", "*"),
    "image_size": (80, 432, 432),
    "image_growth": (True, False, False),
    "image_words": (256, 2000, 4000),
    "dense_step": (2, 2, 2),
    "dense_scales": (3, 6, 10),
    "dense_factor": (1.44, 1.3, 1.2),
    "both_ways": (True, True, True),
    "classifier_images": (4000, 4000, 4000),
    "generations": (0, 0, 6),
    "classifier_ms": (0, 0, 0),
    "seed": (0, 0, 0),
    "mirror": (True, True, True),
}
# The values that differ today.
CHANGED = {
    "fast": {
        "pyramid_levels": 2,
        "gamma": 0.4,
        "filter_tiles": 100,
        "filter_margin": 2,
        "small_share": 0.02,
        "levels_per_octave": 3,
        "stride": 1,
        "filter_c": 0.02,
        "filter_positives": 1100,
        "filter_negatives": 5000,
        "mining_images": 100,
        "candidates": 32,
        "candidate_overlap": 0.62,
        "positives": 1400,
        "negatives": 3400,
        "negative_overlap": 0.5,
    },
    "accurate": {
        "sift_step": 4,
        "gamma": 0.55,
        "bof_weight": 1,
        "texture_weight": 1,
        "sides": False,
        "filter_tiles": 120,
        "filter_margin": 2,
        "small_share": 0.02,
        "levels_per_octave": 3,
        "filter_c": 0.02,
        "filter_positives": 1100,
        "filter_negatives": 5000,
        "filter_rounds": 3,
        "mining_images": 100,
        "candidates": 32,
        "candidate_overlap": 0.62,
        "positives": 2000,
        "scorer_rounds": 1,
        "negative_overlap": 0.5,
        "fade": 2.0,
        "channels": "fisher/*",
    },
    "paper": {
        "sift_step": 4,
        "texture_weight": 1,
        "margin": 1,
        "sides": True,
        "filter_margin": 1,
        "small_share": 0.1,
        "levels_per_octave": 3,
        "filter_c": 0.006,
        "filter_positives": 1100,
        "filter_negatives": 5000,
        "filter_rounds": 3,
        "realign_rounds": 2,
        "mining_images": 100,
        "candidate_overlap": 0.62,
        "positives": 1400,
        "negatives": 6000,
        "scorer_rounds": 1,
    },
}


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_setting_keeps_its_name_and_has_a_known_value_in_each_preset(name):
    for preset, value in zip(("fast", "accurate", "paper"), RELEASED[name], strict=True):
        assert PRESETS[preset].value_of(name) == CHANGED[preset].get(name, value)
        assert FAST.changed([f"{name}={value}"]).value_of(name) == value


def test_the_paper_preset_has_no_stage_that_the_paper_lacks():
    names = "share_classes filter_colour correct_light expert_examples refine_boxes"
    names += " textons foreground_samples standardise"
    assert not any(map(PRESETS["paper"].value_of, names.split()))
    assert PRESETS["paper"].rotation == "none"


def test_every_setting_has_a_name_of_its_own_and_a_description():
    assert len(FIELDS) == len(fields_of(Settings, inlined=Schema))
    assert all(setting.description for setting in FIELDS.values())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("colour=3", "there is no setting 'colour'; there are "),
        ("words=lots", "^words takes a whole number from 0 to 256, not 'lots'$"),
        ("views=99", "^views takes a whole number from 1 to 8, not '99'$"),
        ("fade=nan", "^fade takes a number from 0 to 10, not 'nan'$"),
        ("sides", "^sides takes true or false, not ''$"),
        ("grid=round", "^grid takes one of adapted, regular, not 'round'$"),
        ("sift_smallest=8", "^a SIFT cell may be 16 pixels at most$"),
        ("channels=sparse", "^no channel fits 'sparse'"),
    ],
)
def test_a_wrong_setting_is_named(change, message):
    with pytest.raises(ChiedgeError, match=message):
        FAST.changed([change])


def test_settings_that_depend_on_each_other_can_be_given_in_any_order():
    changes = ["sift_smallest=8", "sift_step=1"]
    assert FAST.changed(changes) == FAST.changed(changes[::-1]) != FAST


def test_a_channels_weight_reaches_that_channel_alone():
    settings = pickle.loads(pickle.dumps(FAST.changed(["colour_weight=2"])))
    weights = {c.name: settings.scorer.gamma_weight(c) for c in settings.descriptor.channels}
    assert weights == {
        "hog": 1,
        "bof": 0.35,
        "colour": 2,
        "texture": 0.6,
        "foreground": 0.3,
        "texton": 2,
    }


def test_a_run_records_mirror_and_fewer_candidates_at_the_top_level():
    recorded = FAST.changed(["mirror=false"]).to_json()
    assert (recorded["mirror"], recorded["fewer_candidates"]) == (False, True)


def test_the_reference_page_is_up_to_date():
    page = REFERENCE.read_text("utf-8")
    assert page == settings_table.with_current_tables(page), settings_table.START


def test_the_command_mends_an_outdated_page(tmp_path):
    current = settings_table.with_current_tables(REFERENCE.read_text("utf-8"))
    outdated = current.replace("| `tiles` |", "| `slates` |")
    (page := tmp_path / "reference.md").write_text(outdated, "utf-8")
    assert CliRunner().invoke(settings_table.main, [str(page)]).exit_code == 0
    assert page.read_text("utf-8") == current != outdated


def test_the_classifiers_area_grows_with_the_classes_only_in_the_fast_preset():
    assert [FAST.bags_for(n, alone=False).image_size for n in (1, 4, 99)] == [44, 145, 288]
    assert PRESETS["accurate"].bags_for(4, alone=True) == PRESETS["accurate"].classifier.bags
    assert not FAST.changed(["mirror=false"]).bags_for(1, alone=True).count_mirror_image
