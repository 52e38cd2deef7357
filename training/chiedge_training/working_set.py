"""Which windows the second stage learns from.

An SVM's working set has a fixed size. It starts from the filter's false alarms, and each round
swaps its easy negatives for the windows that it gets most wrong.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chiedge_calibration.matching import MATCH, Floats
from chiedge_runtime.weights import Arrays
from chiedge_training.settings import Settings
from chiedge_training.shots import FINAL, TRIAL
from chiedge_training.windows import Windows

WELL_PLACED = 0.75
CHECKED = 8000  # of a class's held-back candidates, the hardest are kept for calibration

Rows = NDArray[np.int64]


class Roles(NamedTuple):
    """Masks over chosen windows: the positives, each model's examples, those that teach the box
    correction, and those to calibrate on."""

    positive: NDArray[np.bool_]
    trial: NDArray[np.bool_]
    final: NDArray[np.bool_]
    boxed: NDArray[np.bool_]
    checked: NDArray[np.bool_]


def _top(rows: Rows, priority: Floats, count: int) -> Rows:
    return rows[np.argsort(-priority[rows], kind="stable")[:count]]


def _positives(windows: Windows, count: int, random: np.random.Generator) -> Rows:
    """One window for each object of each shot: the filter's choice if it is well placed.

    Jittered copies fill up to `count`. A common class may have twice as many without them.
    """
    proposed = windows["rank"] >= 0
    rows = np.flatnonzero(windows["overlap"] >= np.where(proposed, WELL_PLACED, MATCH))
    rows = _top(rows, np.where(proposed, windows["filter"], -np.inf), len(rows))
    rows = rows[np.unique(windows[["image", "copy", "object"]][rows], return_index=True)[1]]
    count = max(count, min(int(np.sum(windows["copy"][rows] < 2)), 2 * count))
    return _top(rows, random.random(len(windows)) - windows["copy"], count)


def _negatives(windows: Windows, settings: Settings) -> Rows:
    return np.flatnonzero((windows["rank"] >= 0) & (windows["touch"] < settings.negative_overlap))


def held_back_candidates(windows: Windows) -> Rows:
    """The candidates of the held-back images, as those were given."""
    plain = (windows["fold"] < TRIAL) & (windows["copy"] == 0)
    return np.flatnonzero(plain & (windows["rank"] >= 0))


def _other_roles(windows: Windows, hardness: Floats, settings: Settings) -> tuple[Rows, Rows]:
    """Windows to learn box corrections from, and the candidates that matter for calibration."""
    random = np.random.default_rng([settings.seed, 3])
    near = np.flatnonzero((windows["overlap"] >= 0.45) & settings.refine_boxes)
    boxed = _top(near, random.random(len(windows)) + (windows["rank"] >= 0), 2 * settings.positives)
    # By score alone: keeping those on objects as well would flatter the precision.
    return boxed, _top(held_back_candidates(windows), hardness, CHECKED)


class WorkingSet:
    """Which of one class's windows are used, and for what.

    `state` holds the negatives of the trial and of the final model, and how hard each window is.
    `scored` is the windows whose scores `mined` needs.
    """

    def __init__(self, windows: Windows, settings: Settings, random: np.random.Generator) -> None:
        self._windows, self._settings = windows, settings
        self._positives = _positives(windows, settings.positives, random)
        self._seen = {
            name: np.flatnonzero(windows["fold"] >= first_fold)
            for name, first_fold in (("trial", TRIAL), ("final", FINAL))
        }
        self._pool = _negatives(windows, settings)
        mineable = self._pool if settings.scorer_rounds else self._pool[:0]
        self.scored = np.union1d(mineable, held_back_candidates(windows))
        hardness = windows["filter"] + random.gumbel(0, 0.2, len(windows))
        count = settings.negatives // (2 if settings.scorer_rounds else 1)
        first = _top(self._pool, hardness, count)
        self.state: Arrays = {name: np.intersect1d(first, own) for name, own in self._seen.items()}
        self.state["hardness"] = hardness

    def fault(self) -> str:
        """Why nothing can be learned, or nothing."""
        if not np.isin(self._positives, self._seen["final"]).any():
            return "no window fits its boxes, which are too small or too thin"
        if not len(self.state["final"]):
            return "its boxes fill the images, which leaves no background to learn from"
        return ""

    def chosen(self, *, last: bool) -> tuple[Rows, Roles]:
        """The windows to describe, and their roles."""
        none = self._positives[:0]
        parts = (
            self._positives,
            *(
                np.r_[np.intersect1d(self._positives, seen), self.state[name]]
                for name, seen in self._seen.items()
            ),
            *(
                _other_roles(self._windows, self.state["hardness"], self._settings)
                if last
                else [none] * 2
            ),
        )
        rows = np.unique(np.concatenate(parts))
        return rows, Roles(*(np.isin(rows, part) for part in parts))

    def mined(self, weights: Sequence[Floats], scores: Floats) -> Arrays:
        """The next state: each model keeps its strongest negatives, and adds its worst mistakes."""
        every = np.full((len(self._windows), 2), -np.inf, np.float32)
        every[self.scored] = scores
        state, (rows, _) = self.state | {"hardness": every[:, 0]}, self.chosen(last=False)
        if not self._settings.scorer_rounds:
            return state
        for (name, seen), own, hardness in zip(self._seen.items(), weights, every.T, strict=True):
            pool = np.intersect1d(self._pool, seen)
            count = self._settings.negatives * len(pool) // max(len(self._pool), 1)
            kept = rows[_top(np.flatnonzero(own < 0), -own, count * 2 // 3)]
            state[name] = np.r_[kept, _top(np.setdiff1d(pool, kept), hardness, count - len(kept))]
        return state
