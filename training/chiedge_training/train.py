"""From a labelled set to a run folder."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from chiedge_calibration.average_precision import curves
from chiedge_calibration.combination import TASKS, Evidence, fit_combination
from chiedge_runtime.model.classifier_manifest import ClassifierManifest, Task
from chiedge_training import photos
from chiedge_training.appearance import survey_appearance, without_unused_angles
from chiedge_training.assessment.assess import HeldBack, as_whole_image, assess
from chiedge_training.augmentation import AugmentedSample, in_class_rotation, plan_augmentation
from chiedge_training.classifier.train import train_classifier
from chiedge_training.folds import FIRST_FINAL_FOLD, FIRST_TRIAL_FOLD
from chiedge_training.layout import Layout, lay_out
from chiedge_training.near_copies import group_near_copies
from chiedge_training.rehearsal import rehearse
from chiedge_training.retraining import Retraining
from chiedge_training.run.cache import FILE as CACHE_FILE
from chiedge_training.run.folder import Run, StoredSample, check_output_folder
from chiedge_training.run.stages import Stages, fingerprint, mark_retraining
from chiedge_training.settings import Settings
from chiedge_training.train_detector import train_detector

STORED_IMAGES, STORED_IMAGES_PER_CLASS = 80, 6


def train(
    layout: Layout,
    settings: Settings,
    folder: Path,
    negatives: Sequence[Path] = (),
    *,
    fresh: bool = False,
    assignments: Sequence[str] = (),
) -> Run:
    """Train, calibrate, and write the run. `negatives` are folders or videos of the empty scene.

    Unless `fresh`, it builds on the last training in `folder` where that does no harm.
    `assignments` are the user's part of `settings`, which a varied set's defaults leave alone.
    """
    check_output_folder(folder)
    mark_retraining(folder)
    footage = [path for source in negatives for path in photos.negative_files(source)]
    photos.check_negatives(footage, layout.samples)
    rehearse(layout, settings, has_negatives=bool(footage))
    stamps = [(path.resolve(), path.stat().st_size, path.stat().st_mtime_ns) for path in footage]
    if fresh:
        (folder / CACHE_FILE).unlink(missing_ok=True)
    has_cache = (folder / CACHE_FILE).exists()
    key = fingerprint(
        layout.samples,
        layout.class_names,
        layout.manifest,
        settings,
        assignments,
        stamps,
        has_cache,
    )
    stages, classes = Stages(folder, key), len(layout.class_names)

    factor = photos.reduction(layout, settings)
    samples = photos.reduced(layout.samples, factor, stages.folder)
    samples += photos.empty_scenes(footage, stages.folder)
    full_size = [*layout.samples, *samples[len(layout.samples) :]]
    paths = [sample.path for sample in full_size]
    samples = photos.decoded(samples)
    [stored] = stages.keep("near-copies", lambda: [{"groups": group_near_copies(samples, paths)}])
    near_copies = stored["groups"].tolist()
    retraining = Retraining(layout, full_size, near_copies, settings, assignments)
    retraining.reuse(folder, factor)
    augmented = plan_augmentation(samples, classes, settings, near_copies, folds=retraining.folds)
    originals = [sample for sample in augmented if sample.copy == 0]
    about: dict[str, Any] = {"images": len(layout.samples)}
    group_sizes = np.bincount(stored["groups"][: len(layout.samples)])
    group_sizes = group_sizes[group_sizes > 1]
    about["near_copies"] = {"images": int(group_sizes.sum()), "groups": len(group_sizes)}

    detector, classifier, evidence = None, None, {}
    if layout.manifest:
        chosen = retraining.manifest
        if chosen is None:
            appearance = survey_appearance(
                originals, photos.rescaled(layout.manifest, 1 / factor), settings
            )
            retraining.varied = appearance.varied
        if retraining.varied and settings.adapt:
            settings = settings.for_varied_set(assignments)
            print("the classes vary in shape: using the defaults for a varied set", file=sys.stderr)
        if chosen is None:
            chosen, _ = lay_out(
                layout.class_names,
                layout.samples,
                settings,
                appearance.groups,
                appearance.rotations,
            )
            chosen = chosen.replace(light=appearance.light)
        manifest = photos.rescaled(chosen, 1 / factor)
        rotations = [manifest.groups[entry.group].rotation for entry in manifest.classes]
        samples = [without_unused_angles(sample, rotations) for sample in samples]
        class_groups = [entry.group for entry in manifest.classes]
        copies = plan_augmentation(
            samples, classes, settings, near_copies, class_groups, retraining.folds
        )
        originals = [sample for sample in copies if sample.copy == 0]
        detector, held_back, detections, about["unmirrored"] = train_detector(
            copies, manifest, settings, stages, retraining.cache
        )
        detector = detector._replace(manifest=photos.rescaled(detector.manifest, factor))
        accuracy = curves(
            detections, [original.sample for original in held_back], classes, oriented=True
        )
        about["calibration_images"] = len(held_back)
        about["accuracy"] = [curve.summary([s.group for s in held_back]) for curve in accuracy]
        about["labels_have_angles"] = any(s.truth.xywhr is not None for s in layout.samples)
        trial = [
            HeldBack(original.sample, paths[original.image].name, original.group, boxes)
            for original, boxes in zip(held_back, detections, strict=True)
        ]
        about["assessment"] = assess(trial, detector.manifest.classes, samples, factor).to_json()
    if settings.classifier.context or not detector:
        bags = settings.bags_for(classes, alone=not detector)
        classifier, classified, confidence, about["classifier"] = train_classifier(
            augmented, layout.class_names, bags, settings, stages
        )
        if not detector:
            trial = [
                HeldBack(whole, paths[original.image].name, original.group, labels)
                for original, row in zip(classified, confidence, strict=True)
                for whole, labels in [as_whole_image(original.sample, row)]
            ]
            assessment = assess(trial, classifier.manifest.classes, samples, task="classify")
            about["assessment"] = assessment.to_json()
    if detector and classifier:
        rows = [row for row, sample in enumerate(classified) if sample.fold < FIRST_TRIAL_FOLD]
        by_image = dict(zip((sample.image for sample in held_back), detections, strict=True))
        detections = [by_image[classified[row].image] for row in rows]
        images = [classified[row].sample for row in rows]
        evidence = {
            task: Evidence.gather(task, detections, confidence[rows], images) for task in TASKS
        }
        classifier = classifier._replace(manifest=fit_combination(classifier.manifest, evidence))
        about["combination"] = _combination_aps(classifier.manifest, evidence)

    fitting = _stored([s for s in originals if s.fold >= FIRST_FINAL_FOLD], paths, classes)
    validation = _stored([s for s in originals if s.fold < FIRST_FINAL_FOLD], paths, classes)
    about["settings"] = settings.to_json()
    run = Run(detector, classifier, fitting, validation, about, evidence)
    run.write(folder)
    stages.clear()
    if detector and chosen:
        retraining.save(folder, chosen)
    return run


def _stored(
    originals: Sequence[AugmentedSample], paths: Sequence[Path], classes: int
) -> list[StoredSample]:
    """The images that the run keeps, balanced between the classes."""
    count = STORED_IMAGES + STORED_IMAGES_PER_CLASS * classes
    chosen = in_class_rotation(originals, classes)[:count]
    return [StoredSample.of(original.sample, paths[original.image]) for original in chosen]


def _combination_aps(
    manifest: ClassifierManifest, evidence: dict[Task, Evidence]
) -> dict[str, Any]:
    """For each task, each class's held-back AP without the combination and with it."""
    return {
        task: {
            name: [curve.ap() for curve in task_evidence.cases.curves(confidence)]
            for name, confidence in (
                ("alone", task_evidence.alone(task)),
                ("combined", task_evidence.combined(manifest, task)),
            )
        }
        for task, task_evidence in evidence.items()
    }
