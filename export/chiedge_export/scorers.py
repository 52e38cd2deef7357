"""Finding the smallest feature map that stands in for one class's exact kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from chiedge_export.graphs import scorer_graph
from chiedge_export.validation import Comparison, compare
from chiedge_export.windows import candidates_of, shots_of
from chiedge_runtime.graphs import DESCRIPTORS, open_graph
from chiedge_runtime.kernels.tables import U8
from chiedge_runtime.manifest import Manifest
from chiedge_runtime.weights import Arrays
from chiedge_training.chi2_kernel import Chi2Svm
from chiedge_training.data import Sample
from chiedge_training.feature_map import approximate

FITTING_WINDOWS, CHECKING_WINDOWS = 5000, 1500
GOOD_SPEARMAN = 0.98  # the smallest map is enlarged if it is under this, even if it passes


class MapSize(NamedTuple):
    terms: int
    rank: int
    landmarks: int


MAP_SIZES = (MapSize(2, 60, 512), MapSize(3, 124, 1024), MapSize(4, 380, 2048))


class Stage(NamedTuple):
    """One class's exact kernel, with the filters that feed it."""

    arrays: Arrays
    svm: Chi2Svm


@dataclass(frozen=True, eq=False)
class Attempt:
    """A map of one size for both of a run's models.

    Attributes:
        written: the graph that is exported, against the final SVM.
        unseen: the same recipe against the trial SVM, which has not seen these images either.
    """

    size: MapSize
    graph: bytes
    trial_graph: bytes
    written: Comparison
    unseen: Comparison

    def fault(self) -> str:
        return self.written.fault() or self.unseen.fault()


def run_graph(graph: bytes, descriptors: U8) -> Any:
    session = open_graph(graph)
    blocks = np.array_split(descriptors, len(descriptors) // 256 + 1)
    return np.concatenate([session.run(None, {DESCRIPTORS: block})[0] for block in blocks])


def _copies(windows: int, images: int, manifest: Manifest, label: int) -> int:
    return min(-(-windows // (images * manifest.classes[label].candidates)), 40)


def export_scorer(
    manifest: Manifest,
    label: int,
    final: Stage,
    trial: Stage,
    fitting: Sequence[Sample],
    held_back: Sequence[Sample],
    mirror: bool,
    sizes: Sequence[MapSize],
) -> Attempt:
    """The first size that is good, or else the best that passes, or else the last."""
    copies = _copies(FITTING_WINDOWS, len(fitting), manifest, label)
    shots = shots_of(fitting, copies, fresh=True, mirror=mirror)
    found, _ = candidates_of(shots, manifest, trial.arrays, label)
    windows = found.descriptors[np.argsort(found.scored.rank, kind="stable")[:FITTING_WINDOWS]]
    windows = np.random.default_rng(0).permutation(windows)

    copies = _copies(CHECKING_WINDOWS, len(held_back), manifest, label)
    tests = []
    for stage, own_shots in (
        (final, shots_of(held_back, copies, fresh=True, mirror=mirror)),
        (trial, shots_of(held_back, 1, fresh=False, mirror=False)),
    ):
        found, truths = candidates_of(own_shots, manifest, stage.arrays, label)
        targets = stage.svm.predict(windows)[:, 0]
        tests.append((stage.svm, targets, found, stage.svm.predict(found.descriptors), truths))

    attempts = []
    for size in sizes:
        graphs, comparisons = [], []
        for svm, targets, found, exact, truths in tests:
            graphs.append(scorer_graph(approximate(svm, windows, *size, targets)))
            exported = run_graph(graphs[-1], found.descriptors)
            comparisons.append(compare(manifest, label, found.scored, exact, exported, truths))
        attempts.append(Attempt(size, graphs[0], graphs[1], comparisons[0], comparisons[1]))
        good = min(each.spearman for each in comparisons) >= GOOD_SPEARMAN
        if not attempts[-1].fault() and (good or len(attempts) > 1):
            break
    passed = [attempt for attempt in attempts if not attempt.fault()]
    return max(passed, key=lambda attempt: attempt.written.spearman) if passed else attempts[-1]
