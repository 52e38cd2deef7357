"""Running a model file or a run folder over a labelled set."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import joblib

from chiedge_calibration.evaluation import summarise
from chiedge_runtime.detections import Detections
from chiedge_runtime.detector import Detector
from chiedge_runtime.model import Model
from chiedge_runtime.model_file import read_model
from chiedge_training.data import Dataset, Sample
from chiedge_training.parallel import run_tasks
from chiedge_training.run_folder import Run
from chiedge_training.views import relabel

IMAGES_PER_PROCESS = 200  # fewer are done before another process has started


def open_model(path: Path) -> Model:
    """A run folder's exact kernel, or a model file's graphs."""
    return Run.read(path).model if path.is_dir() else read_model(path)


def _detect(path: Path, samples: Sequence[Sample], options: dict[str, Any]) -> list[Detections]:
    detector = Detector(open_model(path), **options)
    return [detector.detect(sample.read(), min_confidence=0) for sample in samples]


def evaluate(path: Path, dataset: Dataset, **options: Any) -> dict[str, Any]:
    """The summary of `summarise`. `options` are the Detector's."""
    names = Detector(open_model(path), **options).class_names
    samples = relabel(dataset, names)
    size = max(IMAGES_PER_PROCESS, -(-len(samples) // (2 * joblib.effective_n_jobs(None))))
    tasks = [
        (path.resolve(), samples[at : at + size], options) for at in range(0, len(samples), size)
    ]
    found = [each for part in run_tasks("detecting", _detect, tasks) for each in part]
    return summarise(found, samples, names)
