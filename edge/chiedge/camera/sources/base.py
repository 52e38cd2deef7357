"""What every source offers the loop, and what every camera offers a live source."""

from typing import Protocol

from chiedge.camera.frames import Frame, PixelOrder, Pixels

CAMERA_SIZE = (640, 480)
"""What a camera is asked for when no size is set."""


class Source(Protocol):
    """Attributes:
    fps: the rate at which a recording of it plays.
    continuous: whether one frame follows from the last, which a folder's images do not.
    online: whether frames are arriving; None until that is known.
    finished: whether the last frame has been read.
    """

    fps: float
    continuous: bool
    online: bool | None
    finished: bool

    def read(self, patience: float) -> Frame | None:
        """The next frame, or None if none comes within `patience` seconds."""

    def close(self) -> None: ...


class Lost(Exception):
    """A camera is absent, stalled or unplugged, and may come back. The message has no secrets."""


class Camera(Protocol):
    """An open camera or stream. Opening it, `grab` and `retrieve` raise `Lost`."""

    order: PixelOrder

    def grab(self) -> None:
        """Wait for the next frame, doing as little work on it as possible."""

    def retrieve(self) -> Pixels:
        """The frame last grabbed, in a new array."""

    def close(self) -> None: ...
