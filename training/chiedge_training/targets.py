"""The labelled objects of one group in one image, and how boxes lie against them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chiedge_calibration.matching import oriented_iou_matrix
from chiedge_runtime.boxes import Floats, GroundTruth, iou_matrix
from chiedge_runtime.kernels.tables import F32
from chiedge_runtime.model.manifest import Manifest
from chiedge_training.data import Sample

NEAR_SQUARE = 1.25  # an oriented box with less aspect may equally be taken a quarter turn round
MAX_ANGLE_ERROR = 0.3  # radians, from an upright label's only angle


def wanted_boxes(truth: GroundTruth, class_id: int) -> NDArray[np.int64]:
    """The indices of one class's objects."""
    return np.flatnonzero((truth.class_id == class_id) & ~truth.ignore)


def wanted_class_ids(truth: GroundTruth) -> NDArray[np.int32]:
    """The class of each object."""
    return truth.class_id[truth.wanted]


def objects_by_group(truth: GroundTruth, manifest: Manifest) -> NDArray[np.int64]:
    """How many objects each group has."""
    groups = np.array([entry.group for entry in manifest.classes])
    return np.bincount(groups[wanted_class_ids(truth)], minlength=len(manifest.groups))


def as_xywhr(xyxy: Floats, angle: Any) -> Floats:
    result: Floats = np.c_[(xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2], angle]
    return result


def as_xyxy(xywhr: Floats) -> tuple[F32, F32]:
    """The box before it is turned, and its angle."""
    centres, half = xywhr[:, :2], xywhr[:, 2:4] / 2
    return np.c_[centres - half, centres + half].astype(np.float32), xywhr[:, 4].astype(np.float32)


