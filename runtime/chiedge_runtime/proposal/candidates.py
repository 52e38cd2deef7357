"""The one rule for choosing which of the scan's peaks the second stage scores.

A group's peaks are ranked by filter score. The best `candidates` need `min_filter_score`, except
that the best sixth of them may be up to SCORE_LEEWAY under it. Later ones also need
`overflow_score`, so that a crowd is not cut off. The rule is a table of the least score for each
rank. The kernel reads it at detection, and training applies it to stored candidates.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chiedge_runtime.boxes import Boxes
from chiedge_runtime.kernels import tables
from chiedge_runtime.kernels.tables import FIXED_ONE
from chiedge_runtime.model.manifest import ClassGroup

SCORE_LEEWAY = 0.4
CANDIDATES_PER_EXCUSED = 6  # one candidate in this many is given the leeway


@dataclass(frozen=True, eq=False)
class Candidates(Boxes):
    """Boxes that may be objects, group by group. They may reach outside the frame.

    Attributes:
        angle: (n,) by which each box, as `xyxy` gives it, is turned about its centre.
        group: (n,) index into the manifest's groups.
        window: (n,) records of the view, level, column and row at which the scan found each.
        filter_score, refiner_score: (n,) of the linear filter and of the last refiner.
    """

    angle: tables.F32
    group: tables.I32
    window: tables.Windows
    filter_score: tables.F32
    refiner_score: tables.F32

    @classmethod
    def at(cls, xyxy: Any, angle: Any, group: Any, view: Any) -> "Candidates":
        """Boxes that did not come from the scan. Their scores are 0."""
        window, (angles, *scores) = (
            np.zeros(len(xyxy), tables.WINDOW),
            np.zeros((3, len(xyxy)), np.float32),
        )
        window["view"], angles[:] = view, angle
        groups = np.full(len(xyxy), group, np.int32)
        return cls(np.array(xyxy, np.float32, order="C"), angles, groups, window, *scores)


def min_scores_by_rank(group: ClassGroup) -> tables.I32:
    """In fixed point. Ranks past the end need the last entry."""
    count, min_score = group.candidates, group.min_filter_score
    scores = np.full(count + 1, math.floor(min_score * FIXED_ONE) + 1, np.int32)
    excused = math.ceil(count / CANDIDATES_PER_EXCUSED)
    scores[:excused] = math.ceil((min_score - SCORE_LEEWAY) * FIXED_ONE)
    scores[-1] = max(scores[-1], math.floor(group.overflow_score * FIXED_ONE) + 1)
    return scores


def is_chosen(group: ClassGroup, rank: Any, filter_score: Any) -> NDArray[np.bool_]:
    """Which of some ranked peaks the rule keeps."""
    needed = min_scores_by_rank(group).take(rank, mode="clip")
    chosen: NDArray[np.bool_] = filter_score * FIXED_ONE >= needed
    return chosen


def reaches_scorer(group: ClassGroup, candidates: Candidates, rank: Any) -> NDArray[np.bool_]:
    """Which of a group's refined candidates pass both that rule and the last refiner."""
    passed = candidates.refiner_score >= group.min_refiner_score
    return passed & is_chosen(group, rank, candidates.filter_score)
