"""Reading image files. OpenCV is imported on first use, so that a `Detector` never loads it."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from chiedge_runtime.errors import ChiedgeError


def read_image(path: Path) -> NDArray[np.uint8]:
    """The file's pixels as (height, width, 3) BGR, upright."""
    import cv2

    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    if image is None:
        raise ChiedgeError(f"{path}: not an image that can be read")
    return np.asarray(image, np.uint8)
