import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from chiedge.camera.zones import centred_in, coalesce, padded_area, parse_zones, subtract

spans = st.lists(st.integers(0, 12), min_size=2, max_size=2).map(sorted)
rectangles = st.builds(lambda x, y: (x[0], y[0], x[1], y[1]), spans, spans)


def cover(boxes):
    times = np.zeros((12, 12), int)
    for x0, y0, x1, y1 in boxes:
        times[y0:y1, x0:x1] += 1
    return times


@given(rectangles, st.lists(rectangles, max_size=4))
def test_subtraction_covers_each_pixel_outside_the_holes_once(whole, holes):
    expected = cover([whole]) * (cover(holes) == 0)
    assert np.array_equal(cover(subtract([whole], holes)), expected)


@given(st.lists(rectangles, min_size=1, max_size=5), st.integers(0, 4))
def test_coalescing_covers_as_much_for_no_more_work(apart, margin):
    joined = coalesce(apart, margin)
    assert cover(joined)[cover(apart) > 0].all()
    assert sum(padded_area(r, margin) for r in joined) <= sum(padded_area(r, margin) for r in apart)


def test_only_near_rectangles_coalesce():
    apart = [(0, 0, 10, 10), (12, 0, 22, 10), (90, 90, 99, 99)]
    assert sorted(coalesce(apart, 5)) == [(0, 0, 22, 10), (90, 90, 99, 99)]


def test_percentages_follow_the_frame_and_pixels_are_clipped_to_it():
    (zone,) = parse_zones("10, 25%, 9000, 50%")
    assert zone.pixels(640, 480) == (10, 120, 640, 240)


def test_a_box_belongs_where_its_centre_is():
    boxes = np.array([[0, 0, 30, 30], [10, 10, 30, 30]], np.float32)
    assert centred_in(boxes, [(15, 15, 20, 20)]).tolist() == [True, False]
