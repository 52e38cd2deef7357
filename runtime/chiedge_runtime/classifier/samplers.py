"""The samplers that need OpenCV: two kinds of interest point, and contours."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from chiedge_runtime.classifier.interest_points import blobs, corners, sift_at
from chiedge_runtime.classifier.segments import adjacent_segments
from chiedge_runtime.kernels import tables
from chiedge_runtime.kernels.tables import FULL, LOCAL_LENGTH


def sample(
    sampler: str, frame: tables.U8, width: int, height: int, ways: Iterable[int]
) -> Iterator[tuple[tables.U8, tables.F32, int, int]]:
    """The batches of the grey frame at this size: as it is for way 0, and mirrored for way 1."""
    how = cv2.INTER_AREA if width * height < frame.size else cv2.INTER_LINEAR
    grey = np.asarray(cv2.resize(frame, (width, height), interpolation=how), np.uint8)
    if sampler == "contour":
        both, centres, sides = adjacent_segments(grey)
    else:
        both, centres, sides = sift_at(grey, (corners if sampler == "harris" else blobs)(grey))
    zoom = np.array([frame.shape[1] / width, frame.shape[0] / height] * 2)
    places = np.c_[centres - sides[:, None] / 2, sides, sides] * zoom
    for way in ways:
        descriptors = np.zeros((len(sides), LOCAL_LENGTH), np.uint8)
        descriptors[:, : both[way].shape[1]] = np.rint(both[way]).clip(0, FULL)
        yield descriptors.ravel(), places.astype(np.float32).ravel(), len(sides), way
