import json
import os
import shutil
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest

from chiedge import Detector
from chiedge_calibration.matching import match
from chiedge_runtime.io.images import read_image
from chiedge_training.data import load_dataset
from chiedge_training.demo import write_demo_set
from chiedge_training.run.folder import Run
from chiedge_training.settings import PRESETS
from tests.runtime.twins import scene as clutter
from tests.stored import RUN

TINY = ["--classes", "warning", "--set", "positives=60", "--set", "negatives=150"]
TINY += ["--set", "filter_negatives=300", "--set", "filter_rounds=1", "--set", "words=20"]
TINY += ["--set", "refiner_examples=400"]
ON_WARNINGS = ["--split", "train", "--classes", "warning", "--json"]


def contents(folder):
    with np.load(folder / "run.npz") as stored:
        return {name: stored[name].tobytes() for name in stored}


@pytest.fixture(scope="module")
def ten(tmp_path_factory):
    write_demo_set(folder := tmp_path_factory.mktemp("ten") / "set", images=10)
    return folder


@pytest.fixture(scope="module")
def reference(ten, cli):
    result = cli("train", ten, "-o", ten.parent / "run", *TINY, "--jobs", 1)
    assert result.exit_code == 0, result.output
    return ten.parent / "run", result


def test_the_exact_kernel_finds_the_demo_signs(demo_run, demo_set, cli):
    result = json.loads(cli("eval", demo_run, demo_set, "--split", "test", "--json").stdout)
    assert set(result["ap"]) == {"no-entry", "warning"} and result["map"] > 0.9


def test_confidences_on_new_images_are_about_right(demo_run, demo_set):
    detector, total_confidence, right = Detector(Run.read(demo_run).model), 0, 0
    for sample in load_dataset(demo_set, ["test"]).samples:
        detections = detector.detect(sample.read(), 0)
        total_confidence += detections.confidence.sum()
        right += np.sum(match(detections, sample.truth) >= 0)
    assert total_confidence == pytest.approx(right, rel=0.2)


def test_ten_images_train_and_export_and_are_told_how_uncertain_that_is(reference, cli, tmp_path):
    run, result = reference
    assert "Too few photos to judge" in result.stdout and "scans for objects from" in result.stderr
    exported = cli("export", run, "-o", tmp_path / "model")
    assert exported.exit_code == 0
    assert "\n".join(exported.stdout.splitlines()[-2:]) in result.stdout


def test_the_seed_decides_the_model_and_the_number_of_jobs_does_not(ten, reference, cli, tmp_path):
    cli("train", ten, "-o", tmp_path / "same", *TINY, "--jobs", 2)
    assert contents(tmp_path / "same") == contents(reference[0])
    cli("train", ten, "-o", tmp_path / "other", *TINY, "--jobs", 1, "--seed", 1)
    assert (
        contents(tmp_path / "other")["svms/0/weights"] != contents(reference[0])["svms/0/weights"]
    )


def test_a_dask_cluster_gives_the_same_model(demo_set, cli, tmp_path):
    distributed = pytest.importorskip("distributed")
    cli("train", demo_set, "-o", tmp_path / "local", *TINY, "--jobs", 1)
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        address = cluster.scheduler_address
        result = cli("train", demo_set, "-o", tmp_path / "dask", *TINY, "--scheduler", address)
        with distributed.Client(cluster) as client:
            done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert result.exit_code == 0 and min(done.values()) > 0
    assert contents(tmp_path / "dask") == contents(tmp_path / "local")


def killed_after_the_filters(data, folder, *options):
    command = [sys.executable, "-m", "chiedge", "train", data, "-o", folder, *TINY, "--jobs", "1"]
    with subprocess.Popen([*command, *options], stderr=subprocess.DEVNULL) as process:
        while not list(folder.glob("*/*/filters.npz")):
            assert process.poll() is None
            time.sleep(0.005)
        os.kill(process.pid, signal.SIGKILL)


def test_a_killed_run_keeps_the_earlier_one_and_resumes_unless_something_changed(
    ten, reference, cli, tmp_path
):
    data, folder = shutil.copytree(ten, tmp_path / "set"), shutil.copytree(RUN, tmp_path / "run")
    killed_after_the_filters(data, folder)
    assert contents(folder) == contents(RUN)
    assert "has not finished" in cli("export", folder, "-o", tmp_path / "model").stderr
    for name in ("settings", "pixels"):
        shutil.copytree(folder, tmp_path / name)

    assert (
        "resuming: filters is done" in cli("train", data, "-o", folder, *TINY, "--jobs", 1).stderr
    )
    assert contents(folder) == contents(reference[0])
    assert [path.name for path in folder.iterdir()] == ["run.npz"]

    changed = cli("train", data, "-o", tmp_path / "settings", *TINY, "--jobs", 1, "--no-mirror")
    image = next((data / "train/images").iterdir())
    cv2.imwrite(str(image), 255 - read_image(image))
    repainted = cli("train", data, "-o", tmp_path / "pixels", *TINY, "--jobs", 1)
    assert changed.exit_code == repainted.exit_code == 0
    assert "resuming" not in changed.stderr + repainted.stderr


