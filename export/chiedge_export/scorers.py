"""Finding the smallest feature map that stands in for one class's exact kernel."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from chiedge_export.graphs import scorer_graph
from chiedge_export.validation import Comparison, compare
from chiedge_export.windows import candidates_of, shots_of
from chiedge_runtime.graphs import DESCRIPTORS, open_graph
from chiedge_runtime.kernels.tables import U8
from chiedge_training.data import Sample
from chiedge_training.feature_map import approximate
from chiedge_training.run_folder import Run

FITTING_WINDOWS, CHECKING_WINDOWS, MOST_SHOTS = 4000, 1500, 40
GOOD_SPEARMAN = 0.98  # the smallest map is enlarged if it is under this, even if it passes


class MapSize(NamedTuple):
    terms: int
    rank: int
    landmarks: int


MAP_SIZES = (MapSize(2, 60, 512), MapSize(3, 124, 1024), MapSize(4, 380, 2048))


class Attempt(NamedTuple):
    size: MapSize
    graph: bytes
    comparison: Comparison


def run_graph(graph: bytes, descriptors: U8) -> Any:
    session = open_graph(graph)
    blocks = np.array_split(descriptors, len(descriptors) // 256 + 1)
    return np.concatenate([session.run(None, {DESCRIPTORS: block})[0] for block in blocks])


def export_scorer(run: Run, label: int, sizes: Sequence[MapSize]) -> Attempt:
    """The first size that is good, or else the best that passes, or else the last.

    `run.svms` holds only this class's SVM.
    """
    manifest, [svm] = run.manifest, run.svms

    def candidates(samples: Sequence[Sample], wanted: int, *, fresh: bool) -> Any:
        copies = min(-(-wanted // (len(samples) * manifest.classes[label].candidates)), MOST_SHOTS)
        shots = shots_of(samples, copies, fresh=fresh, mirror=run.about["settings"]["mirror"])
        return *candidates_of(shots, manifest, run.arrays, label), copies

    found, _, _ = candidates(run.fitting, FITTING_WINDOWS, fresh=True)
    windows = found.descriptors[np.argsort(found.scored.rank, kind="stable")[:FITTING_WINDOWS]]
    windows = np.random.default_rng(0).permutation(windows)
    targets = svm.predict(windows)[:, 0]
    found, truths, copies = candidates(run.held_back, CHECKING_WINDOWS, fresh=False)
    exact, attempts = svm.predict(found.descriptors), []
    for size in sizes:
        graph = scorer_graph(approximate(svm, windows, *size, targets))
        exported = run_graph(graph, found.descriptors)
        comparison = compare(manifest, label, found.scored, exact, exported, truths, copies)
        attempts.append(Attempt(size, graph, comparison))
        if not comparison.fault() and (comparison.spearman >= GOOD_SPEARMAN or len(attempts) > 1):
            break
    passed = [attempt for attempt in attempts if not attempt.comparison.fault()]
    return max(passed, key=lambda attempt: attempt.comparison.spearman) if passed else attempts[-1]
