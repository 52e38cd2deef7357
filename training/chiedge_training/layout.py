"""The untrained detector for a labelled set: its classes, groups, views and patches."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from chiedge_runtime.boxes import Floats, GroundTruth
from chiedge_runtime.channels.descriptor import Descriptor
from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.model.manifest import (
    MAX_CLASSES,
    ClassGroup,
    Manifest,
    ObjectClass,
    Rotation,
)
from chiedge_runtime.proposal.scales import min_size_factor, smallest_findable
from chiedge_training.data import Dataset, Sample, find_class
from chiedge_training.settings import Settings
from chiedge_training.targets import wanted_boxes
from chiedge_training.views import (
    COSTLY_WINDOWS,
    MAX_LEFT_SHARE,
    choose_views,
    finest_windows,
    grid_cells,
    shape_iou,
    view_aspects,
    with_scales,
)

MIN_BOXES, MIN_IMAGES = 5, 3
REFINER_DESCRIPTOR = Descriptor().changed(
    cell=3, margin=2, words=0, colour_grid=0, texture_tile=0, foreground_samples=2
)
SOFT_NMS_MAX_IOU = 0.75  # even under soft NMS, two boxes that overlap more are one object
USUAL_SIZE_QUANTILES = 0.2, 0.95  # a box outside them may lose confidence
SIZE_HEADROOM = 1.8  # how much larger than any labelled object the scan goes


@dataclass(frozen=True)
class Coverage:
    """How well a class's windows suit its boxes. `str` gives the line that users see."""

    name: str
    boxes: int
    views: int
    smallest: float
    too_small: float
    misshapen: float

    def __str__(self) -> str:
        return (
            f"{self.name}: {self.boxes} boxes, {self.views} view{'s' * (self.views > 1)}; scans "
            f"for objects from {self.smallest:.0f} px (longer side); {self.too_small:.0%} of "
            f"the boxes are smaller, and {self.misshapen:.0%} fit no view's shape"
        )


@dataclass(frozen=True, eq=False)
class Layout:
    """What is to be trained.

    Attributes:
        manifest: the untrained detector's, with each class upright and alone until `train` has seen
            the photos. None for a set whose labels are whole images.
        samples: whose `class_id` indexes `class_names`, and is -1 for other classes.
    """

    class_names: tuple[str, ...]
    manifest: Manifest | None
    samples: tuple[Sample, ...]
    coverage: list[Coverage]
    skipped: list[str]


def relabel(dataset: Dataset, names: Sequence[str]) -> tuple[Sample, ...]:
    """The samples with a `class_id` that indexes `names`. Objects of other classes get -1."""
    class_ids = (find_class(name, names) for name in dataset.class_names)
    table = np.array([-1 if class_id is None else class_id for class_id in class_ids], np.int32)
    return tuple(
        dataclasses.replace(
            sample, truth=sample.truth.replace(class_id=table[sample.truth.class_id])
        )
        for sample in dataset.samples
    )


def _patch(log_aspect: float, tiles: float, descriptor: Descriptor) -> tuple[int, int]:
    margin = descriptor.patch.margin
    columns, rows = grid_cells(log_aspect, tiles * (1 if descriptor.hog.overlap else 4), margin)
    return columns + 2 * margin, rows + 2 * margin


def _class_group(
    sides: Floats,
    zoom: Floats,
    class_ids: Any,
    rotation: Rotation,
    frame_size: float,
    settings: Settings,
) -> ClassGroup:
    log_aspects, sizes = np.log(sides[:, 0] / sides[:, 1]), sides.max(1)
    views, smallest = choose_views(
        log_aspects, sizes / min_size_factor(zoom), class_ids, rotation, frame_size, settings
    )
    largest = max(smallest, float(np.max(sizes / zoom.clip(1)))) * SIZE_HEADROOM
    aspect, decay = float(np.median(log_aspects)), settings.postprocess.soft_nms_decay
    columns, rows = _patch(
        aspect if settings.layout.grid == "adapted" else 0.0,
        settings.layout.tiles,
        settings.descriptor,
    )
    refiner_columns, refiner_rows = _patch(0.7 * aspect, settings.refiner.tiles, REFINER_DESCRIPTOR)
    final_columns, final_rows = _patch(
        0.5 * aspect, max(settings.refiner.final_tiles, 50), REFINER_DESCRIPTOR
    )
    group = ClassGroup(
        views=views,
        patch_columns=columns,
        patch_rows=rows,
        refiner_columns=refiner_columns,
        refiner_rows=refiner_rows,
        final_columns=final_columns,
        final_rows=final_rows,
        rotation=rotation,
        min_size=round(smallest, 1),
        max_size=round(largest, 1),
        candidates=settings.candidates.count,
        soft_nms_decay=decay,
        size_prior=settings.filter.size_prior,
        usual_sizes=tuple(np.quantile(sizes, USUAL_SIZE_QUANTILES).clip(1).round(1).tolist()),
    )
    return group.replace(max_iou=SOFT_NMS_MAX_IOU) if decay else group


