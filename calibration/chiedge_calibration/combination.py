"""Fitting the combination of detection and classification (Harzallah et al. 2009, section 4.1)."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.isotonic import isotonic_regression

from chiedge_calibration.average_precision import Cases, Curve, leaning
from chiedge_calibration.matching import Floats
from chiedge_calibration.probability import fit_logistic
from chiedge_calibration.tuning import NEXT_TO_NOTHING, Frame
from chiedge_runtime.classifier.combination import Combiner, Task, best_windows, log_odds
from chiedge_runtime.classifier.manifest import ClassifierManifest, Combination, Histogram
from chiedge_runtime.detections import Detections
from chiedge_runtime.weights import Arrays

TASKS: tuple[Task, ...] = ("boxes", "label")
HITS_PER_BIN, MOST_BINS = 60, 10
# P(D), and P(O | S, not D), for one stage.
BELIEFS = ((1.0, 0.0), *itertools.product((0.9, 0.7, 0.4), (0.01, 0.1, 0.5)))
PRODUCT_SLOPE = 1, 0.5, 0.2  # as in `probability.CUES`


@dataclass(frozen=True, eq=False)
class Evidence:
    """Both stages' confidences for the cases of one task.

    Attributes:
        image, window: the classifier's, and the detection's own or the image's best.
        place: (cases, 4) xyxy as shares of the image.
        best: (images, classes) each class's best detection.
    """

    cases: Cases
    image: Floats
    window: Floats
    place: Floats
    best: Floats

    @classmethod
    def gather(
        cls, task: Task, found: Sequence[Detections], image: Floats, frames: Sequence[Frame]
    ) -> Self:
        """From the detections, the (images, classes) confidences and the labels of some images."""
        classes = image.shape[1]
        best = np.array([best_windows(each, classes) for each in found]).reshape(image.shape)
        if task == "label":
            cases = Cases.of_images(frames, classes)
            window, place = cases.pick(best), np.tile([0, 0, 1, 1], (len(cases.row), 1))
        else:
            cases = Cases.of_boxes(found, frames, classes)
            own = Detections.join(found)[cases.row]
            sizes = np.array([(each.width, each.height) * 2 for each in frames])
            window, place = own.confidence, own.xyxy / sizes[cases.image]
        return cls(cases, image[cases.image, cases.label], window, place.astype(np.float32), best)

    def alone(self, task: Task) -> Floats:
        """The confidences that the task has without the other stage."""
        return self.window if task == "boxes" else self.image

    def combined(self, manifest: ClassifierManifest, task: Task) -> Floats:
        combiner = Combiner(manifest, task)
        return combiner.confidence(self.image, self.window, self.cases.label, self.alone(task))

    def to_arrays(self) -> Arrays:
        own = {name: array for name, array in vars(self).items() if name != "cases"}
        return own | {f"case_{name}": array for name, array in vars(self.cases).items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        cases = Cases(*(arrays[f"case_{field.name}"] for field in dataclasses.fields(Cases)))
        return cls(cases, *(arrays[name] for name in ("image", "window", "place", "best")))


def fit_histogram(confidence: Floats, right: Any) -> Histogram:
    """P(O | S, D), from bins that hold equal numbers of hits.

    Each class's scores are already on one scale, so the classes share the histogram, which one
    alone could not fill. Bins that do not rise are merged, so it keeps the order of the scores.
    """
    bins = min(int(right.sum()) // HITS_PER_BIN, MOST_BINS)
    if bins < 2:
        return Histogram()
    edges = np.quantile(confidence[right], np.arange(1, bins) / bins)
    _, place, counts = np.unique(np.searchsorted(edges, confidence), False, True, True)
    scores, hits = (np.bincount(place, each) for each in (confidence, right))
    shares = isotonic_regression((hits + 0.5) / (counts + 1), sample_weight=counts)
    shares, merged = np.unique(shares, return_inverse=True)
    means = np.bincount(merged, scores) / np.bincount(merged, counts)
    inside = (means > 0) & (means < 1)
    return Histogram((0, *means[inside].tolist(), 1), (0, *shares[inside].tolist(), 1))


def _fit_task(manifest: ClassifierManifest, task: Task, evidence: Evidence) -> list[Combination]:
    """The constants that give the best AP. A class uses them only if that is a gain."""
    cases, classes = evidence.cases, len(manifest.classes)
    options = [Combination(True, *a, *b) for a, b in itertools.product(BELIEFS, BELIEFS)]

    def curves(option: Combination) -> list[Curve]:
        combiner = Combiner(manifest.with_fields(**{task: [option] * classes}), task)
        return cases.curves(combiner.product(evidence.image, evidence.window, cases.label))

    trials, chosen = [curves(option) for option in options], []
    before = cases.curves(evidence.alone(task))
    for label, best in enumerate(leaning(trials).argmax(0)):
        after = trials[best][label]
        if after.ap() < before[label].ap() + NEXT_TO_NOTHING:
            chosen.append(Combination())
            continue
        fit = fit_logistic(log_odds(after.confidence), after.right, [PRODUCT_SLOPE])
        fields = dict(zip(("slope", "offset"), fit.round(4).tolist(), strict=True))
        chosen.append(dataclasses.replace(options[best], threshold=after.threshold(), **fields))
    return chosen


def fit_combination(
    manifest: ClassifierManifest, evidence: dict[Task, Evidence]
) -> ClassifierManifest:
    """`evidence` must come from a detector and a classifier that did not see its images."""
    labels, boxes = evidence["label"], evidence["boxes"]
    manifest = dataclasses.replace(
        manifest,
        image_histogram=fit_histogram(labels.image, labels.cases.right),
        window_histogram=fit_histogram(boxes.window, boxes.cases.right),
    )
    return manifest.with_fields(
        **{task: _fit_task(manifest, task, evidence[task]) for task in TASKS}
    )
