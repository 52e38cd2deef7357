"""Finding the smallest feature map that stands in for an exact kernel."""

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from chiedge_calibration.tuning import ScoredCandidates
from chiedge_export.graphs import scorer_graph
from chiedge_export.validation import Comparison, GroupComparer, compare_labels
from chiedge_export.windows import (
    MAX_COPIES_PER_IMAGE,
    GroupWindows,
    Windows,
    augmented_copies,
    find_windows,
)
from chiedge_runtime.boxes import Floats
from chiedge_runtime.kernels.tables import U8
from chiedge_runtime.model.bags import Bags
from chiedge_runtime.model.graphs import DESCRIPTORS, open_graph
from chiedge_training.classifier.images import describe_images
from chiedge_training.data import Sample
from chiedge_training.kernel_map.chi2_kernel import Chi2Svm, Expansion
from chiedge_training.kernel_map.feature_map import COMPACT_DIMENSIONS, Chi2Map
from chiedge_training.parallel import run_tasks
from chiedge_training.run.folder import TrainedClassifier, TrainedDetector

FITTING_WINDOWS, CHECKING_WINDOWS = 2000, 1000
FITTING_IMAGES, CHECKING_IMAGES = 1500, 200
ROWS_PER_TASK = 256
PROJECTION_BYTES = 5 << 20  # of the first map that is tried for a classifier
GOOD_SPEARMAN = 0.985  # the smallest map is enlarged if it is under this, even if it passes


class MapSize(NamedTuple):
    terms: int
    rank: int


MAP_SIZES = (MapSize(2, 28), MapSize(2, 64), MapSize(3, 124), MapSize(4, 380), MapSize(8, 380))
# For a run that is meant for accuracy. With the first, twenty groups take about 20 MB.
ACCURATE_MAP_SIZES = (MapSize(3, 112), MapSize(3, 160), *MAP_SIZES[3:])


class Attempt(NamedTuple):
    """A graph, and its comparison with the exact kernel for each class that it scores."""

    size: MapSize
    graph: bytes
    comparisons: list[Comparison]

    @property
    def passed(self) -> bool:
        return not any(comparison.fault() for comparison in self.comparisons)

    @property
    def spearman(self) -> float:
        return float(np.mean([comparison.spearman for comparison in self.comparisons]))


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
    passed = [attempt for attempt in attempts if attempt.passed]
    return max(passed, key=lambda attempt: attempt.spearman) if passed else attempts[-1]


class Images(NamedTuple):
    """A run's stored images, and whether augmentation may mirror them."""

    fitting: Sequence[Sample]
    held_back: Sequence[Sample]
    mirror: bool


class ExportedGroup(NamedTuple):
    """An expert's comparisons hold the curves of the whole exported group."""

    scorer: Attempt
    expert: Attempt | None


class _Scoring(NamedTuple):
    """An SVM, the descriptors that fit its maps, those that check them, and their sizes."""

    svm: Chi2Svm
    fitting: U8
    checking: U8
    sizes: Sequence[MapSize]


class _Started(NamedTuple):
    """A `_Scoring`'s first map, not yet refitted, and its exact outputs."""

    first_map: Chi2Map
    fitting_outputs: Floats
    checking_outputs: Floats


def _fitted_map(svm: Expansion, descriptors: U8, size: MapSize) -> Chi2Map:
    return Chi2Map(svm, *size).fit(descriptors)


def graph_centred_on_support(svm: Chi2Svm, size: MapSize) -> bytes:
    """For an SVM that has learnt from windows of every rank. It is not refitted.

    Among so many candidates, a fair sample holds hardly any objects, and a map that is fitted to it
    misranks just the few windows that decide the AP. The support vectors are such windows.
    """
    sample = np.random.default_rng(0).permutation(svm.support)[:FITTING_WINDOWS]
    return scorer_graph(_fitted_map(svm.expansion, sample, size))


