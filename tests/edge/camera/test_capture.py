from pathlib import Path

import cv2
import numpy as np

from tests.edge.camera.fakes import RED, scene, write_video


def capture(chiedge, source, folder, *options):
    outcome = chiedge("capture", "--source", source, "-o", folder, *options)
    assert outcome.exit_code == 0, outcome.output
    return [Path(line) for line in outcome.stdout.splitlines()]


def numbers(paths):
    return [int(path.stem.rpartition("-")[2]) for path in paths]


def test_noise_exposure_and_scenes_seen_before_are_not_saved(chiedge, tmp_path):
    empty, left, right = scene(), scene((10, 40, RED)), scene((100, 40, RED))
    noisy = cv2.add(empty, np.random.default_rng(0).integers(0, 20, empty.shape, np.uint8))
    video = write_video(tmp_path / "a.avi", [empty, noisy, empty + 50, left, empty, left, right])
    assert numbers(capture(chiedge, video, tmp_path / "out", "--interval", 0)) == [0, 3, 6]


def test_frames_are_spaced_counted_and_turned(chiedge, clip, tmp_path):
    saved = capture(chiedge, clip, tmp_path, "--interval", 0.55, "--count", 2, "--rotate", 90)
    assert numbers(saved) == [0, 6]
    assert cv2.imread(str(saved[0])).shape == (160, 120, 3)


def test_a_second_capture_replaces_nothing(chiedge, clip, tmp_path, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1e9)
    saved = [capture(chiedge, clip, tmp_path, "--count", 1)[0] for _ in range(2)]
    assert sorted(tmp_path.glob("*.jpg")) == saved
