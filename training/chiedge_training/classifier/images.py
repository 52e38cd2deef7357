"""Describing many images."""

from collections.abc import Iterator, Sequence

import numpy as np

from chiedge_runtime.classifier.channels import Bags, Source
from chiedge_runtime.classifier.describer import Describer
from chiedge_runtime.kernels.tables import U8
from chiedge_runtime.picture import Picture
from chiedge_runtime.weights import Arrays
from chiedge_training.parallel import in_groups, run_tasks
from chiedge_training.shots import Shot, taken

TIMED_IMAGES = 15
IMAGES_PER_TASK = 48  # each task arranges the vocabularies anew


def _describe(shots: Sequence[Shot], bags: Bags, words: Arrays) -> U8:
    describer = Describer(bags, words)
    return np.array([describer.describe(Picture.of(image)).copy() for _, image, _ in taken(shots)])


def _time(shots: Sequence[Shot], bags: Bags, words: Arrays) -> Arrays:
    describer, times = Describer(bags, words), []
    parts: list[str | Source] = [part for each in bags.sources for part in (each.sampler, each)]
    for _, image, _ in taken(shots):
        describer.seconds.clear()
        describer.describe(Picture.of(image))
        times.append([describer.seconds[part] for part in parts])
    medians = 1000 * np.median(times, 0)
    return {str(part): np.array(ms) for part, ms in zip(parts, medians, strict=True)}


def time_channels(shots: Sequence[Shot], bags: Bags, words: Arrays) -> Iterator[Arrays]:
    """The median ms of each sampler and each source, on one thread of this machine."""
    return run_tasks("timing channels", _time, [(shots[:TIMED_IMAGES], bags, words)])


def describe_images(shots: Sequence[Shot], bags: Bags, words: Arrays) -> U8:
    """(shots, length)."""
    tasks = [(group, bags, words) for group in in_groups(shots, IMAGES_PER_TASK)]
    return np.concatenate(list(run_tasks("describing images", _describe, tasks)))
