"""Raspberry Pi camera modules, through picamera2."""

from contextlib import ExitStack

import numpy as np

from chiedge.camera.frames import PixelOrder, Pixels
from chiedge.camera.sources.base import CAMERA_SIZE, Lost
from chiedge_runtime.errors import ChiedgeError

# libcamera names a pixel as a little-endian word, so its bytes are in the opposite order.
ORDERS: dict[str, PixelOrder] = {
    "RGB888": "BGR",
    "BGR888": "RGB",
    "XRGB8888": "BGRX",
    "XBGR8888": "RGBX",
}


class PiCamera:
    """The camera's own image processor scales and converts, so the CPU only copies each frame."""

    def __init__(self, index: int, size: tuple[int, int] | None, timeout: float) -> None:
        try:
            from picamera2 import Picamera2
        except (ImportError, ValueError) as error:  # ValueError: built for another numpy
            raise ChiedgeError(
                f"picamera2 cannot be imported ({error}): run sudo apt install python3-picamera2, "
                "keep the system's numpy, and make the venv with --system-site-packages"
            ) from error
        self._timeout = timeout
        with ExitStack() as undo:
            try:
                self._camera = Picamera2(index)
                undo.callback(self._camera.close)
                main = {"format": "RGB888", "size": size or CAMERA_SIZE}
                self._camera.configure(self._camera.create_video_configuration(main=main))
                granted = self._camera.camera_configuration()["main"]["format"]
                if granted not in ORDERS:
                    raise ChiedgeError(
                        f"picamera:{index} gives {granted}; open a USB camera as /dev/videoN"
                    )
                self.order = ORDERS[granted]
                self._camera.start()
            except (RuntimeError, IndexError, OSError) as error:  # IndexError: older picamera2
                raise Lost(f"cannot be opened: {error}") from error
            undo.pop_all()

    def grab(self) -> None:
        """picamera2 copies the frame and removes the padding of its rows."""
        try:
            job = self._camera.capture_array("main", wait=False)
            self._pixels = self._camera.wait(job, timeout=self._timeout)
        except (TimeoutError, RuntimeError) as error:
            self._camera.cancel_all_and_flush()  # or `close` would queue behind the capture
            raise Lost("no frames arrive; check the ribbon cable") from error

    def retrieve(self) -> Pixels:
        return np.asarray(self._pixels, np.uint8)

    def close(self) -> None:
        self._camera.close()