def jittered(
    xywhr: Floats, edge_error: Any, angle_error: float, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Boxes near the given ones, and the corrections that lead back.

    Those are how far each edge must move inwards, as a share of the box's side, and the angle.
    """
    inwards = random.normal(0, edge_error, (len(xywhr), 4)).clip(-0.3, 0.3)
    turn = random.normal(0, 1, len(xywhr)) * angle_error
    sides = xywhr[:, 2:4] / (1 - inwards[:, :2] - inwards[:, 2:])
    angle, (across, down) = xywhr[:, 4] - turn, ((inwards[:, :2] - inwards[:, 2:]) / 2 * sides).T
    offset = np.c_[
        across * np.cos(angle) - down * np.sin(angle), across * np.sin(angle) + down * np.cos(angle)
    ]
    return np.c_[xywhr[:, :2] - offset, sides, angle], np.c_[inwards, turn]


def edge_shifts(xyxy: F32, angle: F32, xywhr: Floats) -> F32:
    """What takes each box's edges to a label's, as shares of its sides. The box keeps its angle."""
    boxes = as_xywhr(xyxy, angle)
    crosswise = np.abs(np.sin(xywhr[:, 4:] - boxes[:, 4:])) > 0.5**0.5
    offset, half = (
        xywhr[:, :2] - boxes[:, :2],
        np.where(crosswise, xywhr[:, 3:1:-1], xywhr[:, 2:4]) / 2,
    )
    growth = half - boxes[:, 2:4] / 2
    across, down = offset.T
    offset = np.c_[
        across * np.cos(angle) + down * np.sin(angle), down * np.cos(angle) - across * np.sin(angle)
    ]
    result: F32 = (np.c_[offset - growth, offset + growth] / np.tile(boxes[:, 2:4], 2)).astype(
        np.float32
    )
    return result


@dataclass(frozen=True, eq=False)
class Targets:
    """Attributes:
    truth: every labelled box of the group, ignored ones too.
    xywhr, class_id: of the objects to learn from. Upright ones have the angle 0.
    """

    sample: Sample
    rotation: str
    truth: GroundTruth
    wanted: NDArray[np.bool_]
    xywhr: Floats
    class_id: NDArray[np.int32]

    @classmethod
    def of(cls, sample: Sample, manifest: Manifest, group: int) -> "Targets":
        rotation, group_of = (
            manifest.groups[group].rotation,
            [*(c.group for c in manifest.classes), -1],
        )
        truth = sample.truth[np.array(group_of)[sample.truth.class_id] == group]
        boxes, wanted = as_xywhr(truth.xyxy, np.zeros(len(truth))), ~truth.ignore
        if rotation == "labelled":  # a plain box among oriented ones says too little to learn from
            boxes = truth.oriented
            wanted = wanted & ~np.isnan(boxes[:, 4])
        return cls(sample, rotation, truth, wanted, boxes[wanted], truth.class_id[wanted])

    def __len__(self) -> int:
        return len(self.xywhr)

    def any_way_up(self, xywhr: Floats, random: np.random.Generator) -> Floats:
        """The same boxes, each named from a random one of the sides that could be its top."""
        if self.rotation == "none":
            return xywhr
        quarters = random.integers(4, size=len(xywhr))
        sides = xywhr[:, 2:4]
        swappable = (sides.max(1) < NEAR_SQUARE * sides.min(1)) & (self.rotation == "labelled")
        quarters = np.where(swappable, quarters, quarters & 2)
        sides = np.where(quarters[:, None] % 2, sides[:, ::-1], sides)
        return np.column_stack([xywhr[:, :2], sides, xywhr[:, 4] + quarters * np.pi / 2])

    def overlaps(self, xyxy: F32, angle: F32) -> tuple[NDArray[np.int64], Floats, Floats]:
        """For each box: its nearest object, its IoU with that, and its most IoU with any label."""
        if self.rotation == "none":  # a label shows only the part of an object that is in the frame
            visible = xyxy.clip(0, (self.sample.width, self.sample.height) * 2)
            iou = iou_matrix(visible, self.truth.xyxy, self.truth.crowd)
        else:
            iou = oriented_iou_matrix(as_xywhr(xyxy, angle), self.truth.oriented)
        with_objects = np.c_[iou[:, self.wanted], np.zeros(len(iou))]
        best = with_objects.max(1)
        if self.rotation == "any":
            best = best * (np.abs(np.sin(angle)) < MAX_ANGLE_ERROR)
        return with_objects.argmax(1), best, iou.max(1, initial=0)

    def background(
        self,
        count: int,
        manifest: Manifest,
        group: int,
        max_iou: float,
        random: np.random.Generator,
    ) -> Floats:
        """Up to `count` xywhr boxes of the views' shapes: anywhere, and on other objects."""
        entry, frame = manifest.groups[group], np.array([self.sample.width, self.sample.height])
        low, high = sorted((entry.min_size, min(entry.max_size, 0.9 * frame.max())))
        sizes, centres = (
            low * (high / low) ** random.random(count) ** 2,
            random.random((count, 2)) * frame,
        )
        others = random.permutation(len(self.sample.truth))[: count // 3]
        centres[: len(others)] = self.sample.truth.centres[others]
        sizes[: len(others)] = self.sample.truth.sides[others].max(1) * random.choice(
            [0.45, 1, 1, 2], len(others)
        )
        shapes = np.array([(*view.box_cells, view.angle) for view in entry.views])
        shapes = shapes[random.integers(len(shapes), size=count)]
        boxes = np.c_[
            centres, shapes[:, :2] / shapes[:, :2].max(1)[:, None] * sizes[:, None], shapes[:, 2]
        ]
        result: Floats = boxes[self.overlaps(*as_xyxy(boxes))[2] < max_iou]
        return result


def repeats(
    class_ids: NDArray[np.int32], rates: Floats, random: np.random.Generator
) -> NDArray[np.int64]:
    """Indices in which each object appears, on average, its class's rate of times."""
    return np.repeat(
        np.arange(len(class_ids)), (rates[class_ids] + random.random(len(class_ids))).astype(int)
    )


def sampling_rates(samples: Any, manifest: Manifest, per_group: float) -> Floats:
    """For each class, the uses of each object that give a group about that many examples.

    A rare class gets more than its share: a class's examples go as the root of its objects.
    """
    class_ids = np.concatenate([wanted_class_ids(copy.sample.truth) for copy in samples])
    counts = np.bincount(class_ids, minlength=len(manifest.classes)).clip(1)
    groups = np.array([entry.group for entry in manifest.classes])
    rates: Floats = per_group / np.sqrt(counts) / np.bincount(groups, np.sqrt(counts))[groups]
    return rates
