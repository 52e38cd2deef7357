"""The candidates of a run's stored images, with their descriptors."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chiedge_calibration.tuning import Scored
from chiedge_runtime.engine import Engine
from chiedge_runtime.kernels.tables import U8
from chiedge_runtime.manifest import Manifest
from chiedge_runtime.weights import Arrays
from chiedge_training.data import Sample
from chiedge_training.shots import MOST_COPIES, Shot, taken


class ClassWindows(NamedTuple):
    """One class's candidates. The outputs in `scored` are still zero."""

    scored: Scored
    descriptors: U8


def shots_of(samples: Sequence[Sample], copies: int, *, fresh: bool, mirror: bool) -> list[Shot]:
    """Each sample as it is, then jittered. `fresh` shots all differ from any that training used."""
    first = MOST_COPIES if fresh else 0
    return [
        Shot(sample, image, 0, first + copy, mirror and copy % 2 == 1, fresh or copy > 0, 0)
        for image, sample in enumerate(samples)
        for copy in range(copies)
    ]


def candidates_of(
    shots: Sequence[Shot], manifest: Manifest, arrays: Arrays, label: int
) -> tuple[ClassWindows, list[Sample]]:
    """One class's candidates in the shots, and the shots' labels. Only its own filters are run."""
    first = sum(len(each.views) for each in manifest.classes[:label])
    each = manifest.classes[label]
    own = dict(arrays)
    own |= {f"filter_{i}": arrays[f"filter_{first + i}"] for i in range(len(each.views))}
    own |= {
        name: arrays[name][first:][: len(each.views)] for name in ("filter_gain", "filter_bias")
    }
    engine = Engine(dataclasses.replace(manifest, classes=(each,)), own)
    parts, descriptors, truths = [], [], []
    for image, (_, pixels, truth) in enumerate(taken(shots)):
        engine.load(pixels)
        found = engine.propose()
        count = len(found.scores)
        parts.append(
            Scored(
                np.full(count, image, np.int32),
                found.places[:, 0] + first,
                np.arange(count, dtype=np.int32),
                found.boxes.copy(),
                found.scores.copy(),
                np.zeros((count, 5), np.float32),
            )
        )
        descriptors.append(engine.describe(0, found.boxes))
        truths.append(truth)
    return ClassWindows(Scored.join(parts), np.concatenate(descriptors)), truths
