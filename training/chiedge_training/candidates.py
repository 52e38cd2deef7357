"""Passes over the shots that find, describe and score the second stage's windows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from chiedge_runtime.engine import Engine
from chiedge_runtime.manifest import Manifest
from chiedge_runtime.weights import Arrays
from chiedge_training.data import Sample
from chiedge_training.parallel import in_groups, run_tasks
from chiedge_training.settings import Settings
from chiedge_training.shots import Shot, taken
from chiedge_training.windows import Windows, at_edges, best_windows, compare, wanted_boxes

SCANNED_SHOTS = 600


def _on_objects(engine: Engine, truth: Sample, label: int) -> Windows:
    """A window of the best view on each object, whether or not the filter proposes it."""
    boxes = truth.boxes[wanted_boxes(truth, label)]
    views = np.flatnonzero(engine.plan.scales.views["label"] == label).tolist()
    found = [best_windows(engine.plan.scales, view, boxes, truth)[1:] for view in views]
    windows, fit = (np.array(part) for part in zip(*found, strict=True))
    best = windows[fit.argmax(0), np.arange(len(boxes))]
    # Off the scan's grid: centred on the object and as long. One that is cut stays as it is.
    sides, own = best[:, 2:] - best[:, :2], boxes[:, 2:] - boxes[:, :2]
    longer = np.arange(len(boxes)), sides.argmax(1)
    half, centre = sides * (own[longer] / sides[longer])[:, None] / 2, boxes[:, :2] + own / 2
    whole = ~np.hstack(at_edges(boxes, truth)).any(1)
    best[whole] = np.c_[centre - half, centre + half][whole]
    return compare(best[fit.max(0) > 0], truth, label)


def _find(
    shots: Sequence[Shot], manifest: Manifest, arrays: Arrays, scan: set[tuple[int, int]]
) -> list[Windows]:
    engine = Engine(manifest, arrays)
    parts: list[list[Windows]] = [[] for _ in manifest.classes]
    for shot, pixels, truth in taken(shots):
        engine.load(pixels)
        found = engine.propose(
            None if (shot.image, shot.copy) in scan else np.empty((0, 4), np.int64)
        )
        for label, own in enumerate(parts):
            rows = found.of(label)
            windows = compare(found.boxes[rows], truth, label)
            windows["view"], windows["filter"] = found.places[rows, 0], found.scores[rows]
            windows["rank"] = np.arange(len(windows))
            if label in truth.labels:
                windows = np.r_[windows, _on_objects(engine, truth, label)]
            windows["image"], windows["copy"], windows["fold"] = shot.image, shot.copy, shot.fold
            own.append(windows)
    return [np.concatenate(own) for own in parts]


def find_windows(
    shots: Sequence[Shot], manifest: Manifest, arrays: Arrays, settings: Settings
) -> list[Windows]:
    """Each class's windows in the order of the shots: candidates, and the best on each object.

    Up to `settings.scanned_images` plain shots are scanned, and of a small set copies too.
    """
    most = max(sum(shot.copy == 0 for shot in shots), SCANNED_SHOTS)
    most = min(most, settings.scanned_images)
    order = sorted(shots, key=lambda shot: (shot.copy, shot.random(4).random()))
    scan = {(shot.image, shot.copy) for shot in order[:most]}
    tasks = [
        (group, manifest, arrays, scan & {(shot.image, shot.copy) for shot in group})
        for group in in_groups(shots)
    ]
    found = run_tasks("finding candidates", _find, tasks)
    return [np.concatenate(parts) for parts in zip(*found, strict=True)]


def _measure(
    shots: Sequence[Shot],
    manifest: Manifest,
    arrays: Arrays,
    windows: Sequence[Windows],
    scorers: Sequence[Any] | None,
) -> list[Any]:
    engine = Engine(manifest, arrays)
    out = [
        np.empty((len(own), manifest.descriptor_length(label)), np.uint8)
        for label, own in enumerate(windows)
    ]
    used = {pair for own in windows for pair in own[["image", "copy"]].tolist()}
    for shot, pixels, _ in taken([shot for shot in shots if (shot.image, shot.copy) in used]):
        engine.load(pixels)
        for label, own in enumerate(windows):
            rows = np.flatnonzero((own["image"] == shot.image) & (own["copy"] == shot.copy))
            out[label][rows] = engine.describe(label, own["box"][rows])
    if scorers is None:
        return out
    return [
        np.concatenate(
            [
                np.stack([scorer.predict(block)[:, 0] for scorer in several], 1)
                for block in np.array_split(own, len(own) // 256 + 1)
            ]
        )
        for several, own in zip(scorers, out, strict=True)
    ]


def measure_windows(
    shots: Sequence[Shot],
    manifest: Manifest,
    arrays: Arrays,
    windows: Sequence[Windows],
    scorers: Sequence[Any] | None = None,
) -> list[Any]:
    """The descriptors of each class's windows, or only their scores by each of its `scorers`."""
    groups = in_groups(shots)

    def tasks() -> Iterator[tuple[Any, ...]]:
        for group in groups:
            span = group[0].image, group[-1].image + 1
            own = [each[slice(*np.searchsorted(each["image"], span))] for each in windows]
            yield group, manifest, arrays, own, scorers

    title = "describing windows" if scorers is None else "mining for the second stage"
    results, done = list[Any](), [0] * len(windows)
    for parts in run_tasks(title, _measure, tasks(), len(groups)):
        # Filled in place: joining the parts at the end would hold everything twice.
        results = results or [
            np.empty((len(own), part.shape[1]), part.dtype)
            for own, part in zip(windows, parts, strict=True)
        ]
        for label, part in enumerate(parts):
            results[label][done[label] : done[label] + len(part)] = part
            done[label] += len(part)
    return results
