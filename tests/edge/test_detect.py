import json
import shutil

import numpy as np
import pytest

from chiedge_runtime.images import read_image
from chiedge_training.data import load_dataset
from tests.stored import EXPECTED, MODEL, PHOTO


def test_each_image_gets_a_line_of_json(cli):
    lines = cli("detect", MODEL, PHOTO, PHOTO, "--json").stdout.splitlines()
    for line in map(json.loads, lines):
        assert line["image"] == str(PHOTO)
        assert [each["class"] for each in line["detections"]] == [e["class"] for e in EXPECTED]
    assert len(lines) == 2


def test_pictures_replace_neither_the_photos_nor_each_other(cli, tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        shutil.copy(PHOTO, tmp_path / folder / "photo.jpg")
    cli("detect", MODEL, tmp_path / "a", tmp_path / "b/photo.jpg", "--save", tmp_path / "a")
    names = sorted(path.name for path in (tmp_path / "a").iterdir())
    assert names == ["photo.boxes-2.jpg", "photo.boxes.jpg", "photo.jpg"]
    assert (tmp_path / "a/photo.jpg").read_bytes() == PHOTO.read_bytes()
    assert np.abs(read_image(tmp_path / "a" / names[0]).astype(int) - read_image(PHOTO)).max() > 100


def test_saved_labels_are_a_set_that_train_reads(cli, tmp_path):
    cli("detect", MODEL, PHOTO, "--save-labels", tmp_path)
    [sample] = load_dataset(tmp_path).samples
    assert np.allclose(sample.boxes, [each["xyxy"] for each in EXPECTED], atol=1.5)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["detect", "absent.chiedge", PHOTO], "absent.chiedge: No such file"),
        (["detect", PHOTO, PHOTO], "not a chiedge model"),
        (["detect", MODEL, "absent.jpg"], "absent.jpg"),
        (["detect", MODEL, MODEL], "image"),
        (["detect", MODEL, PHOTO, "--memory-budget", "1KiB"], "the smallest that would do"),
        (["detect", MODEL, PHOTO, "--min-confidence", "80"], "from 0 to 1"),
        (["detect", MODEL, PHOTO, "--save", PHOTO], "signs.png"),
        (["eval", MODEL, "absent", "--split", "test"], "absent"),
        (["train", "absent", "-o", "run"], "absent"),
        (["profile", MODEL, "absent.mp4"], "absent.mp4"),
        (["info", PHOTO], "not a chiedge model"),
    ],
)
def test_bad_input_is_one_line_and_exit_code_2(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    result = cli(*arguments)
    assert result.exit_code == 2 and result.stdout == ""
    assert cause in result.stderr and result.stderr.count("\n") == 1
