"""The rules that the paper holds its combination against (section 4.2).

Each learns from held-back evidence, if it learns at all, and scores the cases of new evidence.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.svm import SVC

from chiedge_calibration.combination import Evidence
from chiedge_calibration.matching import Floats

MOST_CASES = 2000  # of a class, the most confident train its SVM


def _by_svm(
    known: Evidence, new: Evidence, features: Callable[[Evidence], Floats], **kernel: Any
) -> Floats:
    """One SVM for each class. A class whose cases are all of one kind keeps its first feature."""
    seen, unseen = features(known), features(new)
    scores = unseen[:, 0].astype(np.float64)
    for label in np.unique(new.cases.label):
        rows = np.flatnonzero(known.cases.label == label)
        rows, own = rows[np.argsort(-seen[rows, 0])[:MOST_CASES]], new.cases.label == label
        if len(set(right := known.cases.right[rows])) == 2:
            svm = SVC(class_weight="balanced", **kernel).fit(seen[rows], right)
            scores[own] = svm.decision_function(unseen[own])
    return scores


def svm_on_both(known: Evidence, new: Evidence) -> Floats:
    return _by_svm(
        known, new, lambda each: np.sqrt(np.c_[each.window, each.image]), kernel="linear"
    )


def other_classes(known: Evidence, new: Evidence) -> Floats:
    """Felzenszwalb et al. 2008: the window's score and place, and every class's best detection."""

    def features(each: Evidence) -> Floats:
        own = 3 * np.sqrt(each.window[:, None])
        return np.hstack([own, each.place, np.sqrt(each.best[each.cases.image])])

    return _by_svm(known, new, features, kernel="poly", degree=2, coef0=1, gamma=0.1, C=0.1)


RULES: dict[str, Callable[[Evidence, Evidence], Floats]] = {
    "Product": lambda _, new: new.image * new.window,
    "Min": lambda _, new: np.minimum(new.image, new.window),
    "Max": lambda _, new: np.maximum(new.image, new.window),
    "SVM on both scores": svm_on_both,
    "Other classes' detections": other_classes,
}
