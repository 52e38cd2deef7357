import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chiedge_runtime.boxes import turned_extent
from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.execution.engine import Engine
from chiedge_runtime.model.manifest import View
from chiedge_runtime.proposal.candidates import is_chosen
from chiedge_runtime.proposal.scales import SizeLimits
from tests.runtime import twins


def proposed_by(engine, image, areas=None):
    engine.load(image)
    candidates = engine.propose(areas)
    return candidates.window.tolist(), candidates.filter_score.tolist(), engine.windows


def score(engine, weights, view, *place):
    dot = np.sum(engine.window_tiles(view, *place) * weights[f"filter_{view}"].astype(int))
    return dot * weights["filter_gain"][view] + weights["filter_bias"][view]


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("colour", [False, True])
def test_a_candidate_has_its_filters_score_and_the_best_window_comes_first(stride, colour):
    manifest, weights = twins.random_model(smallest=32, stride=stride, filter_colour=colour)
    engine = Engine(manifest, weights)
    places, scores, _ = proposed_by(engine, twins.scene(70, 56))
    assert len(places) == 10
    assert scores == pytest.approx([score(engine, weights, *p) for p in places], abs=0.01)

    view, cells = engine.plan.scales.views[2], engine.plan.scales.cells
    inside = [
        score(engine, weights, 2, level, x, y)
        for level in range(view["first_level"], view["last_level"] + 1)
        for x in range(0, int(70 / cells[level]) - 11, stride)
        for y in range(0, int(56 / cells[level]) - 6, stride)
    ]
    assert scores[6] >= max(inside) - 0.01


def test_candidates_come_best_first_and_do_not_crowd_each_other():
    engine = Engine(*twins.random_model(candidate_overlap=0.2))
    engine.load(twins.scene(120, 100))
    candidates = engine.propose()
    boxes = candidates.xyxy[candidates.group == 0]
    assert np.all(np.diff(candidates.filter_score[candidates.group == 0]) <= 0)
    assert max(twins.iou(a, b) for i, a in enumerate(boxes) for b in boxes[:i]) <= 0.2


def test_windows_above_the_overflow_score_are_added_to_the_usual_number():
    manifest, weights = twins.random_model()
    image = twins.scene(150, 120)
    _, many, _ = proposed_by(Engine(manifest.with_group_fields(candidates=[20, 4]), weights), image)
    crowded = manifest.with_group_fields(overflow_score=[many[12], 1e3])
    assert proposed_by(Engine(crowded, weights), image)[1][:-4] == [
        s for s in many[:20] if s > many[12]
    ]


@pytest.mark.parametrize(("rank", "leeway", "excused"), [(12, 0, 4), (1, 0, 4), (0, 1, 0)])
def test_only_a_few_candidates_may_be_under_the_min_filter_score_and_not_far(rank, leeway, excused):
    manifest, weights = twins.random_model()
    manifest, image = manifest.with_group_fields(candidates=[20, 4]), twins.scene(150, 120)
    _, many, _ = proposed_by(Engine(manifest, weights), image)
    min_score = many[rank] + leeway
    limited = manifest.with_group_fields(min_filter_score=[min_score, -1e3])
    kept = max(sum(score > min_score for score in many[:-4]), excused)  # scores may tie
    assert proposed_by(Engine(limited, weights), image)[1][:-4] == many[:kept]


@given(count=st.integers(1, 20), min_rank=st.integers(0, 19), overflow_rank=st.integers(0, 19))
def test_the_rule_on_stored_candidates_chooses_what_the_kernel_does(count, min_rank, overflow_rank):
    manifest, weights = twins.random_model()
    image = twins.scene(150, 120)
    ranked = proposed_by(Engine(manifest.with_group_fields(candidates=[40, 4]), weights), image)[1][
        :-4
    ]
    limited = manifest.with_group_fields(
        candidates=[count, 4],
        min_filter_score=[ranked[min_rank], -1e3],
        overflow_score=[ranked[overflow_rank], 1e3],
    )
    chosen = is_chosen(limited.groups[0], np.arange(len(ranked)), np.float32(ranked))
    assert proposed_by(Engine(limited, weights), image)[1][:-4] == np.array(ranked)[chosen].tolist()


def smallest_budget(model, size, threads=1):
    with pytest.raises(ChiedgeError, match="the smallest that would do") as refusal:
        Engine(*model, budget=1, threads=threads).prepare(*size)
    return int(float(str(refusal.value).split()[-1].removesuffix("MiB")) * 2**20)


@given(
    size=st.tuples(st.integers(1, 260), st.integers(1, 200)),
    smallest=st.sampled_from([9, 20, 45]),
    stride=st.sampled_from([1, 2]),
    threads=st.integers(1, 3),
    flat=st.booleans(),
    colour=st.booleans(),
)
def test_any_cut_into_regions_and_threads_gives_the_same_candidates(
    size, smallest, stride, threads, flat, colour
):
    model = twins.random_model(smallest=smallest, stride=stride, filter_colour=colour)
    image = twins.scene(*size) // (255 if flat else 1)  # in a flat image every score ties
    tight = Engine(*model, threads=threads, budget=smallest_budget(model, size, threads))
    assert proposed_by(tight, image) == proposed_by(Engine(*model), image)


