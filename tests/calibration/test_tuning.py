import numpy as np
import pytest

from chiedge_calibration.average_precision import curves
from chiedge_calibration.tuning import Scored, calibrate
from chiedge_runtime.manifest import Descriptor, Manifest, ObjectClass, View
from chiedge_training.data import Sample

MOST, IMAGES = 48, 200
BOXES = np.float32([[x, 0, x + 20, 20] for x in range(0, 30 * MOST, 30)])


def test_the_bar_passes_a_crowd_and_spares_the_frames_that_are_empty():
    """One image in twenty has 20 objects, which the filter scores high."""
    random, frames, parts = np.random.default_rng(0), [], []
    for image in range(IMAGES):
        count = 20 * (image % 20 == 0)
        right, no = np.arange(MOST) < count, np.zeros(count, bool)
        frames.append(Sample(None, 1500, 99, BOXES[:count], no.astype(np.int32), no, no))
        filtered = -np.sort(-random.normal(2 * right, 0.2)).astype(np.float32)
        outputs = np.float32(np.c_[2.0 * right - 1, np.zeros((MOST, 4))])
        ranks = np.arange(MOST, dtype=np.int32)
        parts.append(Scored(ranks * 0 + image, ranks * 0, ranks, BOXES, filtered, outputs))
    each = ObjectClass("a", (View(4, 4, 0),), 8, 8, 10, 40, MOST, sure=1e3)
    scored = Scored.join(parts)
    manifest, found = calibrate(
        Manifest((each,), Descriptor(), 400), scored, frames, fewer_candidates=True
    )
    [each] = manifest.classes
    assert curves(found, frames, 1)[0].ap() == 1
    assert np.mean(scored.filtered > each.bar) == pytest.approx(0.31, abs=0.005)


def test_soft_suppression_keeps_neighbours_that_hard_suppression_loses():
    """Each image has two objects with an IoU of 0.54, and a false alarm with a lower score."""
    boxes, no = np.float32([[0, 0, 20, 20], [6, 0, 26, 20], [60, 0, 80, 20]]), np.zeros(2, bool)
    frames = [Sample(None, 99, 99, boxes[:2], no.astype(np.int32), no, no)] * 40
    outputs, ranks = np.float32(np.c_[[1, 0.9, -1], np.zeros((3, 4))]), np.int32([0, 1, 2])
    scored = Scored.join(
        [Scored(ranks * 0 + i, ranks * 0, ranks, boxes, outputs[:, 1], outputs) for i in range(40)]
    )
    aps = []
    for rule in ({}, {"overlap": 1.0, "fade": 2}):
        each = ObjectClass("a", (View(4, 4, 0),), 8, 8, 10, 40, **rule)
        manifest = Manifest((each,), Descriptor(), 99)
        _, found = calibrate(manifest, scored, frames, fewer_candidates=False)
        aps.append(curves(found, frames, 1)[0].ap())
    assert aps == [0.5, 1]
