"""A vocabulary for each source of local descriptors, by k-means."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import pairwise_distances, pairwise_distances_argmin

from chiedge_runtime.classifier.channels import LENGTHS, Bags, Source
from chiedge_runtime.classifier.describer import Describer
from chiedge_runtime.classifier.words import array_name
from chiedge_runtime.kernels.tables import FULL, LOCAL_LENGTH, U8
from chiedge_runtime.picture import Picture
from chiedge_runtime.weights import Arrays
from chiedge_training.parallel import in_groups, run_tasks
from chiedge_training.shots import Shot, taken
from chiedge_training.vocabulary import k_means

IMAGES, SAMPLES_PER_WORD, LEAST_SAMPLES = 200, 25, 20_000


def _sample(shots: Sequence[Shot], bags: Bags, count: int) -> list[U8]:
    """For each source, up to `count` descriptors from each shot."""
    describer = Describer(bags)
    chosen: dict[Source, list[U8]] = {source: [] for source in bags.sources}
    for shot, pixels, _ in taken(shots):
        found: dict[Source, list[U8]] = {source: [] for source in chosen}
        for source, (flat, _, size, _) in describer.local_descriptors(Picture.of(pixels)):
            rows = flat[: size * LOCAL_LENGTH].reshape(size, LOCAL_LENGTH)
            found[source].append(rows[:, : LENGTHS[source.descriptor]].copy())
        for source, own in found.items():
            chosen[source].append(shot.random(7).permutation(np.concatenate(own))[:count])
    return [np.concatenate(own) for own in chosen.values()]


def _fit(source: Source, samples: U8, bags: Bags, seed: int) -> Arrays:
    """A coarse centre lists the words that its descriptors are most often nearest to."""
    (coarse, listed), random = bags.search, np.random.default_rng(seed)
    points = random.permutation(samples).astype(np.float32)
    words, centres = (
        k_means(own, count, seed).round().clip(0, FULL)
        for own, count in ((points, bags.image_words), (points[:LEAST_SAMPLES], coarse))
    )
    apart = pairwise_distances(centres, words)
    votes = -apart / (apart.max() + 1)  # where the samples say nothing, the nearer words
    if len(points):
        np.add.at(
            votes, tuple(pairwise_distances_argmin(points, each) for each in (centres, words)), 1
        )
    best = np.argsort(-votes, kind="stable")[:, np.arange(listed) % len(words)]
    return {
        array_name(source, "words"): words.astype(np.int8),
        array_name(source, "centres"): centres.astype(np.int8),
        array_name(source, "shortlists"): best.astype(np.int32, order="C"),
    }


def learn_words(shots: Sequence[Shot], bags: Bags, seed: int) -> Arrays:
    shots = shots[:: -(-len(shots) // IMAGES)]
    count = -(-max(SAMPLES_PER_WORD * bags.image_words, LEAST_SAMPLES) // len(shots))
    found = run_tasks("sampling images", _sample, [(g, bags, count) for g in in_groups(shots)])
    tasks = [
        (source, np.concatenate(parts), bags, seed)
        for source, *parts in zip(bags.sources, *found, strict=True)
    ]
    fitted = run_tasks("learning image words", _fit, tasks)
    return {name: array for own in fitted for name, array in own.items()}
