"""Fitting the image classifier's probabilities and thresholds to held-out scores."""

from collections.abc import Sequence

from chiedge_calibration.average_precision import label_curves
from chiedge_calibration.matching import Floats, Truth
from chiedge_calibration.probability import CUES, fit_logistic
from chiedge_runtime.classifier.manifest import ClassifierManifest


def calibrate_labels(
    manifest: ClassifierManifest, scores: Floats, truths: Sequence[Truth]
) -> ClassifierManifest:
    """Each row of the (images, classes) `scores` must come from SVMs that did not see its image."""
    curves = label_curves(scores, truths)
    fits = [fit_logistic(each.confidence, each.right, [CUES["slope"]]) for each in curves]
    slope, offset = zip(*(fit.round(4).tolist() for fit in fits), strict=True)
    return manifest.with_fields(
        slope=slope, offset=offset, threshold=[each.threshold() for each in curves]
    )
