import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from chiedge_runtime.execution.engine import Engine
from chiedge_training.filter.scan_windows import ScanWindows
from chiedge_training.targets import as_xywhr
from tests.runtime import twins

MANIFEST, WEIGHTS = twins.random_model(smallest=32)


def test_a_candidates_box_leads_back_to_its_window():
    engine = Engine(MANIFEST, WEIGHTS)
    engine.load(twins.scene(150, 120))
    candidates, windows = engine.propose(), ScanWindows(engine)
    assert len(candidates) == 10
    for box, place in zip(
        as_xywhr(candidates.xyxy, candidates.angle), candidates.window, strict=True
    ):
        view = MANIFEST.views[place["view"]][1]
        [tiles] = windows.cut(view, box[None])
        assert np.array_equal(tiles, engine.window_tiles(*place.tolist()))
        assert windows.reaches(view, box * [[1] * 5, [1, 1, 0.1, 0.1, 1]]).tolist() == [True, False]


@given(width=st.integers(1, 300), height=st.integers(1, 300), size=st.floats(5, 300))
def test_a_frame_of_any_shape_has_room_for_the_windows_that_it_reaches(width, height, size):
    engine = Engine(MANIFEST, WEIGHTS)
    engine.load(twins.scene(300, 300)[:height, :width])
    windows, box = ScanWindows(engine), np.array([[width / 2, height / 2, size, size, 0]])
    for _, view in MANIFEST.views:
        reached = box[windows.reaches(view, box)]
        assert windows.cut(view, reached).shape == (len(reached), view.rows, view.columns, 16)
