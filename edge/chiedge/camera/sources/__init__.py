"""Choosing the source that a name such as `0`, `picamera` or `rtsp://...` stands for."""

import re
from functools import partial
from pathlib import Path

from chiedge.camera.redact import redact
from chiedge.camera.settings import SourceSettings
from chiedge.camera.sources.base import Source
from chiedge.camera.sources.files import ImageFolder, VideoFile
from chiedge.camera.sources.live import LiveSource
from chiedge.camera.sources.opencv import open_stream, open_usb_camera, set_up_opencv
from chiedge.camera.sources.picamera import PiCamera
from chiedge_runtime.errors import ChiedgeError

USB = re.compile(r"[0-9]{1,3}|/dev/(video[0-9]+|v4l/.+)")
PI = re.compile(r"picamera(?::([0-9]))?")
URL = re.compile(r"([A-Za-z][\w+.-]*)://.*", re.DOTALL)
SCHEMES = ("rtsp", "rtsps", "http", "https")


def is_live(name: str) -> bool:
    """Whether `name` is a camera or a URL, and so not a path to a file or folder."""
    return any(pattern.fullmatch(name.strip()) for pattern in (USB, PI, URL))


def open_source(settings: SourceSettings) -> Source:
    """A file must exist. A camera or stream need not yet: it is tried until it answers."""
    name, size, timeout = settings.source, settings.size, settings.timeout
    url = URL.fullmatch(name)
    set_up_opencv(for_stream=url is not None)
    if url:
        if url[1] not in SCHEMES:
            raise ChiedgeError(f"{redact(name)}: a stream's URL starts with {', '.join(SCHEMES)}")
        return LiveSource(partial(open_stream, name, timeout), redact(name), settings)
    if pi := PI.fullmatch(name):
        return LiveSource(partial(PiCamera, int(pi[1] or 0), size, timeout), name, settings)
    path = Path(name).expanduser()
    if USB.fullmatch(name) or (name.startswith("/dev/") and path.is_char_device()):
        return LiveSource(partial(open_usb_camera, name, size), f"camera {name}", settings)
    if path.is_dir():
        return ImageFolder(path, settings)
    if path.is_file():
        return VideoFile(path, settings)
    raise ChiedgeError(
        f"{redact(name)}: no such file or folder; other sources are a camera's number, "
        "/dev/videoN, picamera, and rtsp:// or http:// URLs"
    )
