"""Running a model file or a run folder over a labelled set."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from chiedge_calibration.average_precision import curves, label_curves
from chiedge_calibration.evaluation import summarise
from chiedge_runtime.ahead import ahead
from chiedge_runtime.classifier.classifier import Classifier
from chiedge_runtime.detector import Detector
from chiedge_runtime.errors import ChiedgeError
from chiedge_training.data import Dataset, Sample
from chiedge_training.parallel import run_tasks
from chiedge_training.run_folder import Run
from chiedge_training.views import relabel

IMAGES_PER_PROCESS = 200  # fewer are done before another process has started


def _open(path: Path, task: str, options: dict[str, Any]) -> Detector | Classifier:
    """With a run folder's exact kernels, or a model file's graphs."""
    if task == "detect":
        return Detector(Run.read(path).model if path.is_dir() else path, **options)
    return Classifier(Run.read(path).image_model if path.is_dir() else path, **options)


def _predict(
    path: Path, task: str, options: dict[str, Any], samples: Sequence[Sample]
) -> list[Any]:
    model, images = _open(path, task, options), ahead(lambda sample: sample.read(), samples)
    if isinstance(model, Detector):
        return [model.detect(image, min_confidence=0) for image in images]
    found = map(model.classify, images)
    return [labels.confidence[np.argsort(labels.class_id)] for labels in found]


def predictions(path: Path, task: str, samples: Sequence[Sample], **options: Any) -> list[Any]:
    """For each image, its detections, or to `classify` each class's confidence."""
    size = max(IMAGES_PER_PROCESS, -(-len(samples) // (2 * joblib.effective_n_jobs(None))))
    tasks = [
        (path.resolve(), task, options, samples[at : at + size])
        for at in range(0, len(samples), size)
    ]
    return [each for part in run_tasks(f"{task}ing", _predict, tasks) for each in part]


def evaluate(path: Path, dataset: Dataset, task: str = "detect", **options: Any) -> dict[str, Any]:
    """The summary of `summarise`. `options` are the Detector's or the Classifier's.

    Where the labels are whole images, `accuracy` is the share whose own class comes first.
    """
    if task == "detect" and dataset.whole_images:
        raise ChiedgeError("a set of class folders has no boxes to detect: use --task classify")
    names = _open(path, task, options).class_names
    samples = relabel(dataset, names)
    found = predictions(path, task, samples, **options)
    if task == "detect":
        return summarise(curves(found, samples, len(names)), names)
    result = summarise(label_curves(np.array(found), samples), names)
    if dataset.whole_images:
        own = np.concatenate([sample.labels for sample in samples])
        result["accuracy"] = float(np.mean((np.argmax(found, 1) == own)[own >= 0]))
    return result
