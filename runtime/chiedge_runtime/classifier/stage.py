"""From a frame to each class's confidence, by the image classifier alone."""

import numpy as np

from chiedge_runtime.classifier.describer import Describer
from chiedge_runtime.classifier.manifest import ClassifierManifest
from chiedge_runtime.decide import probability
from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.kernels import tables
from chiedge_runtime.model import ImageModel
from chiedge_runtime.picture import Picture


def calibrated(manifest: ClassifierManifest, scores: tables.F32) -> tables.F32:
    """(..., classes) SVM scores as probabilities."""
    slope, offset = np.array([(each.slope, each.offset) for each in manifest.classes], np.float32).T
    return probability(slope * scores + offset)


class ImageStage:
    """It is for one caller at a time.

    Attributes:
        held: its bytes, by name.
    """

    def __init__(self, model: ImageModel, budget: int | None) -> None:
        if budget is not None and model.manifest.bags.needs_opencv:
            raise ChiedgeError(
                "this model's classifier has channels that OpenCV computes, which cannot keep to a "
                "memory_budget; train it with --set 'channels=dense/*'"
            )
        self._model, self._describer = model, Describer(model.manifest.bags, model.arrays)
        self.held = {
            "image words and buffers": self._describer.nbytes,
            "classifier weights": model.scorer.nbytes,
        }

    def confidences(self, picture: Picture) -> tables.F32:
        [scores] = self._model.scorer.predict(self._describer.describe(picture)[None])
        return calibrated(self._model.manifest, scores)
