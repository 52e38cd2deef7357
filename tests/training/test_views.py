import numpy as np
import pytest

from chiedge_runtime.execution.engine import Engine
from chiedge_runtime.model.weights import blank_weights
from chiedge_training import views
from chiedge_training.settings import FAST
from tests.runtime import twins

CELLS = 10  # along the longer side of the only view


@pytest.mark.parametrize(
    ("size", "octave", "min_size"),
    [(40, 1, 40), (35, 1, 40), (33, 0, 33), (70, 2, 80), (66, 1, 66)],
)
def test_objects_a_little_too_small_for_an_octave_are_still_scanned_in_it(size, octave, min_size):
    """A cell needs 2 pixels, so octave 1 starts at objects of 40, and octave 2 at 80."""
    manifest, _ = twins.random_model()
    view = manifest.groups[0].views[0].replace(rows=CELLS + 1, box_height=CELLS)
    manifest = manifest.with_group_fields(views=[(view,)] * 2, min_size=[size] * 2)
    manifest = views.with_scales(manifest, [size] * 2, 2.0)
    assert [group.min_size for group in manifest.groups] == [min_size] * 2
    levels = Engine(manifest, blank_weights(manifest)).prepare(400, 400).scales.levels
    assert levels["octave"].min() == octave


def chosen(outlier, frame_size):
    """For squares of 100 pixels and one other: the scan's smallest size, and its windows."""
    sizes = np.r_[outlier, np.full(395, 100.0)]
    zeros = np.zeros(len(sizes))
    found, smallest = views.choose_views(zeros, sizes, zeros, "none", frame_size, FAST)
    return smallest, sum((frame_size * max(view.box_cells) / smallest) ** 2 for view in found)


USUAL_START = 95  # for 396 boxes of 100 pixels


@pytest.mark.parametrize(
    ("outlier", "expected"),
    [(100, USUAL_START), (80, 80), (20, views.MAX_CHEAP_REACH * USUAL_START)],
)
def test_a_cheap_scan_reaches_towards_the_smallest_box_but_not_past_it(outlier, expected):
    assert chosen(outlier, frame_size=300)[0] == pytest.approx(expected)


def test_the_reach_ends_where_the_scan_stops_being_cheap():
    _, windows = chosen(100, frame_size=300)
    frame_size = 300 * np.sqrt(0.8 * views.CHEAP_WINDOWS / windows)
    smallest, windows = chosen(20, frame_size)
    assert smallest < USUAL_START and windows == pytest.approx(views.CHEAP_WINDOWS)
    assert chosen(20, 2 * frame_size)[0] == pytest.approx(USUAL_START)
