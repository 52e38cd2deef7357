"""The run folder: the exact model, and all that `export` needs once the photos have moved.

It is one file, `run.npz`, so that it is replaced whole or not at all. docs/formats.md describes it.
"""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.files import replacing
from chiedge_runtime.kernels.tables import F32, U8
from chiedge_runtime.manifest import Manifest
from chiedge_runtime.model import Model
from chiedge_runtime.model_file import FEATURES, check_versions, refusing
from chiedge_runtime.plan import Footprint
from chiedge_runtime.weights import Arrays, check_arrays
from chiedge_training import stages
from chiedge_training.chi2_kernel import Chi2Svm
from chiedge_training.data import Sample

FORMAT = 1
FILE = "run.npz"
LABELS = ("boxes", "labels", "ignore", "crowd")


@dataclass(frozen=True, eq=False)
class StoredSample(Sample):
    """A sample that carries its own pixels, as a JPEG."""

    jpeg: U8 = dataclasses.field(kw_only=True)

    def read(self) -> NDArray[np.uint8]:
        return np.asarray(cv2.imdecode(self.jpeg, cv2.IMREAD_COLOR), np.uint8)

    @classmethod
    def of(cls, sample: Sample, original: Path) -> Self:
        jpeg = cv2.imencode(".jpg", sample.read(), [cv2.IMWRITE_JPEG_QUALITY, 92])[1]
        labels = (getattr(sample, name) for name in LABELS)
        name, size = Path(original.name), (sample.width, sample.height)
        return cls(name, *size, *labels, jpeg=np.asarray(jpeg, np.uint8))

    def to_arrays(self) -> Arrays:
        about = {"name": np.array(self.path.name), "size": np.array([self.width, self.height])}
        return about | {name: getattr(self, name) for name in (*LABELS, "jpeg")}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        labels = (arrays[name] for name in LABELS)
        return cls(
            Path(str(arrays["name"])), *arrays["size"].tolist(), *labels, jpeg=arrays["jpeg"]
        )


class Predictors:
    """A detector's second stage, from one object with `predict` for each class."""

    footprint = Footprint({})

    def __init__(self, predictors: Sequence[Any]) -> None:
        self._predictors = predictors

    def score(self, label: int, descriptors: U8, out: F32) -> None:
        out[:] = self._predictors[label].predict(descriptors)


@dataclass(frozen=True, eq=False)
class Run:
    """A trained detector with its exact kernel.

    Attributes:
        held_back: images that the SVMs have not seen, on which `export` validates.
        fitting: other images, on which it fits the feature map.
        about: the settings, and each class's AP in the trial model.
    """

    manifest: Manifest
    arrays: Arrays
    svms: list[Chi2Svm]
    fitting: list[StoredSample]
    held_back: list[StoredSample]
    about: dict[str, Any]

    @property
    def model(self) -> Model:
        return Model(self.manifest, self.arrays, Predictors(self.svms))

    def write(self, folder: Path) -> None:
        header = {"format": FORMAT, "features": FEATURES, "detector": self.manifest.to_json()}
        arrays = {"header": np.array(json.dumps(header | {"about": self.about}))}
        arrays |= stages.flatten([self.arrays], "filters/")
        for name in ("svms", "fitting", "held_back"):
            arrays |= stages.flatten([each.to_arrays() for each in getattr(self, name)], f"{name}/")
        with replacing(folder / FILE) as file:
            np.savez(file, allow_pickle=False, **arrays)

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / FILE).is_file():
            unfinished = (folder / stages.FOLDER).is_dir()
            cause = (
                "training has not finished: run it again" if unfinished else "no such run folder"
            )
            raise ChiedgeError(f"{folder}: {cause}")
        with refusing(folder / FILE, "run"), np.load(folder / FILE) as stored:
            header = json.loads(str(stored["header"]))
            check_versions(header, FORMAT)
            manifest = Manifest.from_json(header["detector"])
            [arrays] = stages.unflatten(stored, "filters/")
            svms = [Chi2Svm.from_arrays(each) for each in stages.unflatten(stored, "svms/")]
            fitting, held_back = (
                [StoredSample.from_arrays(each) for each in stages.unflatten(stored, prefix)]
                for prefix in ("fitting/", "held_back/")
            )
            lengths = [manifest.descriptor_length(c) for c in range(len(manifest.classes))]
            check_arrays(manifest, arrays)
            if [svm.support.shape[1] for svm in svms] != lengths:
                raise ChiedgeError("its SVMs do not match its manifest")
            return cls(manifest, arrays, svms, fitting, held_back, header["about"])


def check_output_folder(folder: Path) -> None:
    """Refuse a folder that holds anything but a run."""
    if folder.exists() and not folder.is_dir():
        raise ChiedgeError(f"{folder}: this is a file; a run needs a folder")
    is_run = (folder / FILE).exists() or (folder / stages.FOLDER).exists()
    if not is_run and folder.exists() and any(folder.iterdir()):
        raise ChiedgeError(f"{folder}: the folder is not empty and is not a run; choose a new one")