def test_a_run_folder_inside_the_set_and_its_negatives_resumes(ten, cli, tmp_path):
    data = shutil.copytree(ten, tmp_path / "set")
    (empty := data / "train/empty").mkdir()
    for index in range(3):
        cv2.imwrite(str(empty / f"scene{index}.png"), clutter(160, 120, index))
    for image in data.glob("*/images/*"):  # large, so that the run folder gets working copies
        cv2.imwrite(str(image), cv2.resize(read_image(image), None, fx=8, fy=8))
    killed_after_the_filters(data, empty / "run", "--negatives", empty)
    assert list(empty.glob("run/*/*/*.bmp")) and list(empty.glob("run/*/*/*.jpg"))
    result = cli("train", data, "-o", empty / "run", *TINY, "--jobs", 1, "--negatives", empty)
    assert result.exit_code == 0 and "resuming: filters is done" in result.stderr
    assert "chiedge-stages" not in result.stderr


def test_labelled_images_are_refused_as_negatives(ten, cli, tmp_path):
    result = cli("train", ten, "-o", tmp_path, *TINY, "--negatives", ten / "train/images")
    assert result.exit_code == 2 and "cannot be a negative" in result.stderr


@pytest.mark.parametrize("preset", ["accurate", "paper"])
def test_the_other_presets_export_and_find_the_signs(ten, cli, tmp_path, preset):
    smaller = "image_words=300", "candidates=24", "dense_scales=3", "generations=1"
    smaller += ("negative_pool=1000",) * (preset == "paper")
    options = "--preset", preset, "--jobs", 1, *(f"--set={change}" for change in smaller)
    cli("train", ten, "-o", tmp_path / "run", *TINY, *options)
    assert Run.read(tmp_path / "run").about["settings"]["rotation"] == PRESETS[preset].rotation
    assert cli("export", tmp_path / "run", "-o", tmp_path / "model", "--jobs", 1).exit_code == 0
    for name in ("run", "model"):
        assert json.loads(cli("eval", tmp_path / name, ten, *ON_WARNINGS).stdout)["map"] > 0.85


def test_a_folder_that_is_not_a_run_is_left_alone(ten, cli, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    result = cli("train", ten, "-o", tmp_path, *TINY)
    assert result.exit_code == 2 and "not a run" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_large_photos_give_a_model_in_their_own_pixels(ten, cli, tmp_path):
    data = shutil.copytree(ten, tmp_path / "set")
    for image in data.glob("*/images/*"):
        cv2.imwrite(str(image), cv2.resize(read_image(image), None, fx=8, fy=8))
    result = cli("train", data, "-o", tmp_path / "run", *TINY, "--jobs", 1)
    assert "reducing large photos" in result.stderr
    assert 200 < Run.read(tmp_path / "run").model.manifest.groups[0].min_size < 600
    for photos in (data, ten):  # the second are what a small camera would see
        scores = cli("eval", tmp_path / "run", photos, *ON_WARNINGS).stdout
        assert json.loads(scores)["map"] > 0.85


@pytest.mark.parametrize("kind", ["folder", "video"])
def test_footage_of_the_empty_scene_trains_away_its_false_alarm(
    ten, reference, cli, tmp_path, kind
):
    scene = np.full((240, 320, 3), 120, np.uint8)
    corners = np.array([[160, 80], [205, 158], [115, 158]])
    cv2.fillPoly(scene, [corners], (235, 235, 235))
    cv2.polylines(scene, [corners], True, (40, 40, 170), 7)
    cv2.circle(scene, (160, 130), 11, (30, 30, 30), 3)
    frames = [np.roll(scene, (shift, 2 * shift), (0, 1)) for shift in range(-12, 12)]
    if kind == "video":
        footage = tmp_path / "empty.avi"
        writer = cv2.VideoWriter(str(footage), cv2.VideoWriter.fourcc(*"MJPG"), 10, (320, 240))
        for frame in frames:
            writer.write(frame)
        writer.release()
    else:
        (footage := tmp_path / "empty").mkdir()
        for index, frame in enumerate(frames):
            cv2.imwrite(str(footage / f"{index}.png"), frame)
    cli("train", ten, "-o", tmp_path / "run", *TINY, "--jobs", 1, "--negatives", footage)
    before, after = (Detector(Run.read(run).model) for run in (reference[0], tmp_path / "run"))
    assert len(before.detect(scene)) == 1 and len(after.detect(scene)) == 0
    scores = cli("eval", tmp_path / "run", ten, *ON_WARNINGS).stdout
    assert json.loads(scores)["map"] > 0.85
