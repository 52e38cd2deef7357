"""Windows of the training shots, and how each lies against the labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from chiedge_calibration.matching import Floats, overlaps, paired_overlaps
from chiedge_runtime.scales import Scales
from chiedge_training.data import Sample

WINDOW = np.dtype(
    [
        ("image", np.int32),
        ("copy", np.int32),
        ("fold", np.int32),
        ("box", np.float32, 4),  # xyxy in the shot; it may reach outside
        ("view", np.int32),
        ("filter", np.float32),  # the first stage's score
        ("rank", np.int32),  # among the shot's candidates of the class; -1 if it is not one
        ("object", np.int32),  # the wanted box that it overlaps most
        ("overlap", np.float32),  # with that box
        ("touch", np.float32),  # the most overlap with any box of the class, ignored ones too
        ("shift", np.float32, 4),  # what would move it onto that box, as shares of its sides
    ]
)
Windows = NDArray[Any]


def wanted_boxes(truth: Sample, label: int) -> NDArray[np.int64]:
    return np.flatnonzero((truth.labels == label) & ~truth.ignore)


def visible(boxes: Floats, truth: Sample) -> Floats:
    """The part of each box that is in the frame, which is all that a label can show."""
    inside: Floats = boxes.clip(0, (truth.width, truth.height) * 2)
    return inside


def at_edges(boxes: Floats, truth: Sample) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Whether each box touches the frame's left and top, and its right and bottom."""
    return boxes[..., :2] < 1.5, boxes[..., 2:] > np.array([truth.width, truth.height]) - 1.5


def touch(boxes: Floats, truth: Sample, label: int) -> Floats:
    own = truth.labels == label
    result: Floats = overlaps(visible(boxes, truth), truth.boxes[own], truth.crowd[own])
    return np.asarray(result.max(1, initial=0))


def compare(boxes: Floats, truth: Sample, label: int) -> Windows:
    """Records for `boxes`, with the fields that depend on the labels filled in."""
    windows = np.zeros(len(boxes), WINDOW)
    windows["box"], windows["touch"], windows["rank"] = boxes, touch(boxes, truth, label), -1
    if len(wanted := wanted_boxes(truth, label)):
        seen = visible(boxes, truth)
        overlap = overlaps(seen, truth.boxes[wanted])
        windows["object"], windows["overlap"] = wanted[overlap.argmax(1)], overlap.max(1)
        sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        windows["shift"] = (truth.boxes[windows["object"]] - seen) / sides
    return windows


def windows_near(
    scales: Scales, view: int, boxes: Floats, truth: Sample, reach: int = 0
) -> tuple[NDArray[np.int64], Floats, Floats]:
    """One view's windows at every level that are centred on each box, give or take `reach` steps.

    Returns (n, k, 3) level, column and row; the windows' (n, k, 4) xyxy; and their (n, k) overlaps
    with the box. k is at least 1; a window that the scan does not have overlaps by 0.
    """
    shape = scales.views[view]
    levels = np.arange(shape["first_level"], shape["last_level"] + 1)
    if not len(levels):
        return np.zeros((len(boxes), 1, 3), np.int64), boxes[:, None], np.zeros((len(boxes), 1))
    steps = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
    levels, steps = np.repeat(levels, len(steps)), np.tile(steps, (len(levels), 1))
    cell = scales.cells[levels][None, :, None]
    tiles, margin = np.array([shape["columns"], shape["rows"]]), shape["margin"]
    overhang = np.array([shape["overhang_x"], shape["overhang_y"]])
    frame, sides = np.array([truth.width, truth.height]), (tiles + 1 - 2 * margin) * cell
    low, high = boxes[:, None, :2], boxes[:, None, 2:]
    # A box that touches an edge of the frame may be cut by it: the window then hangs over.
    (at_start, at_end), loose = at_edges(boxes[:, None], truth), sides > high - low
    corner = np.where(at_start & ~at_end & loose, high - sides, (low + high - sides) / 2)
    corner = np.where(at_end & ~at_start & loose, low, corner)
    last = np.floor(frame / cell - 0.01) - tiles + overhang - 1
    stride = shape["stride"]
    place = np.minimum(np.rint((corner / cell - margin) / stride) + steps, last // stride)
    place = np.maximum(place, -(overhang // stride)) * stride
    found = np.concatenate([(place + margin) * cell, (place + margin) * cell + sides], 2)
    seen = np.where(np.concatenate([at_start, at_end], 2), visible(found, truth), found)
    overlap = paired_overlaps(seen, boxes[:, None]) * (place <= last).all(2)
    places = np.dstack([np.broadcast_to(levels, overlap.shape), place]).astype(np.int64)
    return places, found, overlap


def best_windows(
    scales: Scales, view: int, boxes: Floats, truth: Sample
) -> tuple[NDArray[np.int64], Floats, Floats]:
    """As `windows_near`, but only the window that overlaps each box most."""
    places, found, overlap = windows_near(scales, view, boxes, truth)
    best = np.arange(len(boxes)), overlap.argmax(1)
    return places[best], found[best], overlap[best]
