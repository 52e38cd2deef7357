import numpy as np
import pytest

from chiedge_runtime.model.manifest import NO_MIN_SCORE, ClassGroup, View
from chiedge_runtime.proposal.candidates import Candidates, reaches_scorer
from chiedge_training.candidate_limits import with_limits, within_budget
from chiedge_training.scorer.candidates import CANDIDATES_PER_OBJECT, LabelledCandidates

GROUP = ClassGroup((View(4, 4, 5, 5),), 8, 8, 10, 40, candidates=8, soft_nms_decay=0)
IMAGES, PEAKS = 200, 48


def held_back(objects, object_score, clutter_score):
    """PEAKS candidates in each image, of which the image's number in `objects` are right."""
    image, place = np.indices((IMAGES, PEAKS)).reshape(2, -1)
    right = place < np.asarray(objects)[image]
    scores = np.random.default_rng(0).normal(np.where(right, object_score, clutter_score), 0.1)
    rank = np.argsort(np.argsort(-scores.reshape(IMAGES, PEAKS))).ravel()
    boxes = Candidates.at(np.zeros((len(image), 4)), angle=0, group=0, view=0)
    zeros = np.zeros(len(image), np.int32)
    return LabelledCandidates(
        **boxes.replace(filter_score=scores, refiner_score=scores).columns,
        image=image,
        rank=rank,
        object=place,
        iou=0.8 * right,
        is_mirrored=zeros > 0,
        shifts=np.zeros((len(image), 4)),
        **dict.fromkeys(["copy", "fold", "class_id", "roles"], zeros),
    )


def passing(group, candidates):
    return reaches_scorer(group, candidates, candidates.rank)


def test_the_limits_pass_a_crowd_and_spare_the_frames_that_are_empty():
    candidates = held_back(20 * (np.arange(IMAGES) % 20 == 0), object_score=1, clutter_score=-1)
    group = with_limits(GROUP, candidates, refined=True, fewer_candidates=True)
    assert np.array_equal(passing(group, candidates), candidates.iou > 0)


@pytest.mark.parametrize("fewer_candidates", [False, True])
def test_clutter_that_scores_as_weak_objects_do_is_not_taken_for_a_crowd(fewer_candidates):
    candidates = held_back([1] * IMAGES, object_score=0.3, clutter_score=0)
    group = with_limits(GROUP, candidates, refined=True, fewer_candidates=fewer_candidates)
    assert passing(group, candidates).sum() / IMAGES == pytest.approx(GROUP.candidates, abs=1)


def test_objects_that_rank_among_the_clutter_get_more_candidates():
    candidates = held_back([1] * IMAGES, object_score=0.1, clutter_score=0)
    group = with_limits(GROUP, candidates, refined=True, fewer_candidates=True)
    assert GROUP.candidates < group.candidates < PEAKS
    assert passing(group, candidates)[candidates.iou > 0].mean() > 0.9


def test_without_fewer_candidates_no_score_is_too_low():
    candidates = held_back([1] * IMAGES, object_score=1, clutter_score=-1)
    group = with_limits(GROUP, candidates, refined=True, fewer_candidates=False)
    assert group.min_filter_score == group.min_refiner_score == NO_MIN_SCORE


@pytest.mark.parametrize("share", [1, 3])
def test_a_budget_is_used_but_not_exceeded_and_costs_no_object_that_stands_out(share):
    candidates = held_back(np.arange(IMAGES) % 20 == 0, object_score=0, clutter_score=-0.8)
    group = with_limits(GROUP, candidates, refined=True, fewer_candidates=False)
    passed = passing(within_budget(group, candidates, share, usual=6), candidates)
    allowed = share * IMAGES + CANDIDATES_PER_OBJECT * np.sum(candidates.iou > 0)
    assert 0.7 * allowed < passed.sum() <= allowed
    assert passed[candidates.iou > 0].all()
