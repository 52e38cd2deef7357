"""The second stage: an exact χ² SVM for each class (section 3.2.3).

Hard negatives are found through the feature map, which makes a pass over all candidates cheap.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score

from chiedge_calibration.matching import Floats
from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.kernels.tables import U8
from chiedge_runtime.manifest import Manifest
from chiedge_runtime.weights import Arrays
from chiedge_training.box_regression import fit_box_regression
from chiedge_training.candidates import measure_windows
from chiedge_training.chi2_kernel import Chi2Svm, choose_gamma, kernel_matrix
from chiedge_training.feature_map import Chi2Map
from chiedge_training.parallel import run_tasks
from chiedge_training.settings import Settings
from chiedge_training.shots import TRIAL, Shot
from chiedge_training.stages import Stages
from chiedge_training.svm import fit_svm
from chiedge_training.windows import Windows
from chiedge_training.working_set import CHECKED, Roles, WorkingSet, held_back_candidates

C_CHOICES = (10.0, 2.0)
MINING_MAP = 2, 28  # terms and rank


class Trained(NamedTuple):
    """One class's result.

    Attributes:
        svm: the final one.
        windows: candidates of the held-back images.
        outputs: the trial SVM's (n, 5) for `windows`.
    """

    svm: Chi2Svm
    windows: Windows
    outputs: Floats


def _kernel(descriptors: U8, channels: dict[str, int], settings: Settings) -> tuple[Floats, Floats]:
    weights = [1 if name == "hog" else getattr(settings, f"{name}_weight") for name in channels]
    lengths = list(channels.values())
    gamma = choose_gamma(descriptors, lengths) * settings.gamma
    gamma *= np.repeat(weights, lengths)
    return gamma, kernel_matrix(descriptors, gamma)


def _svm(descriptors: U8, gamma: Floats, fit: tuple[Floats, float], boxes: Any) -> Chi2Svm:
    support = np.flatnonzero(fit[0])
    return Chi2Svm(descriptors[support], fit[0][support], fit[1], gamma, *boxes)


def _fit_for_mining(
    descriptors: U8, roles: Roles, channels: dict[str, int], settings: Settings
) -> Sequence[tuple[Any, Floats]]:
    """For the trial and the final model: a quick scorer, and the weight of each example."""
    gamma, kernel = _kernel(descriptors, channels, settings)
    typical, results = descriptors[:: -(-len(kernel) // 1000)], []
    for rows in (roles.trial, roles.final):
        fit = fit_svm(kernel, roles.positive, rows, C_CHOICES[0])
        svm = _svm(descriptors, gamma, fit, (np.zeros((len(gamma), 4)), np.zeros(4)))
        results.append((Chi2Map(svm.expansion, *MINING_MAP).fit(typical), fit[0]))
    return results


def _fit_final(
    windows: Windows, descriptors: U8, roles: Roles, channels: dict[str, int], settings: Settings
) -> Trained:
    working, unseen = roles.trial | roles.final, windows["fold"] < TRIAL
    examples, positive, held_back = descriptors[working], roles.positive[working], unseen[working]
    gamma, kernel = _kernel(examples, channels, settings)

    def quality(weights: Floats) -> float:
        if not positive[held_back].any():
            return 0
        return float(average_precision_score(positive[held_back], kernel[held_back] @ weights))

    tried = {c: fit_svm(kernel, positive, roles.trial[working], c) for c in C_CHOICES}
    c = max(C_CHOICES, key=lambda c: quality(tried[c][0]))
    final, boxed = fit_svm(kernel, positive, roles.final[working], c), roles.boxed
    corrections = fit_box_regression(descriptors[boxed], windows["shift"][boxed], unseen[boxed])
    trial = _svm(examples, gamma, tried[c], corrections[0])
    outputs = trial.predict(descriptors[roles.checked]).astype(np.float32)
    svm = _svm(examples, gamma, final, corrections[1])
    return Trained(svm, windows[roles.checked], outputs)


def train_scorers(
    shots: Sequence[Shot],
    manifest: Manifest,
    arrays: Arrays,
    windows: Sequence[Windows],
    settings: Settings,
    stages: Stages,
) -> list[Trained]:
    random = np.random.default_rng([settings.seed, 2])
    selections = [WorkingSet(own, settings, random) for own in windows]
    for name, selection in zip(manifest.class_names, selections, strict=True):
        if fault := selection.fault():
            raise ChiedgeError(f"cannot train {name!r}: {fault}; --classes can leave it out")

    def tasks(*, last: bool) -> list[tuple[Any, ...]]:
        chosen = [each.chosen(last=last) for each in selections]
        used = [own[rows] for own, (rows, _) in zip(windows, chosen, strict=True)]
        return [
            (used[c], descriptors, chosen[c][1], manifest.channels(c), settings)
            for c, descriptors in enumerate(measure_windows(shots, manifest, arrays, used))
        ]

    def mine() -> Iterator[Arrays]:
        own = [task[1:] for task in tasks(last=False)]
        fits = list(run_tasks("training χ² SVMs", _fit_for_mining, own))
        scorers = [[scorer for scorer, _ in pair] for pair in fits]
        scored = [own[each.scored] for own, each in zip(windows, selections, strict=True)]
        scores = measure_windows(shots, manifest, arrays, scored, scorers)
        for each, pair, found in zip(selections, fits, scores, strict=True):
            yield each.mined([weights for _, weights in pair], found)

    def finish() -> Iterator[Arrays]:
        for result in run_tasks("training χ² SVMs", _fit_final, tasks(last=True)):
            yield result.svm.to_arrays()
            yield {"windows": result.windows, "outputs": result.outputs}

    # Without mining, one pass still has to tell which of too many candidates matter to calibration.
    crowded = any(len(held_back_candidates(own)) > CHECKED for own in windows)
    for done in range(max(settings.scorer_rounds, crowded)):
        for each, state in zip(selections, stages.keep(f"mining-{done + 1}", mine), strict=True):
            each.state = state
    stored = stages.keep("scorers", finish)
    return [
        Trained(Chi2Svm.from_arrays(svm), **rest)
        for svm, rest in zip(stored[::2], stored[1::2], strict=True)
    ]
