"""No camera is at hand, so these run against models of picamera2 0.3.38 and of V4L2 capture."""

import sys
import time
from contextlib import closing
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from chiedge import ChiedgeError
from chiedge.camera.loop import watch
from chiedge.camera.sources.base import Lost
from chiedge.camera.sources.opencv import OpenCvCamera
from chiedge.camera.sources.picamera import PiCamera
from tests.edge.camera.fakes import RED, SquareDetector, scene


def first_result(source, **options):
    with closing(watch(SquareDetector(), source, **options)) as results:
        return next(results)


@pytest.fixture
def picamera2(monkeypatch):
    class Picamera2:
        granted, stalled, busy, is_open = None, False, False, False

        def __init__(self, camera_num=0):
            if camera_num > 1:
                raise RuntimeError(f"No camera number {camera_num} found")
            self.jobs, self.started, Picamera2.is_open = 0, False, True

        def create_video_configuration(self, main):
            assert type(main["size"]) is tuple
            return {"main": {"format": "XBGR8888"} | main}

        def configure(self, config):
            self.main = config["main"] | ({"format": self.granted} if self.granted else {})

        def camera_configuration(self):
            return {"main": self.main}

        def start(self):
            if self.busy:
                raise RuntimeError("Failed to start camera")
            self.started = True

        def capture_array(self, name, wait):
            assert self.started and wait is False
            self.jobs += 1

        def wait(self, job, timeout):
            if self.stalled:
                raise TimeoutError
            time.sleep(0.01)
            self.jobs -= 1
            bgr = scene((8, 8, RED), size=self.main["size"])
            rgbx = np.dstack([bgr[..., ::-1], bgr[..., 0]])
            return {"RGB888": bgr, "XBGR8888": rgbx}[self.main["format"]]

        def cancel_all_and_flush(self):
            self.jobs = 0

        def close(self):
            assert not self.jobs, "the real one would wait for ever"
            Picamera2.is_open = False

    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=Picamera2))
    return Picamera2


@pytest.mark.parametrize("granted", [None, "XBGR8888"])
def test_a_pi_camera_keeps_red_red_and_is_released(picamera2, granted):
    picamera2.granted = granted
    result = first_result("picamera:1", size="320x200")
    assert result.frame.pixels.shape == (200, 320, 3)
    assert tuple(result.frame.pixels[10, 10]) == RED
    assert not picamera2.is_open


def test_a_stalled_pi_camera_can_be_closed(picamera2):
    picamera2.stalled = True
    with closing(PiCamera(0, None, 1)) as camera, pytest.raises(Lost):
        camera.grab()


@pytest.mark.parametrize("index", [0, 5])
def test_a_busy_or_absent_pi_camera_is_left_closed_for_another_try(picamera2, index):
    picamera2.busy = True
    with pytest.raises(Lost):
        PiCamera(index, None, 1)
    assert not picamera2.is_open


def test_an_old_frame_that_comes_only_after_the_time_out_counts_as_a_stall():
    capture = SimpleNamespace(isOpened=lambda: True, grab=lambda: time.sleep(0.02) or True)
    with pytest.raises(Lost):
        OpenCvCamera(capture, "", timeout=0.01).grab()


def test_a_missing_picamera2_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "picamera2", None)
    with pytest.raises(ChiedgeError, match="apt install python3-picamera2"):
        first_result("picamera")


@pytest.mark.parametrize(("source", "device"), [(2, 2), ("/dev/v4l/by-id/x", "/dev/v4l/by-id/x")])
def test_a_usb_camera_is_waited_for_and_asked_for_the_size(monkeypatch, source, device):
    attempts = []

    class Capture(dict):
        def __init__(self, name, backend):
            attempts.append(name)

        def isOpened(self):
            return len(attempts) > 1

        def grab(self):
            time.sleep(0.01)
            return True

        def retrieve(self):
            return True, scene(
                size=(self[cv2.CAP_PROP_FRAME_WIDTH], self[cv2.CAP_PROP_FRAME_HEIGHT])
            )

        set, release = dict.__setitem__, dict.clear

    monkeypatch.setattr(cv2, "VideoCapture", Capture)
    assert first_result(source, size="320x200").frame.pixels.shape == (200, 320, 3)
    assert attempts == [device, device]
