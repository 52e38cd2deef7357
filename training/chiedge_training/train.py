"""From a labelled set to a run folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from chiedge_calibration.average_precision import Curve
from chiedge_calibration.tuning import Scored, calibrate
from chiedge_runtime.manifest import Manifest, with_fields
from chiedge_training import photos
from chiedge_training.candidates import find_windows
from chiedge_training.data import Sample
from chiedge_training.linear_filter import train_filters
from chiedge_training.run_folder import Run, StoredSample, check_output_folder
from chiedge_training.second_stage import Trained, train_scorers
from chiedge_training.settings import Settings
from chiedge_training.shots import FINAL, TRIAL, Shot, plan_shots
from chiedge_training.stages import Stages, fingerprint
from chiedge_training.views import Layout
from chiedge_training.vocabulary import learn_vocabulary
from chiedge_training.windows import Windows

IMAGES_KEPT, IMAGES_KEPT_PER_CLASS = 80, 6


def train(layout: Layout, settings: Settings, folder: Path, negatives: Sequence[Path] = ()) -> Run:
    """Train, calibrate, and write the run. `negatives` are folders or videos of the empty scene."""
    check_output_folder(folder)
    footage = [path for source in negatives for path in photos.negative_files(source)]
    stamps = [(path.resolve(), path.stat().st_size, path.stat().st_mtime_ns) for path in footage]
    stages = Stages(folder, fingerprint(layout.samples, layout.manifest, settings, stamps))

    factor = photos.reduction(layout.manifest)
    manifest = photos.rescaled(layout.manifest, 1 / factor)
    samples = photos.reduced(layout.samples, factor, stages.folder)
    samples += photos.empty_scenes(footage, stages.folder)
    shots = plan_shots(samples, len(manifest.classes), settings)

    [words] = stages.keep("words", lambda: [learn_vocabulary(shots, manifest, settings.seed)])
    filters = stages.keep("filters", lambda: train_filters(shots, manifest, settings))
    filters = [words | own for own in filters]
    found = stages.keep(
        "candidates",
        lambda: [{"windows": own} for own in find_windows(shots, manifest, filters[0], settings)],
    )
    windows = [own["windows"] for own in found]
    trained = train_scorers(shots, manifest, filters[-1], windows, settings, stages)

    plain = [shot for shot in shots if shot.copy == 0]
    held_back = [shot for shot in plain if shot.fold < TRIAL]
    manifest, curves = calibrate(
        manifest,
        _scored(trained, [shot.image for shot in held_back]),
        [shot.sample for shot in held_back],
        fewer_candidates=settings.fewer_candidates,
    )
    manifest = _with_room_for_crowds(manifest, windows)
    names = [sample.path for sample in (*layout.samples, *samples[len(layout.samples) :])]
    run = Run(
        photos.rescaled(manifest, factor),
        filters[-1],
        [each.svm for each in trained],
        fitting=_kept([shot for shot in plain if shot.fold >= FINAL], names, manifest),
        held_back=_kept([shot for shot in plain if shot.fold < FINAL], names, manifest),
        about={
            "settings": settings.to_json(),
            "images": len(layout.samples),
            "calibration_images": len(held_back),
            "accuracy": [_summary(curve) for curve in curves],
        },
    )
    run.write(folder)
    stages.clear()
    return run


def _scored(trained: Sequence[Trained], images: Sequence[int]) -> Scored:
    """All classes' held-back candidates, with their images numbered by their place in `images`."""
    parts = []
    for _, own, outputs in trained:
        image = np.searchsorted(images, own["image"]).astype(np.int32)
        parts.append(Scored(image, own["view"], own["rank"], own["box"], own["filter"], outputs))
    return Scored.join(parts)


def _with_room_for_crowds(manifest: Manifest, windows: Sequence[Windows]) -> Manifest:
    """Let a frame have more candidates where it is busier than nine training images in ten."""
    sure = []
    for each, own in zip(manifest.classes, windows, strict=True):
        last = own["filter"][own["rank"] == each.candidates - 1]
        sure.append(round(float(np.quantile(last, 0.9)), 3) if len(last) else 0.0)
    return with_fields(manifest, sure=sure)


def _kept(shots: Sequence[Shot], names: Sequence[Path], manifest: Manifest) -> list[StoredSample]:
    """A bounded number of the images, with each class taking its turn to choose one."""
    classes = len(manifest.classes)
    turns, order = np.zeros(classes + 1), []
    for shot in sorted(shots, key=lambda shot: shot.random(5).random()):
        truth: Sample = shot.sample
        present = np.unique(truth.labels[truth.wanted]).tolist() or [classes]
        order.append((turns[present].min(), shot.image, shot))
        turns[present] += 1
    chosen = sorted(order)[: IMAGES_KEPT + IMAGES_KEPT_PER_CLASS * classes]
    return [StoredSample.of(shot.sample, names[image]) for _, image, shot in chosen]


def _summary(curve: Curve) -> dict[str, Any]:
    return {"ap": curve.ap(), "interval": curve.interval(), "objects": int(curve.objects.sum())}