def lay_out(
    names: Sequence[str],
    samples: Sequence[Sample],
    settings: Settings,
    groups: Sequence[Sequence[int]],
    rotations: Sequence[Rotation],
) -> tuple[Manifest, list[Coverage]]:
    """The untrained detector for these groups of classes, and how well it suits each class."""
    image_sizes = np.sqrt([sample.width * sample.height for sample in samples])
    frame_size = float(np.median(image_sizes))
    truth = GroundTruth.concatenate([sample.truth for sample in samples])
    zoom = np.repeat(image_sizes / frame_size, [len(sample.truth) for sample in samples])
    turned = np.array([*(rotation == "labelled" for rotation in rotations), False])[truth.class_id]
    sides = np.where(turned[:, None], truth.oriented[:, 2:4], truth.sides).clip(0.5)
    usable = truth.wanted & ~(turned & np.isnan(truth.oriented[:, 4]))
    members = [usable & np.isin(truth.class_id, group) for group in groups]
    group_of = {class_id: index for index, group in enumerate(groups) for class_id in group}
    manifest = Manifest(
        classes=tuple(ObjectClass(name, group_of[class_id]) for class_id, name in enumerate(names)),
        groups=tuple(
            _class_group(
                sides[rows],
                zoom[rows],
                truth.class_id[rows],
                rotations[group[0]],
                frame_size,
                settings,
            )
            for group, rows in zip(groups, members, strict=True)
        ),
        descriptor=settings.descriptor,
        frame_size=round(frame_size, 1),
        scan=settings.scan,
        refine_stages=settings.refiner.stages * settings.postprocess.refine_boxes,
        final_refiner=settings.refiner.final_tiles > 0 and settings.postprocess.refine_boxes,
        refiner_descriptor=REFINER_DESCRIPTOR,
        expert_descriptor=_expert_descriptor(settings),
        expert_cells=settings.expert.cells,
    )
    scaled = sides.max(1) / min_size_factor(zoom)
    small_sizes = [np.quantile(scaled[rows], MAX_LEFT_SHARE) for rows in members]
    manifest = with_scales(manifest, small_sizes, settings.layout.scan_cell).validated()
    if settings.candidates.fewer_candidates and finest_windows(manifest) > COSTLY_WINDOWS:
        levels = min(manifest.scan.levels_per_octave, 2)
        manifest = manifest.replace(scan=manifest.scan.replace(levels_per_octave=levels))
    coverage = [
        _coverage(manifest, class_id, sides[rows], zoom[rows])
        for class_id in range(len(names))
        for rows in [usable & (truth.class_id == class_id)]
    ]
    return manifest, coverage


def _expert_descriptor(settings: Settings) -> Descriptor:
    sift = {"sift_step": 4, "sift_smallest": 1, "sift_growth": 1, "sift_scales": 2}
    unused = dict.fromkeys(("colour_grid", "texture_tile", "foreground_samples"), 0)
    textons = settings.descriptor.texton.textons or 64
    return settings.descriptor.changed(
        cell=8, margin=0, overlap=False, pyramid_levels=2, textons=textons, **sift, **unused
    )


def choose_layout(dataset: Dataset, settings: Settings, classes: Sequence[str] = ()) -> Layout:
    """Lay out a model for the named classes, or for all that have enough boxes."""
    class_ids = [find_class(name, dataset.class_names) for name in classes]
    if None in class_ids:
        raise ChiedgeError(
            f"the set has no class {classes[class_ids.index(None)]!r}; "
            f"it has {', '.join(dataset.class_names)}"
        )
    samples = dataset.samples
    image = np.repeat(np.arange(len(samples)), [len(sample.truth) for sample in samples])
    truth = GroundTruth.concatenate([sample.truth for sample in samples])

    usable, skipped = {}, []
    for class_id in dict.fromkeys(class_ids) or range(len(dataset.class_names)):
        assert class_id is not None
        name, rows = dataset.class_names[class_id], wanted_boxes(truth, class_id)
        images = len(set(image[rows]))
        if len(rows) >= MIN_BOXES and images >= MIN_IMAGES:
            usable[name] = rows
        elif dataset.whole_images:
            skipped.append(f"class {name!r} has {images} usable image(s), and needs {MIN_BOXES}")
        else:
            skipped.append(
                f"class {name!r} has {len(rows)} usable box(es) in {images} image(s), "
                f"and needs {MIN_BOXES} in {MIN_IMAGES}"
            )
    if not usable:
        raise ChiedgeError(
            f"nothing to train on: {'; '.join(skipped[:3]) or 'the set has no boxes'}"
        )
    if len(usable) > MAX_CLASSES:
        raise ChiedgeError(f"a model holds {MAX_CLASSES} classes at most: choose with --classes")
    names = tuple(usable)
    if dataset.whole_images:
        return Layout(names, None, relabel(dataset, names), [], skipped)
    relabelled, alone = relabel(dataset, names), [[class_id] for class_id in range(len(names))]
    manifest, coverage = lay_out(names, relabelled, settings, alone, ["none"] * len(names))
    return Layout(names, manifest, relabelled, coverage, skipped)


def _coverage(manifest: Manifest, class_id: int, sides: Floats, zoom: Floats) -> Coverage:
    entry = manifest.classes[class_id]
    group = manifest.groups[entry.group]
    findable = smallest_findable(manifest, group)
    min_sizes = (group.min_size * min_size_factor(zoom)).clip(findable)
    iou = shape_iou(np.log(sides[:, 0] / sides[:, 1]), view_aspects(group)).max(1)
    return Coverage(
        name=entry.name,
        boxes=len(sides),
        views=len(group.views),
        smallest=max(group.min_size, findable),
        too_small=float(np.mean(sides.max(1) < min_sizes)),
        misshapen=float(np.mean(iou < 0.6)),
    )
