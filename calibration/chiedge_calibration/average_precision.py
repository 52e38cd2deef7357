"""Precision, recall and average precision, and how uncertain they are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from chiedge_calibration.matching import IGNORED, Floats, Truth, match
from chiedge_runtime.detections import Detections

RESAMPLES = 200


@dataclass(frozen=True, eq=False)
class Curve:
    """One class's detections over a set of images, most confident first.

    Attributes:
        image: the image that each detection is in.
        objects: for each image, how many objects there are to find.
    """

    confidence: Floats
    right: NDArray[np.bool_]
    image: NDArray[np.int64]
    objects: NDArray[np.int64]

    def precision_recall(self, copies: NDArray[np.int64] | None = None) -> tuple[Floats, Floats]:
        """After each detection. `copies` says how many times each image counts."""
        copies = np.ones_like(self.objects) if copies is None else copies
        weight = copies[self.image]
        found = np.cumsum(weight * self.right)
        return found / np.cumsum(weight).clip(1), found / max(int(copies @ self.objects), 1)

    def ap(self, copies: NDArray[np.int64] | None = None) -> float:
        """The area under the curve's upper envelope, as in VOC 2010 and later."""
        precision, recall = self.precision_recall(copies)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        return float(np.sum(envelope * np.diff(recall, prepend=0)))

    def ap11(self) -> float:
        """The mean of the envelope at recalls 0, 0.1, ... 1, as in VOC 2007."""
        precision, recall = self.precision_recall()
        return float(np.mean([precision[recall >= r / 10].max(initial=0) for r in range(11)]))

    def best_f1(self) -> float:
        precision, recall = self.precision_recall()
        return float(np.max(2 * precision * recall / (precision + recall).clip(1e-12), initial=0))

    def interval(self) -> tuple[float, float]:
        """The 95% interval of `ap`, by a bootstrap over images.

        A bootstrap cannot see faults that a small sample lacks, so the lower end is at most what
        a perfect score on this many objects would prove (Clopper and Pearson).
        """
        count = len(self.objects)
        draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
        scores = [self.ap(copies) for copies in draws if copies @ self.objects] or [0.0, 1.0]
        low, high = np.percentile(scores, [2.5, 97.5])
        return min(float(low), 0.025 ** (1 / max(int(self.objects.sum()), 1))), float(high)


def curves(found: Sequence[Detections], truths: Sequence[Truth], classes: int) -> list[Curve]:
    """Each class's curve, from the detections and labels of the same images."""
    every = [Detections.empty(), *found]
    confidence = np.concatenate([each.confidence for each in every])
    labels = np.concatenate([each.class_id for each in every])
    outcomes = [match(each, truth) for each, truth in zip(found, truths, strict=True)]
    outcome = np.concatenate([np.empty(0, np.int64), *outcomes])
    image = np.repeat(np.arange(len(found)), [len(each) for each in found])
    objects = np.zeros((len(truths), classes), np.int64)
    for counts, truth in zip(objects, truths, strict=True):
        np.add.at(counts, truth.labels[~truth.ignore & (truth.labels >= 0)], 1)
    order = np.argsort(-confidence, kind="stable")
    order = order[outcome[order] != IGNORED]
    by_class = (order[labels[order] == label] for label in range(classes))
    return [
        Curve(confidence[rows], outcome[rows] >= 0, image[rows], objects[:, label])
        for label, rows in enumerate(by_class)
    ]


def mean_ap(all_curves: Sequence[Curve]) -> float:
    """Over the classes that have objects."""
    return float(np.mean([curve.ap() for curve in all_curves if curve.objects.any()] or [0]))
