import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chiedge_runtime.decide import Decider, corrected
from chiedge_runtime.detections import Detections
from chiedge_runtime.manifest import with_fields
from tests.runtime import twins


def detections(*rows):
    table = np.array(rows, np.float32).reshape(-1, 6)
    return Detections(table[:, :4].copy(), table[:, 4].copy(), table[:, 5].astype(np.int32))


@given(seed=st.integers(0, 999), count=st.integers(0, 40), between=st.sampled_from([0.3, 1.0]))
def test_suppression_is_greedy_within_and_between_classes(seed, count, between):
    random = np.random.default_rng(seed)
    corner = random.uniform(0, 40, (count, 2))
    far = corner + random.uniform(10, 40, (count, 2))
    found = detections(*np.c_[corner, far, random.random(count), random.integers(0, 2, count)])
    kept = []
    for row in np.argsort(-found.confidence):
        limits = [0.4 if found.class_id[row] == found.class_id[k] else between for k in kept]
        overlaps = [twins.iou(found.xyxy[row], found.xyxy[k]) for k in kept]
        if all(overlap <= limit for overlap, limit in zip(overlaps, limits, strict=True)):
            kept.append(row)
    result, rows = Decider(twins.random_model(between_classes=between)[0]).suppress(found)
    assert rows.tolist() == kept
    assert np.allclose(result.xyxy, found.xyxy[kept])


def test_a_box_inside_a_better_one_goes_where_nesting_is_limited():
    manifest, found = (
        twins.random_model()[0],
        detections([0, 0, 90, 90, 0.9, 0], [5, 5, 30, 30, 0.8, 0]),
    )
    assert len(Decider(manifest).suppress(found)[0]) == 2
    assert len(Decider(with_fields(manifest, nesting=[0.7, 1])).suppress(found)[0]) == 1


def test_voting_averages_close_boxes_by_confidence():
    found = detections([0, 0, 40, 40, 0.75, 0], [4, 0, 44, 40, 0.25, 0], [2, 2, 42, 42, 0.5, 1])
    result, _ = Decider(twins.random_model(vote_overlap=0.6)[0]).suppress(found)
    assert result.xyxy.tolist() == [[1, 0, 41, 40], [2, 2, 42, 42]]


def test_corrections_are_bounded_and_stay_in_the_frame():
    boxes = np.array([[-10, 10, 30, 110]], np.float32)
    moved = corrected(boxes, np.array([[0, 9, 0.1, 0]], np.float32), np.array([100] * 4))
    assert moved[0] == pytest.approx([0, 50, 34, 100])


@pytest.mark.parametrize(
    ("size", "frame", "by_size", "factor"),
    [
        (45, 100, True, 1),
        (32, 100, True, 1.25),
        (9, 100, True, 1.5),
        (9, 100, False, 1),
        (20, 50, True, 1),
        (90, 200, True, 1),
        (45, 200, True, 1),
        (60, 100, True, 1.2),
    ],
)
def test_an_unusual_size_loses_a_bounded_amount_of_confidence(size, frame, by_size, factor):
    manifest = dataclasses.replace(twins.random_model()[0], frame_size=100)
    manifest = with_fields(manifest, usual_sizes=[(40, 50)] * 2, size_weight=[1, 1])
    window, zero = np.array([[0, 0, 5, size]], "f4"), np.zeros((1, 5), "f4")
    decider, frame = Decider(manifest, by_size=by_size), np.full(4, frame, "f4")
    found = decider.judge(np.array([0]), window, zero[:, 0], zero, frame)
    assert found.confidence == pytest.approx([1 / (1 + factor)], abs=1e-4)
