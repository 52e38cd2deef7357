import time

import cv2
import pytest

from chiedge import ChiedgeError
from chiedge.camera.loop import watch
from tests.edge.camera.fakes import RED, SquareDetector, scene


def test_a_video_loses_no_frame_to_a_rate_limit(clip):
    start = time.monotonic()
    frames = [result.frame for result in watch(SquareDetector(), clip, max_fps=200)]
    assert time.monotonic() - start >= 44 / 200
    assert [(frame.number, frame.dropped) for frame in frames] == [(n, 0) for n in range(45)]
    assert frames[-1].seconds == pytest.approx(4.4)


def test_a_video_that_is_cut_short_says_so(clip, caplog):
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    assert 0 < len(list(watch(SquareDetector(), clip))) < 45
    assert "of its 45 frames" in caplog.text


def test_a_folder_is_read_in_counting_order_and_a_bad_image_is_reported(tmp_path, caplog):
    for name in ("f10.png", "f2.JPG", "f1.png"):
        cv2.imwrite(str(tmp_path / name), scene())
    for name in ("f3.jpg", "._f1.png", "notes.txt"):
        (tmp_path / name).write_text("not a picture")
    records = [result.record() for result in watch(SquareDetector(), tmp_path)]
    assert [(record["file"], record["dropped"]) for record in records] == [
        ("f1.png", 0),
        ("f2.JPG", 0),
        ("f10.png", 1),
    ]
    assert "f3.jpg" in caplog.text


def test_frames_shrink_without_stretching_and_then_turn_clockwise(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), scene((0, 0, RED), size=(320, 120)))
    (result,) = watch(SquareDetector(), tmp_path, size=(160, 160), rotate=90)
    assert result.frame.pixels.shape == (160, 60, 3)
    assert result.detections.xyxy.tolist() == [[48, 0, 60, 12]]


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent.avi", "no such file"), ("text.avi", "not a video"), (".", "holds no picture")],
)
def test_a_source_without_pictures_is_refused(tmp_path, name, message):
    (tmp_path / "text.avi").write_text("not a video")
    with pytest.raises(ChiedgeError, match=message):
        list(watch(SquareDetector(), tmp_path / name))