def _start(scorings: Sequence[_Scoring]) -> list[_Started]:
    """Fitting a map is one long task, so the other workers score exactly in the meantime."""
    fits = [(_fitted_map, svm.expansion, fitting, sizes[0]) for svm, fitting, _, sizes in scorings]
    predictions = [
        [(svm.predict, block) for block in np.array_split(rows, len(rows) // ROWS_PER_TASK + 1)]
        for svm, fitting, checking, _ in scorings
        for rows in (fitting, checking)
    ]
    tasks: list[Any] = [*fits, *itertools.chain(*predictions)]
    results = iter(list(run_tasks("scoring exactly", operator.call, tasks)))
    maps = [next(results) for _ in fits]
    outputs = [np.concatenate([next(results) for _ in blocks]) for blocks in predictions]
    return list(map(_Started, maps, outputs[::2], outputs[1::2]))


def _graphs(scoring: _Scoring, started: _Started) -> Iterator[tuple[MapSize, bytes]]:
    fitted = started.first_map
    for index, size in enumerate(scoring.sizes):
        if index:
            larger = Chi2Map(scoring.svm.expansion, *size).sharing_work_with(fitted)
            fitted = larger.fit(scoring.fitting)
        yield size, scorer_graph(fitted.refit(scoring.fitting, started.fitting_outputs))


def _export_group(
    detector: TrainedDetector,
    group: int,
    fitting: GroupWindows,
    checking: Windows,
    sizes: Sequence[MapSize],
    support_first: bool = False,
) -> ExportedGroup:
    manifest, svm, expert = detector.manifest, detector.svms[group], detector.experts.get(group)
    scored, descriptors, for_expert = checking.groups[group]

    def with_outputs(outputs: Floats, expert_scores: Floats | None) -> ScoredCandidates:
        return ScoredCandidates.of(
            scored, manifest, scored.image, scored.rank, outputs, expert_scores
        )

    fitting = fitting.sampled(FITTING_WINDOWS)
    scorings = [_Scoring(svm, fitting.descriptors, descriptors, sizes)]
    if expert:
        # An expert's low γ leaves little to the projection, so a term gains it more than rank.
        longer = [size._replace(terms=size.terms + 1) for size in sizes]
        scorings.append(_Scoring(expert, fitting.expert_descriptors, for_expert, longer))
    started = _start(scorings)
    exact_expert = started[1].checking_outputs if expert else None
    exact = with_outputs(started[0].checking_outputs, exact_expert)
    comparer = GroupComparer(manifest, group, exact, checking.images, checking.copies)

    def checked(size: MapSize, graph: bytes) -> Attempt:
        exported = with_outputs(run_graph(graph, descriptors), exact_expert)
        return Attempt(size, graph, comparer.of_scorer(exported))

    centred = (checked(size, graph_centred_on_support(svm, size)) for size in sizes)
    scorer = next((each for each in centred if each.passed), None) if support_first else None
    if scorer is None:
        scorer = _smallest(itertools.starmap(checked, _graphs(scorings[0], started[0])))
    if not expert:
        return ExportedGroup(scorer, None)
    outputs = run_graph(scorer.graph, descriptors)
    attempts = (
        Attempt(
            size, graph, comparer.of_expert(with_outputs(outputs, run_graph(graph, for_expert)))
        )
        for size, graph in _graphs(scorings[1], started[1])
    )
    return ExportedGroup(scorer, _smallest(attempts))


def export_groups(
    detector: TrainedDetector, images: Images, sizes: Sequence[MapSize], *, support_first: bool
) -> list[ExportedGroup]:
    """Fits each map on fresh copies of the fitting images, and checks it on the held-back ones.

    With `support_first`, maps that are centred on the support vectors are tried before those.
    """
    find = functools.partial(
        find_windows, detector.manifest, detector.weights, mirror=images.mirror
    )
    fitting = find(images.fitting, FITTING_WINDOWS, fresh=True).groups
    checking = find(images.held_back, CHECKING_WINDOWS, fresh=False)
    tasks = [
        (detector, group, windows, checking, sizes, support_first)
        for group, windows in enumerate(fitting)
    ]
    return list(run_tasks("fitting feature maps", _export_group, tasks))


def classifier_sizes(bags: Bags) -> list[MapSize]:
    """The maps to try where accuracy comes before speed. A longer descriptor has a lower rank.

    A Fisher vector's bytes lie near one value, where χ² is nearly quadratic. Counts need 3 terms.
    """
    terms = 2 if all(source.is_fisher for source in bags.sources) else 3
    rank = min(max(PROJECTION_BYTES // bags.length, MAP_SIZES[0].rank), MAP_SIZES[2].rank)
    return [MapSize(terms, rank), MapSize(terms + 1, 2 * rank), *MAP_SIZES[3:]]


def export_classifier(
    classifier: TrainedClassifier, images: Images, sizes: Sequence[MapSize]
) -> Attempt:
    """Tries each size of map centred on the support images, and then refitted.

    Centring is usually enough. Where the images are much alike, the linear layer has to be refitted
    on fresh augmented copies, which take long to describe. Where they vary, that does harm, since
    the copies lie nearer to the support images than any new image will.
    """
    manifest, words, svm = classifier
    compact = manifest.bags.length > COMPACT_DIMENSIONS  # with fewer, floats are small and faster

    def scored(samples: Sequence[Sample], wanted: int, *, fresh: bool) -> tuple[U8, Floats, int]:
        copies = min(-(-wanted // len(samples)), MAX_COPIES_PER_IMAGE)
        augmented = augmented_copies(samples, copies, fresh=fresh, mirror=images.mirror)
        descriptors = describe_images(augmented, manifest.bags, words)
        return descriptors, svm.predict(descriptors, cache=False), copies

    descriptors, exact, copies = scored(images.held_back, CHECKING_IMAGES, fresh=False)
    labelled = [sample for sample in images.held_back for _ in range(copies)]

    def attempt(size: MapSize, fitting: U8, targets: Floats | None = None) -> Attempt:
        graph = scorer_graph(Chi2Map(svm.expansion, *size, compact=compact).fit(fitting, targets))
        exported = run_graph(graph, descriptors)
        return Attempt(size, graph, compare_labels(manifest, exact, exported, labelled, copies))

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
