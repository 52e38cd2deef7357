"""The passes over the images that gather examples for the filters and the refiners."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from chiedge_runtime.execution.engine import Engine
from chiedge_runtime.memory import Arrays
from chiedge_runtime.model.manifest import Manifest
from chiedge_training.augmentation import AugmentedSample, Stream, render
from chiedge_training.filter.crops import Cropper
from chiedge_training.filter.facing import mirrored
from chiedge_training.filter.scan_windows import ScanWindows
from chiedge_training.parallel import in_groups, run_tasks
from chiedge_training.refiner.train import (
    ANGLE_ERROR,
    EDGE_ERROR,
    STAGE_DECAY,
)
from chiedge_training.settings import Settings
from chiedge_training.targets import Targets, as_xyxy, jittered, repeats
from chiedge_training.views import shape_iou, view_aspects

GOOD_FIT = 0.8  # a box trains every view whose shape has this IoU with it, and its best view
VARIANTS, VARIANT_ERROR = 3, 0.05  # windows on each positive, and the jitter of their edges
BACKGROUND_IOU = 0.3  # a negative overlaps no object of its group by more
MIN_MINED_SCORE = -1.1
MINING_NOISE = 0.5  # added to a false alarm's score at most, so that not only the hardest stay

# What a pass gathers: for each purpose and index, a list of tuples of arrays with equal lengths.
Gathered = dict[tuple[Any, ...], list[tuple[Any, ...]]]


def filters_of(manifest: Manifest, settings: Settings) -> list[tuple[int, int, int]]:
    """The group, first view and facings of each filter that is trained."""
    filters, first = [], 0
    for index, group in enumerate(manifest.groups):
        facings = settings.facings if group.rotation == "none" else 1
        filters += [(index, first + view, facings) for view in range(0, len(group.views), facings)]
        first += len(group.views)
    return filters


def _origin(augmented: AugmentedSample, count: int) -> tuple[Any, Any]:
    """The fold and image columns of a copy's examples."""
    return np.full(count, augmented.fold, np.int32), np.full(count, augmented.image, np.int32)


def _joined(gathered: Gathered) -> Gathered:
    return {
        key: [tuple(map(np.concatenate, zip(*parts, strict=True)))]
        for key, parts in gathered.items()
    }


def gather(
    title: str, function: Any, samples: Sequence[AugmentedSample], *arguments: Any
) -> dict[Any, Any]:
    gathered: Gathered = defaultdict(list)
    for result in run_tasks(title, function, [(group, *arguments) for group in in_groups(samples)]):
        for key, parts in result.items():
            gathered[key] += parts
    return {key: columns for key, [columns] in _joined(gathered).items()}


