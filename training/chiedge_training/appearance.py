"""What a first look at the photos decides: their light, which classes turn, and which are alike."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from chiedge_runtime.boxes import Floats, GroundTruth
from chiedge_runtime.channels.descriptor import DescriptorLayout
from chiedge_runtime.execution.engine import Engine
from chiedge_runtime.kernels.tables import BINS
from chiedge_runtime.model.manifest import Light, Manifest, Rotation
from chiedge_runtime.model.weights import blank_weights
from chiedge_training.augmentation import AugmentedSample, in_class_rotation, render
from chiedge_training.data import Sample
from chiedge_training.folds import FIRST_TRIAL_FOLD
from chiedge_training.parallel import in_groups, run_tasks
from chiedge_training.settings import Settings

MAX_IMAGES, MAX_BOXES_PER_IMAGE = 400, 24
USUAL_LIGHT = 0.85  # the share of the photos whose black, or whose white, is left as it is
TILTED, MIN_TILTED_SHARE = np.radians(12), 0.1  # a class may turn if that many boxes lean so far
MIN_ORIENTED_SHARE = 0.5
MIN_ALIGNMENT_GAIN = 1.15  # how much better turned boxes must match their mean than upright ones
# Two groups are joined if they are very alike; or somewhat, where they are scanned at like sizes
# and so sharing saves most.
VERY_ALIKE, SOMEWHAT_ALIKE, MAX_SIZE_RATIO, MAX_ASPECT_RATIO = 0.8, 0.4, 1.8, 1.6
# A class stays alone if its mean explains less of its boxes' shapes, as for animals or furniture.
# Such means are much alike whatever the objects are. Few boxes cannot show that.
MIN_EXPLAINED_SHARE, MIN_BOXES_TO_JUDGE = 0.15, 20
MIN_VARIED_CLASSES = 3  # of a varied set


class Appearance(NamedTuple):
    """Attributes:
    rotations: for each class.
    groups: the class ids in each.
    varied: whether several classes, and at least half of all, vary in shape.
    """

    light: Light
    rotations: list[Rotation]
    groups: list[list[int]]
    varied: bool


def _look(samples: Sequence[AugmentedSample], manifest: Manifest) -> list[Any]:
    """Each image's black and white; each box's class and fold, and its HOG upright and turned."""
    engine, rows = Engine(manifest, blank_weights(manifest)), []
    layout = manifest.scorer_layout(0)
    for augmented, pixels, sample in render(samples):
        engine.load(pixels)
        truth = sample.truth[sample.truth.wanted]
        truth = truth[:: -(-max(len(truth), 1) // MAX_BOXES_PER_IMAGE)]
        upright = engine.describe(layout, truth.xyxy)
        turned = upright if truth.xywhr is None else engine.describe(layout, *truth.unturned)
        levels = np.array(engine.frame.layouts[["black", "white"]].tolist())
        rows.append((levels, truth.class_id, np.full(len(truth), augmented.fold), upright, turned))
    return [np.concatenate(column) for column in zip(*rows, strict=True)]


def _shapes(descriptors: Any) -> Floats:
    """Unsigned orientations, less the mean of each and of each tile, which all photos share."""
    tiles = descriptors.reshape(len(descriptors), -1, 2, BINS // 2).astype(np.float32).sum(2)
    tiles -= tiles.mean(1, keepdims=True)
    tiles -= tiles.mean(2, keepdims=True)
    result: Floats = tiles.reshape(len(tiles), -1)
    return result


def _agreement(shapes: Floats, held_back: Any) -> float:
    """The mean product of held-back boxes with the others' mean. Noise adds nothing to it."""
    if held_back.all() or not held_back.any():
        held_back = np.arange(len(shapes)) % 2 == 0
    return float(shapes[held_back].mean(0) @ shapes[~held_back].mean(0)) if len(shapes) > 1 else 0.0


def _rotation(
    choice: str, angles: Floats, upright: Floats, turned: Floats, held_back: Any
) -> Rotation:
    oriented = np.mean(~np.isnan(angles)) >= MIN_ORIENTED_SHARE
    if choice != "auto":
        return "none" if choice == "none" else "labelled" if oriented else "any"
    tilted = np.mean(np.abs(np.sin(2 * np.nan_to_num(angles))) > np.sin(2 * TILTED))
    if not oriented or tilted < MIN_TILTED_SHARE:
        return "none"
    aligns = _agreement(turned, held_back) > MIN_ALIGNMENT_GAIN * _agreement(upright, held_back)
    return "labelled" if aligns else "none"


def _varies(shapes: Floats) -> bool:
    """Whether a class's mean explains little of its boxes. Two halves' noise cancels."""
    if len(shapes) < MIN_BOXES_TO_JUDGE:
        return False
    explained = shapes[::2].mean(0) @ shapes[1::2].mean(0)
    return bool(explained < MIN_EXPLAINED_SHARE * np.square(shapes).sum(1).mean())


