"""Reading, writing and drawing on images.

OpenCV is imported on first use, so that a `Detector` never loads it.
"""

import colorsys
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.files import replacing

IMAGE_SUFFIXES = {
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
    ".pgm",
    ".ppm",
}
MAX_PIXELS = 2**27
TOO_MANY_PIXELS = f"the image is over the limit of {MAX_PIXELS // 10**6} megapixels"
# No accepted format needs more than four 16-bit channels for a pixel.
MAX_FILE_BYTES = 8 * MAX_PIXELS

# OpenCV compares each header with this before it allocates. It reads the variable as it loads.
os.environ["OPENCV_IO_MAX_IMAGE_PIXELS"] = str(MAX_PIXELS)


def images_in(folder: Path) -> list[Path]:
    """The folder's image files in the order of their names, without hidden ones."""
    files = (file for file in folder.iterdir() if not file.name.startswith("."))
    return sorted(file for file in files if file.suffix.lower() in IMAGE_SUFFIXES)


def read_image(path: Path, *, obey_exif: bool = True) -> NDArray[np.uint8]:
    """The file's pixels as (height, width, 3) BGR, turned upright as its EXIF tag asks."""
    import cv2

    flags = cv2.IMREAD_COLOR | (0 if obey_exif else cv2.IMREAD_IGNORE_ORIENTATION)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ChiedgeError(f"{path}: the file is over the limit of {MAX_FILE_BYTES >> 20} MiB")
        image = cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), flags)
    except OSError as error:
        raise ChiedgeError(f"{path}: {error.strerror}") from error
    except cv2.error as error:
        if "CV_IO_MAX_IMAGE" in str(error):
            raise ChiedgeError(f"{path}: {TOO_MANY_PIXELS}") from error
        image = None
    if image is None:
        raise ChiedgeError(f"{path}: not an image that can be read")
    if image.shape[0] * image.shape[1] > MAX_PIXELS:  # OpenCV was loaded before this module
        raise ChiedgeError(f"{path}: {TOO_MANY_PIXELS}")
    return np.asarray(image, np.uint8)


def video_frames(path: Path, every: int = 1) -> Iterator[NDArray[np.uint8]]:
    """Every so many frames of a video file, as BGR."""
    import cv2

    # Absolute, so that FFmpeg cannot take the start of a name like 12:30.mp4 for a protocol.
    video, count = cv2.VideoCapture(str(path.resolve(strict=True)), cv2.CAP_FFMPEG), 0
    while video.grab():
        if count % every == 0:
            yield np.asarray(video.retrieve()[1], np.uint8)
        count += 1
    if not count:
        raise ChiedgeError(f"{path}: not a video that can be read")


def write_image(path: Path, bgr: NDArray[np.uint8]) -> None:
    """Save in the format that the name's extension asks for. An earlier file survives a failure."""
    import cv2

    try:
        encoded, data = cv2.imencode(path.suffix, bgr)
    except cv2.error:
        encoded = False
    if not encoded:
        raise ChiedgeError(f"{path}: cannot write this kind of image; use .jpg or .png")
    with replacing(path) as file:
        file.write(data.tobytes())


def draw_boxes(
    bgr: NDArray[np.uint8],
    xyxy: NDArray[Any],
    captions: Sequence[str],
    class_ids: Sequence[int] | NDArray[Any],
) -> NDArray[np.uint8]:
    """A BGR copy of a BGR or grey image, with each box and its caption in its class's colour.

    The first box is drawn on top. An empty caption is left off.
    """
    import cv2

    canvas = np.ascontiguousarray(np.dstack([bgr] * 3)) if bgr.ndim == 2 else bgr[..., :3].copy()
    weight = max(1, round(max(canvas.shape[:2]) / 640))
    font, font_scale = cv2.FONT_HERSHEY_SIMPLEX, 0.4 * weight
    corners = np.rint(xyxy).astype(int).tolist()
    for box, caption, class_id in reversed(list(zip(corners, captions, class_ids, strict=True))):
        left, top, right, bottom = box
        colour = _class_colour(int(class_id))
        cv2.rectangle(canvas, (left, top), (right - 1, bottom - 1), colour, weight + 1)
        if caption:
            (width, height), below = cv2.getTextSize(caption, font, font_scale, weight)
            x, y = max(0, min(left, canvas.shape[1] - width)), max(height, top - below)
            cv2.rectangle(canvas, (x, y - height), (x + width, y + below), colour, cv2.FILLED)
            cv2.putText(canvas, caption, (x, y), font, font_scale, (0, 0, 0), weight, cv2.LINE_AA)
    return canvas


def _class_colour(class_id: int) -> tuple[float, ...]:
    """A light BGR colour. Steps of the golden ratio keep any number of hues apart."""
    return colorsys.hsv_to_rgb((0.33 + 0.618 * class_id) % 1, 0.7, 255)[::-1]