def first_examples(
    samples: Sequence[AugmentedSample],
    manifest: Manifest,
    weights: Arrays,
    settings: Settings,
    rates: Any,
    easy_rate: float,
) -> Gathered:
    """Crops for the filters, and jittered boxes for the refiners. `rates` give one example."""
    engine, views = Engine(manifest, weights), manifest.views
    gathered: Gathered = defaultdict(list)
    filters = filters_of(manifest, settings)
    for augmented, pixels, sample in render(samples):
        engine.load(pixels)
        random, cropper = augmented.random(Stream.FILTER_EXAMPLES), Cropper(pixels)
        upright = ScanWindows(engine) if settings.filter.scanned_examples else cropper

        def add(key: Any, features: Any, *more: Any, copy: Any = augmented) -> None:
            gathered[key].append((features, *_origin(copy, len(features)), *more))

        for group, entry in enumerate(manifest.groups):
            targets, turned = Targets.of(sample, manifest, group), entry.rotation != "none"
            # The first image gives every key an entry, if only an empty one.
            has_examples = len(targets) > 0 or augmented is samples[0]
            for stage in range(manifest.refiner_count * has_examples):
                rows = repeats(targets.class_id, rates * settings.refiner.examples, random)
                errors = np.array([EDGE_ERROR, ANGLE_ERROR * turned]) * STAGE_DECAY**stage
                boxes, corrections = jittered(
                    targets.any_way_up(targets.xywhr[rows], random), errors[0], errors[1], random
                )
                add(
                    ("stage", group, stage),
                    engine.describe(manifest.refiner_layout(group, stage), *as_xyxy(boxes)),
                    corrections,
                )

            aspects = view_aspects(entry)
            rate = rates * settings.filter.positives * len(set(aspects.round(3))) ** 0.5
            boxes = targets.any_way_up(
                targets.xywhr[repeats(targets.class_id, rate, random)], random
            )
            log_aspects = np.log(boxes[:, 2] / boxes[:, 3])
            needed = shape_iou(log_aspects, aspects).max(1).clip(max=GOOD_FIT) - 1e-6
            variants = [
                jittered(boxes, VARIANT_ERROR * (1 if k else 0.5), 0.08 * turned, random)[0]
                for k in range((1 if turned else VARIANTS) * has_examples)
            ]
            easy = targets.background(
                int(easy_rate + random.random()), manifest, group, BACKGROUND_IOU, random
            )
            for index, (owner, view_index, _) in enumerate(filters):
                if owner != group:
                    continue
                view, source = views[view_index][1], cropper if turned else upright
                add(("negative", index), source.cut(view, easy[source.reaches(view, easy)]))
                if has_examples:
                    own_aspect = np.log([view.box_width / view.box_height])
                    fits = shape_iou(log_aspects, own_aspect)[:, 0] >= needed
                    fits &= source.reaches(view, boxes)
                    crops = source.cut(view, np.stack(variants, 1)[fits].reshape(-1, 5))
                    add(("positive", index), crops.reshape(-1, len(variants), *crops.shape[1:]))
    return _joined(gathered)


def hard_negatives(
    samples: Sequence[AugmentedSample],
    manifest: Manifest,
    weights: Arrays,
    settings: Settings,
    count: int,
    for_refiner: int,
) -> Gathered:
    """Each image's worst false alarms: `count` for each filter, `for_refiner` for a refiner."""
    engine, views = Engine(manifest, weights), manifest.views
    gathered: Gathered = defaultdict(list)
    filters = filters_of(manifest, settings)
    for augmented, pixels, sample in render(samples):
        engine.load(pixels)
        random, proposed = augmented.random(Stream.HARD_NEGATIVES), engine.propose()
        for group in range(len(manifest.groups)):
            targets, candidates = (
                Targets.of(sample, manifest, group),
                proposed[proposed.group == group],
            )
            false = candidates[
                targets.overlaps(candidates.xyxy, candidates.angle)[2] < BACKGROUND_IOU
            ]
            for index, (owner, first, facings) in enumerate(filters):
                if owner != group:
                    continue
                facing = false.window["view"] - first
                rows = np.flatnonzero(
                    (facing >= 0) & (facing < facings) & (false.filter_score > MIN_MINED_SCORE)
                )[:count]
                view = views[first][1]
                tiles = np.empty((len(rows), view.rows, view.columns, 16), np.uint8)
                for out, row in zip(tiles, rows, strict=True):
                    window = engine.window_tiles(*false.window[row].tolist())
                    out[:] = (
                        mirrored(window, manifest.scan.filter_colour) if facing[row] else window
                    )
                priority = false.filter_score[rows] + MINING_NOISE * random.random(len(rows))
                gathered["filter", index].append((tiles, *_origin(augmented, len(rows)), priority))
            false = false[:for_refiner]
            for stage in range(manifest.refine_stages if for_refiner else 0):
                if stage:
                    false = engine.refine(false, range(stage - 1, stage))
                    false = false[targets.overlaps(false.xyxy, false.angle)[2] < BACKGROUND_IOU]
                descriptors = engine.describe(
                    manifest.refiner_layout(group, stage), false.xyxy, false.angle
                )
                priority = false.filter_score + MINING_NOISE * random.random(len(false))
                gathered["refiner", group, stage].append(
                    (descriptors, *_origin(augmented, len(false)), priority)
                )
    return _joined(gathered)