def is_varied_set(shapes: Sequence[Floats]) -> bool:
    return sum(map(_varies, shapes)) >= max(MIN_VARIED_CLASSES, len(shapes) / 2)


def _groups(
    shapes: Sequence[Floats],
    log_aspects: Floats,
    small_sizes: Floats,
    rotations: Sequence[Rotation],
) -> list[list[int]]:
    """Join the two most similar groups, by the mean over their classes, while any are alike."""
    halves = np.array(
        [
            [rows[start::2].mean(0) if len(rows) > 1 else rows.sum(0) for rows in shapes]
            for start in (0, 1)
        ]
    )
    products = (halves[0] @ halves[1].T + halves[1] @ halves[0].T) / 2  # free of each half's noise
    norms = np.sqrt(
        np.maximum(np.diag(products), 0.3 * np.square(halves.mean(0)).sum(1)).clip(1e-9)
    )
    similarity = products / np.outer(norms, norms)
    unlike = np.abs(log_aspects[:, None] - log_aspects) > np.log(MAX_ASPECT_RATIO)
    varied = np.array(list(map(_varies, shapes)))
    unlike |= varied[:, None] | varied
    similarity[unlike | np.not_equal.outer(rotations, rotations)] = -np.inf
    groups = [[class_id] for class_id in range(len(shapes))]

    def surplus(first: list[int], second: list[int]) -> float:
        low, high = sorted((small_sizes[first].min(), small_sizes[second].min()))
        needed = SOMEWHAT_ALIKE if high < MAX_SIZE_RATIO * low else VERY_ALIKE
        return float(similarity[np.ix_(first, second)].mean()) - needed

    while len(groups) > 1:
        best, a, b = max(
            (surplus(groups[a], groups[b]), a, b) for b in range(len(groups)) for a in range(b)
        )
        if best < 0:
            break
        groups[a] = sorted(groups[a] + groups.pop(b))
    return groups


def survey_appearance(
    originals: Sequence[AugmentedSample], manifest: Manifest, settings: Settings
) -> Appearance:
    classes = len(manifest.classes)
    descriptor = manifest.refiner_descriptor
    plain = descriptor.replace(
        foreground=type(descriptor.foreground)(), colour=descriptor.colour.replace(colour_grid=0)
    )
    layout = DescriptorLayout(plain.replace(patch=plain.patch.replace(margin=1)), 8, 8)
    probe = manifest.replace(
        descriptor=layout.descriptor,
        refine_stages=0,
        final_refiner=False,
        light=Light(corrected=True),
    )
    probe = probe.with_group_fields(
        patch_columns=[layout.columns] * classes, patch_rows=[layout.rows] * classes
    )
    chosen = sorted(in_class_rotation(originals, classes)[:MAX_IMAGES], key=lambda copy: copy.image)
    parts = run_tasks(
        "looking at the photos", _look, [(group, probe) for group in in_groups(chosen)]
    )
    levels, class_ids, folds, upright, turned = map(np.concatenate, zip(*parts, strict=True))
    upright, turned = _shapes(upright), _shapes(turned)

    truth = GroundTruth.concatenate([original.sample.truth for original in originals])
    rotations, shapes, log_aspects, small_sizes = list[Rotation](), [], [], []
    for class_id in range(classes):
        rows, boxes = class_ids == class_id, truth[truth.wanted & (truth.class_id == class_id)]
        held_back = folds[rows] < FIRST_TRIAL_FOLD
        rotations.append(
            _rotation(
                settings.rotation, boxes.oriented[:, 4], upright[rows], turned[rows], held_back
            )
        )
        shapes.append((turned if rotations[-1] == "labelled" else upright)[rows])
        sides = boxes.oriented[:, 2:4] if rotations[-1] == "labelled" else boxes.sides
        log_aspects.append(np.median(np.log(sides[:, 0] / sides[:, 1])))
        small_sizes.append(np.quantile(sides.max(1), 0.05))
    groups = [[class_id] for class_id in range(classes)]
    if settings.layout.share_classes:
        groups = _groups(shapes, np.array(log_aspects), np.array(small_sizes), rotations)
    light = Light()
    if settings.correct_light:
        black, white = (
            np.quantile(levels[:, 0], USUAL_LIGHT),
            np.quantile(levels[:, 1], 1 - USUAL_LIGHT),
        )
        light = Light(int(black), int(white), corrected=True)
    return Appearance(light, rotations, groups, is_varied_set(shapes))


def without_unused_angles(sample: Sample, rotations: Sequence[Rotation]) -> Sample:
    """Classes that do not turn by their labels are learnt and judged by their upright boxes."""
    truth = sample.truth
    if truth.xywhr is None:
        return sample
    keeps_angle = np.array([*(rotation == "labelled" for rotation in rotations), False])[
        truth.class_id
    ]
    xywhr = np.where(keeps_angle[:, None], truth.xywhr, truth.replace(xywhr=None).oriented)
    return dataclasses.replace(
        sample, truth=truth.replace(xywhr=xywhr if "labelled" in rotations else None)
    )
