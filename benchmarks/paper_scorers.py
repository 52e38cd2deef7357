"""The `paper` preset's candidates in `val`, scored by an exported map for each χ² row of Table 1.

The maps are not checked against the exact kernels: with 200 candidates a class, that takes long.
"""

from collections.abc import Sequence
from pathlib import Path

import click
import joblib
import numpy as np

from chiedge_calibration.tuning import ScoredCandidates
from chiedge_export.scorers import ACCURATE_MAP_SIZES, graph_centred_on_support
from chiedge_runtime.execution.engine import Engine
from chiedge_runtime.kernels.tables import SCORER_OUTPUTS, U8
from chiedge_runtime.memory import Arrays
from chiedge_runtime.model.graphs import Graph
from chiedge_runtime.model.manifest import Manifest
from chiedge_training.data import Sample, load_dataset
from chiedge_training.kernel_map.chi2_kernel import Chi2Svm, choose_gamma
from chiedge_training.layout import relabel
from chiedge_training.parallel import IMAGES_PER_TASK, run_tasks
from chiedge_training.run.cache import FILE, Cache, content_key, image_keys
from chiedge_training.run.folder import Run
from chiedge_training.scorer.candidates import POSITIVE, LabelledCandidates, earlier_examples
from chiedge_training.scorer.solvers import fit_objectness, kernel_with
from chiedge_training.scorer.train import mined_negatives
from chiedge_training.settings import PAPER

ROWS = "χ², HOG + BOF", "χ², HOG", "χ², BOF"  # the first is the run's own SVM
# A channel alone has twice its γ, so that the kernel's mean exponent is that of both together.
GAMMA_ALONE = 2 * PAPER.scorer.gamma

Scorer = tuple[slice, Graph]  # its part of the descriptor, and its graph


def _svm_on_one_channel(candidates: LabelledCandidates, descriptors: U8) -> Chi2Svm:
    """From the run's examples, with negatives that are mined for it."""
    candidates = candidates[candidates.roles > 0]
    gamma = GAMMA_ALONE * choose_gamma(descriptors, [descriptors.shape[1]])
    negatives = mined_negatives(candidates, descriptors, gamma, candidates.filter_score, PAPER)
    rows = np.r_[np.flatnonzero(candidates.has(POSITIVE)), negatives]
    kernel = kernel_with(descriptors[rows], len(rows), gamma)
    weights, bias = fit_objectness(kernel, candidates.has(POSITIVE)[rows], np.ones(len(rows), bool))
    support, no_box_correction = weights[:, 0] != 0, (np.zeros((len(gamma), 4)), np.zeros(4))
    return Chi2Svm(descriptors[rows[support]], weights[support], bias, gamma, *no_box_correction)


def _exported(svm: Chi2Svm, part: slice) -> Scorer:
    """With the map that `export` would try first."""
    graph = graph_centred_on_support(svm, ACCURATE_MAP_SIZES[0])
    return part, Graph(graph, svm.support.shape[1], SCORER_OUTPUTS, "the scorer")


def _scorers(run: Run, folder: Path, train: Sequence[Sample]) -> list[list[Scorer]]:
    """For each class, one for each of ROWS."""
    assert run.detector
    manifest, _, own_svms, _ = run.detector
    if not (folder / FILE).exists():
        raise click.ClickException(f"{folder} has lost its examples: delete {folder.parent}")
    cache = Cache(image_keys(train, list(map(content_key, train))))
    cache.read(folder)
    scorers = []
    for class_id, own in enumerate(own_svms):
        hog_length, _ = manifest.scorer_layout(class_id).lengths.values()
        parts = slice(None), slice(hog_length), slice(hog_length, None)
        candidates, descriptors = earlier_examples(cache, class_id, list(range(len(train))))
        svms = [own, *(_svm_on_one_channel(candidates, descriptors[:, p]) for p in parts[1:])]
        tasks = zip(svms, parts, strict=True)
        scorers.append(list(run_tasks("fitting feature maps", _exported, tasks)))
    return scorers


def _score(
    samples: Sequence[Sample],
    first: int,
    manifest: Manifest,
    weights: Arrays,
    scorers: list[list[Scorer]],
) -> ScoredCandidates:
    engine, parts = Engine(manifest, weights), []
    for image, sample in enumerate(samples, first):
        engine.load(sample.read())
        proposed = engine.propose()
        for class_id, of_class in enumerate(scorers):
            found = proposed[proposed.group == class_id]
            descriptors = engine.describe(manifest.scorer_layout(class_id), found.xyxy)
            scores = [graph.predict(descriptors[:, part].copy())[:, 0] for part, graph in of_class]
            numbers = np.full(len(found), image), np.arange(len(found))
            parts.append(ScoredCandidates.of(found, manifest, *numbers, np.column_stack(scores)))
    return ScoredCandidates.join(parts)


def _scored(data: Path, folder: Path, key: str) -> ScoredCandidates:
    run = Run.read(folder / "run")
    assert run.detector
    manifest, weights = run.detector.manifest, run.detector.weights
    train, val = (
        relabel(load_dataset(data, [split]), manifest.class_names) for split in ("train", "val")
    )
    scorers = _scorers(run, folder / "run", train)
    tasks = [
        (val[first : first + IMAGES_PER_TASK], first, manifest, weights, scorers)
        for first in range(0, len(val), IMAGES_PER_TASK)
    ]
    return ScoredCandidates.join(list(run_tasks("scoring val", _score, tasks)))


def scored_val(data: Path, folder: Path, key: str) -> dict[str, ScoredCandidates]:
    """For each of ROWS. Two benchmarks need them, so `folder` keeps them for the same `key`."""
    scored = joblib.Memory(folder / "scored", verbose=0).cache(_scored)(data, folder, key)
    padding = (0, 0), (0, SCORER_OUTPUTS - 1)
    return {
        row: scored.replace(outputs=np.pad(scored.outputs[:, column, None], padding))
        for column, row in enumerate(ROWS)
    }
