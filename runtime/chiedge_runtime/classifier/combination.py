"""Combining the image's score with a window's (Harzallah et al. 2009, equations 3 to 6).

An object may not show in a stage's score: the detector misses one that is mostly hidden, and the
classifier one that is small and out of place. So with D for "it is detectable",

    P(O | S) = P(D) P(O | S, D) + (1 − P(D)) P(O | S, not D),

where the last term is a constant. The two stages' P(O | S) are then multiplied.
"""

from typing import Any, Literal

import numpy as np

from chiedge_runtime.classifier.manifest import ClassifierManifest, Combination
from chiedge_runtime.decide import probability
from chiedge_runtime.detections import Detections
from chiedge_runtime.kernels import tables

Task = Literal["boxes", "label"]


def log_odds(share: Any) -> Any:
    return np.log((share + 1e-30) / (1 + 1e-7 - share))


def is_on(manifest: ClassifierManifest, task: Task) -> bool:
    return any(getattr(each, task).on for each in manifest.classes)


class Combiner:
    """Applies each class's combination for one task. Safe to use from several threads.

    Attributes:
        thresholds: of the combination where it is on, and otherwise the given ones.
    """

    def __init__(self, manifest: ClassifierManifest, task: Task, thresholds: Any = 0) -> None:
        own: list[Combination] = [getattr(each, task) for each in manifest.classes]
        self._on = np.array([each.on for each in own])
        self._curves = [
            np.array([each.scores, each.shares])
            for each in (manifest.image_histogram, manifest.window_histogram)
        ]
        priors = np.array([(each.image_prior, each.window_prior) for each in own]).T
        constants = np.array([(each.image_constant, each.window_constant) for each in own]).T
        self._priors, self._floors = priors, (1 - priors) * constants
        self._slope, self._offset = np.array([(each.slope, each.offset) for each in own]).T
        self.thresholds = np.where(self._on, [each.threshold for each in own], thresholds)

    def _belief(self, stage: int, confidence: Any, labels: Any) -> Any:
        """Equations 3 and 4."""
        detectable = np.interp(confidence, *self._curves[stage])
        return self._priors[stage][labels] * detectable + self._floors[stage][labels]

    def product(self, image: Any, window: Any, labels: Any) -> Any:
        """Equations 5 and 6, from pairs of confidences and their classes."""
        return self._belief(0, image, labels) * self._belief(1, window, labels)

    def confidence(self, image: Any, window: Any, labels: Any, otherwise: Any) -> tables.F32:
        """The product as a probability, or `otherwise` for a class whose combination is off."""
        odds = log_odds(self.product(image, window, labels))
        combined = probability(self._slope[labels] * odds + self._offset[labels])
        return np.where(self._on[labels], combined, otherwise).astype(np.float32)

    def boxes(self, found: Detections, image: tables.F32) -> Detections:
        """The detections, rescored by each class's confidence for the whole image."""
        labels = found.class_id
        confidence = self.confidence(image[labels], found.confidence, labels, found.confidence)
        return Detections(found.xyxy, confidence, labels)[np.argsort(-confidence, kind="stable")]

    def labels(self, found: Detections, image: tables.F32) -> tables.F32:
        """Each class's confidence for the whole image, rescored by its best detection."""
        return self.confidence(image, best_windows(found, len(image)), slice(None), image)


def best_windows(found: Detections, classes: int) -> tables.F32:
    best = np.zeros(classes, np.float32)
    np.maximum.at(best, found.class_id, found.confidence)
    return best
