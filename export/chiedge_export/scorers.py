"""Finding the smallest feature map that stands in for an exact kernel."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from chiedge_calibration.matching import Floats
from chiedge_export.graphs import scorer_graph
from chiedge_export.validation import Comparison, compare, compare_labels
from chiedge_export.windows import ClassWindows, candidates_of, shots_of
from chiedge_runtime.graphs import DESCRIPTORS, open_graph
from chiedge_runtime.kernels.tables import U8
from chiedge_runtime.manifest import NO_BAR, Manifest, with_fields
from chiedge_runtime.weights import Arrays
from chiedge_training.chi2_kernel import Chi2Svm
from chiedge_training.classifier.images import describe_images
from chiedge_training.data import Sample
from chiedge_training.feature_map import Chi2Map
from chiedge_training.run_folder import TrainedClassifier

FITTING_WINDOWS, CHECKING_WINDOWS, MOST_SHOTS = 4000, 1500, 40
TRIED = 12  # images that tell how many candidates a shot gives
FITTING_IMAGES, CHECKING_IMAGES = 1500, 200
GOOD_SPEARMAN = 0.985  # the smallest map is enlarged if it is under this, even if it passes


class MapSize(NamedTuple):
    terms: int
    rank: int


MAP_SIZES = (MapSize(2, 28), MapSize(3, 124), MapSize(4, 380), MapSize(8, 380))


class Attempt(NamedTuple):
    """A graph, and its comparison with the exact kernel for each class that it scores."""

    size: MapSize
    graph: bytes
    comparisons: list[Comparison]

    @property
    def passed(self) -> bool:
        return not any(each.fault() for each in self.comparisons)

    @property
    def spearman(self) -> float:
        return float(np.mean([each.spearman for each in self.comparisons]))


def run_graph(graph: bytes, descriptors: U8) -> Any:
    session = open_graph(graph)
    blocks = np.array_split(descriptors, len(descriptors) // 64 + 1)
    return np.concatenate([session.run(None, {DESCRIPTORS: block})[0] for block in blocks])


def _smallest(tried: Iterable[Attempt]) -> Attempt:
    """The first that is good, or else the best that passes, or else the last."""
    attempts = []
    for last in tried:
        attempts.append(last)
        if last.passed and (last.spearman >= GOOD_SPEARMAN or len(attempts) > 1):
            break
    passed = [each for each in attempts if each.passed]
    return max(passed, key=lambda each: each.spearman) if passed else attempts[-1]


class Images(NamedTuple):
    """A run's stored images, and whether mirror images are fair to show."""

    fitting: Sequence[Sample]
    held_back: Sequence[Sample]
    mirror: bool


def _candidates(
    manifest: Manifest,
    arrays: Arrays,
    label: int,
    samples: Sequence[Sample],
    wanted: int,
    **how: bool,
) -> tuple[ClassWindows, list[Sample], int]:
    first, _ = candidates_of(shots_of(samples[:TRIED], 1, **how), manifest, arrays, label)
    usual = len(first.descriptors) / len(samples[:TRIED])
    if usual < 2:  # in plain scenes, too few windows pass the bar to learn from or to rank
        manifest = with_fields(manifest, bar=[NO_BAR] * len(manifest.classes))
        usual = manifest.classes[label].candidates
    copies = min(math.ceil(wanted / (len(samples) * usual)), MOST_SHOTS)
    return *candidates_of(shots_of(samples, copies, **how), manifest, arrays, label), copies


def fitting_windows(
    manifest: Manifest,
    arrays: Arrays,
    label: int,
    svm: Chi2Svm,
    samples: Sequence[Sample],
    mirror: bool,
) -> tuple[U8, Floats]:
    """The best candidates of fresh shots, shuffled, and their exact scores."""
    found, _, _ = _candidates(
        manifest, arrays, label, samples, FITTING_WINDOWS, fresh=True, mirror=mirror
    )
    windows = found.descriptors[np.argsort(-found.scored.filtered, kind="stable")[:FITTING_WINDOWS]]
    windows = np.random.default_rng(0).permutation(windows)
    return windows, svm.predict(windows)[:, :1]


def export_scorer(
    manifest: Manifest,
    arrays: Arrays,
    label: int,
    svm: Chi2Svm,
    images: Images,
    sizes: Sequence[MapSize],
) -> Attempt:
    windows, targets = fitting_windows(manifest, arrays, label, svm, images.fitting, images.mirror)
    found, truths, copies = _candidates(
        manifest,
        arrays,
        label,
        images.held_back,
        CHECKING_WINDOWS,
        fresh=False,
        mirror=images.mirror,
    )
    exact = svm.predict(found.descriptors)

    def attempt(size: MapSize) -> Attempt:
        graph = scorer_graph(Chi2Map(svm.expansion, *size).fit(windows, targets))
        exported = run_graph(graph, found.descriptors)
        return Attempt(
            size, graph, [compare(manifest, label, found.scored, exact, exported, truths, copies)]
        )

    return _smallest(map(attempt, sizes))


def export_classifier(
    classifier: TrainedClassifier, images: Images, sizes: Sequence[MapSize]
) -> Attempt:
    """A map that is centred on the support images mostly does. For images that are much alike,
    its linear layer has to be refitted on fresh shots, which take long to describe. For varied
    ones that does harm: the shots lie nearer to the support images than any new image will."""
    manifest, words, svm = classifier

    def scored(samples: Sequence[Sample], wanted: int, *, fresh: bool) -> tuple[U8, Floats, int]:
        copies = min(-(-wanted // len(samples)), MOST_SHOTS)
        shots = shots_of(samples, copies, fresh=fresh, mirror=images.mirror)
        descriptors = describe_images(shots, manifest.bags, words)
        # A copy of the SVM, so that its large cache does not stay.
        return descriptors, dataclasses.replace(svm).predict(descriptors), copies

    descriptors, exact, copies = scored(images.held_back, CHECKING_IMAGES, fresh=False)
    truths = [sample for sample in images.held_back for _ in range(copies)]

    def attempt(size: MapSize, *fitting: Any) -> Attempt:
        graph = scorer_graph(Chi2Map(svm.expansion, *size).fit(*fitting))
        exported = run_graph(graph, descriptors)
        return Attempt(size, graph, compare_labels(manifest, exact, exported, truths, copies))

    @functools.cache
    def refitting() -> tuple[U8, Floats]:
        fresh, targets, _ = scored(images.fitting, FITTING_IMAGES, fresh=True)
        order = np.random.default_rng(0).permutation(len(fresh))
        return fresh[order], targets[order]

    def attempts() -> Iterator[Attempt]:
        for size in sizes:
            yield attempt(size, svm.support)
            yield attempt(size, *refitting())

    return _smallest(attempts())