corners = st.tuples(*[st.integers(0, 170)] * 4)


@given(st.lists(corners, max_size=4))
def test_areas_that_cover_the_frame_between_them_scan_each_window_once(extra):
    engine, image = Engine(*twins.random_model()), twins.scene(160, 110)
    areas = np.array([*extra, (0, 0, 71, 110), (60, 0, 160, 45), (71, 45, 160, 110)])
    assert proposed_by(engine, image, areas) == proposed_by(engine, image)


def test_an_area_holds_the_centres_of_its_candidates():
    engine = Engine(*twins.random_model())
    engine.load(twins.scene(200, 160))
    engine.propose()
    everywhere = engine.windows
    centres = engine.propose(np.array([[50, 60, 90, 100]])).centres
    assert len(centres) and np.all((centres >= (50, 60)) & (centres < (90, 100)))
    assert engine.windows < everywhere / 10
    assert len(engine.propose(np.empty((0, 4), np.int64))) == engine.windows == 0


def test_a_turned_views_box_has_its_shape_and_angle_at_the_windows_centre():
    model = twins.turned_model()
    engine = Engine(model.manifest.with_group_fields(candidates=[60, 6]), model.weights)
    engine.load(twins.scene(120, 100))
    candidates, scales = engine.propose(), engine.plan.scales
    windows = candidates.window
    views, cells = scales.views[windows["view"]], scales.cells[windows["level"], None]
    assert len(set(candidates.angle)) > 2 and np.allclose(candidates.angle, views["angle"])
    assert np.allclose(candidates.sides / cells, np.c_[views["box_width"], views["box_height"]])
    corners, tiles = (
        np.c_[windows["column"], windows["row"]],
        np.c_[views["columns"], views["rows"]],
    )
    assert np.allclose(candidates.centres / cells, corners + (tiles + 1) / 2)


@given(
    box=st.tuples(*[st.sampled_from([1, 1.5, 7, 44])] * 2),
    angle=st.floats(-np.pi, np.pi),
    margins=st.tuples(*[st.sampled_from([-1, 0, 3, 64])] * 2),
    size=st.tuples(*[st.sampled_from([1, 2, 9, 70])] * 2),
    stride=st.sampled_from([1, 2]),
)
def test_any_view_that_a_manifest_allows_scans_any_frame(box, angle, margins, size, stride):
    tiles = np.floor(np.add(turned_extent(*box, angle), margins)).clip(1, 64).astype(int).tolist()
    manifest = twins.random_model(stride=stride, filter_colour=True)[0].with_group_fields(
        views=[(View(*tiles, *box, angle),)] * 2, rotation=["any"] * 2, min_size=[8, 30]
    )
    model, image = (manifest.validated(), twins.random_weights(manifest)), twins.scene(*size)
    tight = Engine(*model, budget=smallest_budget(model, size))
    assert proposed_by(tight, image) == proposed_by(Engine(*model), image)


def test_a_views_size_factor_raises_its_smallest_object_unless_the_caller_sets_one():
    manifest, weights = twins.random_model()
    (first, second), other = (group.views for group in manifest.groups)
    raised = manifest.with_group_fields(views=[(first, second.replace(size_factor=2)), other])

    def first_levels(manifest, **options):
        return Engine(manifest, weights, **options).prepare(200, 200).scales.views["first_level"]

    assert (first_levels(raised) - first_levels(manifest)).tolist() == [0, 3, 0]
    limits = SizeLimits(smallest=20)
    assert np.array_equal(
        first_levels(raised, limits=limits), first_levels(manifest, limits=limits)
    )


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("density", [0.05, 0.3])
def test_a_filter_with_tiles_of_zeros_gives_its_whole_score(stride, density):
    manifest, weights = twins.random_model(smallest=32, stride=stride)
    random = np.random.default_rng(0)
    for view in range(len(manifest.views)):
        tiles = weights[f"filter_{view}"]
        tiles[random.random(tiles.shape[:2]) > density] = 0
    engine = Engine(manifest, weights)
    places, scores, _ = proposed_by(engine, twins.scene(70, 56))
    assert places
    assert scores == pytest.approx([score(engine, weights, *p) for p in places], abs=0.01)


def test_the_size_prior_lowers_a_score_for_each_halving_below_the_largest_usual_size():
    manifest, weights = twins.random_model()
    manifest = manifest.with_group_fields(size_prior=[0.6] * 2, usual_sizes=[(20, 60)] * 2)
    engine = Engine(manifest.with_group_fields(candidates=[60] * 2), weights)
    engine.load(twins.scene(150, 120))
    found = engine.propose()
    lost = [score(engine, weights, *place) for place in found.window.tolist()] - found.filter_score
    halvings = np.log2(60 / found.sides.max(1))
    assert halvings.min() < 0 < 0.9 < halvings.max()
    level_step = 0.6 / manifest.scan.levels_per_octave
    assert lost == pytest.approx(0.6 * halvings.clip(0), abs=level_step / 2 + 0.02)
