"""USB cameras and network streams, through OpenCV."""

import math
import os
import sys
import time

import cv2
import numpy as np

from chiedge.camera.frames import PixelOrder, Pixels
from chiedge.camera.sources.base import CAMERA_SIZE, Lost

# TCP, because a lost UDP packet smears the picture until the next key frame. The other two stop
# FFmpeg from studying the stream for seconds before it hands over the first frame.
STREAM_OPTIONS = "rtsp_transport;tcp|fpsprobesize;0|analyzeduration;500000"


def set_up_opencv(for_stream: bool) -> None:
    """Silence OpenCV and FFmpeg: they print whole URLs, and a line for each damaged packet."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    if for_stream:
        os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", STREAM_OPTIONS)
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # OpenCV 4.8 has it at the top level


class OpenCvCamera:
    order: PixelOrder = "BGR"

    def __init__(self, capture: cv2.VideoCapture, advice: str, timeout: float = math.inf) -> None:
        if not capture.isOpened():
            raise Lost(f"cannot be opened; {advice}")
        self._capture, self._timeout = capture, timeout

    def grab(self) -> None:
        # After each time-out, FFmpeg hands over one more old frame from its decoder as if new.
        deadline = time.monotonic() + self._timeout
        if not self._capture.grab() or time.monotonic() >= deadline:
            raise Lost("no frames arrive")

    def retrieve(self) -> Pixels:
        decoded, pixels = self._capture.retrieve()
        if not decoded or pixels is None:
            raise Lost("a frame cannot be decoded")
        return np.asarray(pixels, np.uint8)

    def close(self) -> None:
        self._capture.release()


def open_stream(url: str, timeout: float) -> OpenCvCamera:
    limit = round(timeout * 1000)
    limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, limit, cv2.CAP_PROP_READ_TIMEOUT_MSEC, limit]
    capture = cv2.VideoCapture(url, cv2.CAP_FFMPEG, limits)
    return OpenCvCamera(capture, "check the address, the path and the password", timeout)


def open_usb_camera(name: str, size: tuple[int, int] | None) -> OpenCvCamera:
    """`name` is an index or a device path. V4L2 gives up on a stalled camera after 10 s."""
    backend = cv2.CAP_V4L2 if sys.platform == "linux" else cv2.CAP_ANY
    capture = cv2.VideoCapture(int(name) if name.isdigit() else name, backend)
    width, height = size or CAMERA_SIZE
    if width * height > CAMERA_SIZE[0] * CAMERA_SIZE[1]:
        # USB 2 carries larger frames at full rate only if they are compressed.
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
    capture.set(cv2.CAP_PROP_FRAME_WIDTH, width)
    capture.set(cv2.CAP_PROP_FRAME_HEIGHT, height)
    return OpenCvCamera(
        capture,
        "check that it is plugged in and free, and that you are in the group 'video' "
        "(a Pi camera module is the source 'picamera')",
    )
