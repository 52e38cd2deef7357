"""From a record as it was written to a sample that training can rely on."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from chiedge_training.data.dataset import Sample
from chiedge_training.data.headers import Header
from chiedge_training.data.names import fold
from chiedge_training.data.orientation import EDGE_TOLERANCE, fits, same_shape, turn_upright
from chiedge_training.data.problems import Problem
from chiedge_training.data.records import Box, Record, Size, Units

Report = Callable[[str, str], None]


def make_sample(
    image: Path,
    header: Header,
    record: Record,
    units: Units,
    upright: bool,
    class_ids: dict[str, int],
) -> tuple[Sample | None, list[Problem]]:
    """The sample, or None where it is unsafe to use, and what was done to it.

    Args:
        upright: the boxes were drawn on the upright image, not on the stored pixels.
        class_ids: by folded name.
    """
    problems = []

    def report(kind: str, detail: str) -> None:
        problems.append(record.problem(kind, detail))

    frame = header.upright if upright else header.stored
    scale = frame if units is Units.SHARES else _pixel_scale(record, frame, report)
    if scale is None:
        return None, problems
    rows = []
    for box in _each_once(record.boxes, report):
        if corners := _repair(box, units, scale, frame, report):
            labels = class_ids.values() if box.name is None else [class_ids[fold(box.name)]]
            rows += [(*corners, label, box.ignore, box.crowd) for label in labels]
    if record.boxes and not rows:
        report("no usable box remains, image left out", "")
        return None, problems
    table = np.array(rows, np.float64).reshape(-1, 7)
    boxes: NDArray[np.float64] = table[:, :4] if upright else turn_upright(table[:, :4], header)
    ignore, crowd = table[:, 5] > 0, table[:, 6] > 0
    labels_array = table[:, 4].astype(np.int32)
    sample = Sample(image, *header.upright, boxes.astype(np.float32), labels_array, ignore, crowd)
    return sample, problems


def _pixel_scale(record: Record, frame: Size, report: Report) -> Size | None:
    """From the record's pixels to the image's, which may have been resized since."""
    if record.size in (None, frame) or record.size is None or not record.boxes:
        return 1, 1
    sizes = "declared {:g}×{:g}, found {}×{}".format(*record.size, *frame)
    if same_shape(record.size, frame) and (fits(record, record.size) or not fits(record, frame)):
        report("image was resized after labelling, boxes scaled to match", sizes)
        return frame[0] / record.size[0], frame[1] / record.size[1]
    report("declared size does not fit the image, image left out", sizes)
    return None


def _each_once(boxes: list[Box], report: Report) -> list[Box]:
    unique = list(dict.fromkeys(boxes))
    if len(unique) < len(boxes):
        report("repeated box, kept once", "")
    return unique


def _repair(box: Box, units: Units, scale: Size, frame: Size, report: Report) -> list[float] | None:
    """The box in the frame's pixels, or None where nothing of it is left."""
    detail = "{} at {:g}, {:g}, {:g}, {:g}".format((box.name or "box").strip(), *box.corners)
    x0, y0, x1, y1 = box.corners
    first = 1 if units is Units.VOC_PIXELS else 0
    left, right = (min(x0, x1) - first) * scale[0], max(x0, x1) * scale[0]
    top, bottom = (min(y0, y1) - first) * scale[1], max(y0, y1) * scale[1]
    inside = [max(left, 0), max(top, 0), min(right, frame[0]), min(bottom, frame[1])]
    if x0 == x1 or y0 == y1 or min(right - left, bottom - top) < 1:
        report("empty box, dropped", detail)
        return None
    if min(inside[2] - inside[0], inside[3] - inside[1]) < 1:
        report("box outside the image, dropped", detail)
        return None
    if x0 > x1 or y0 > y1:
        report("reversed box, corners swapped", detail)
    if max(-left, -top, right - frame[0], bottom - frame[1]) > EDGE_TOLERANCE:
        report("box partly outside the image, clipped", detail)
    return inside
