"""A video file or a folder of images: every frame, in order, as fast as it is asked for."""

import logging
import re
import time
from abc import ABC, abstractmethod
from pathlib import Path

import cv2
import numpy as np

from chiedge.camera.frames import Frame, PixelOrder, Pixels, prepare
from chiedge.camera.settings import SourceSettings
from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.images import images_in, read_image

log = logging.getLogger(__name__)


class StoredSource(ABC):
    order: PixelOrder = "BGR"
    online: bool | None = True
    fps: float

    def __init__(self, path: Path, settings: SourceSettings) -> None:
        self.finished = False
        self._path, self._settings = path, settings
        self._number = self._dropped = 0
        self._due = time.monotonic()

    @abstractmethod
    def _next(self) -> tuple[Pixels, str | None] | None:
        """The next picture and its file's name, or None at the end."""

    def read(self, patience: float) -> Frame | None:
        wait = self._due - time.monotonic()
        if wait > 0:
            time.sleep(min(wait, patience))
            if wait > patience:
                return None
        if self._settings.max_fps:
            self._due = time.monotonic() + 1 / self._settings.max_fps
        picture = self._next()
        if picture is None:
            if self._number == self._dropped:
                raise ChiedgeError(f"{self._path}: holds no picture that can be read")
            self.finished = True
            return None
        wall_time, arrived = time.time(), time.monotonic()
        pixels = prepare(picture[0], self.order, self._settings.size, self._settings.rotate)
        number, self._number = self._number, self._number + 1
        seconds = number / self.fps
        return Frame(pixels, number, self._dropped, wall_time, arrived, seconds, picture[1])


class VideoFile(StoredSource):
    continuous = True

    def __init__(self, path: Path, settings: SourceSettings) -> None:
        super().__init__(path, settings)
        # Absolute, so that FFmpeg cannot take the start of a name like 12:30.mp4 for a protocol.
        self._capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise ChiedgeError(f"{path}: not a video that can be read")
        fps = self._capture.get(cv2.CAP_PROP_FPS)
        self.fps = fps if 0 < fps <= 1000 else 25.0

    def _next(self) -> tuple[Pixels, None] | None:
        decoded, pixels = self._capture.read()
        if decoded:
            return np.asarray(pixels, np.uint8), None
        promised = self._capture.get(cv2.CAP_PROP_FRAME_COUNT)  # an estimate in some formats
        if 0 < self._number < 0.9 * promised - 1:
            log.warning("%s: ends after %d of its %d frames", self._path, self._number, promised)
        return None

    def close(self) -> None:
        self._capture.release()


class ImageFolder(StoredSource):
    continuous = False
    fps = 1.0

    def __init__(self, path: Path, settings: SourceSettings) -> None:
        super().__init__(path, settings)
        self._images = iter(sorted(images_in(path), key=_counting_order))

    def _next(self) -> tuple[Pixels, str] | None:
        for file in self._images:
            try:
                return read_image(file), file.name
            except (ChiedgeError, OSError) as error:
                log.warning("skipped %s", error)
                self._number += 1
                self._dropped += 1
        return None

    def close(self) -> None:
        """Each image is closed as soon as it is read."""


def _counting_order(file: Path) -> tuple[str, str]:
    """Puts frame2 before frame10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), file.name), file.name
