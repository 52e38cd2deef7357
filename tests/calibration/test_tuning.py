import numpy as np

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
    assert np.mean(scored.filtered > each.bar) < 0.3
