import dataclasses
import json
import shutil
import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest

from chiedge import ChiedgeError, Detector
from chiedge_calibration.average_precision import Curve
from chiedge_export import scorers
from chiedge_export.export import export
from chiedge_export.graphs import scorer_graph
from chiedge_export.scorers import (
    MAP_SIZES,
    Images,
    MapSize,
    classifier_sizes,
    export_classifier,
    export_groups,
    run_graph,
)
from chiedge_export.validation import Comparison, spearman
from chiedge_runtime.execution.engine import Engine
from chiedge_runtime.io.images import read_image
from chiedge_runtime.model.file import ModelFile, read_model
from chiedge_runtime.model.manifest import NO_MIN_SCORE
from chiedge_training.data import load_dataset
from chiedge_training.kernel_map.feature_map import Chi2Map
from chiedge_training.run.folder import Run
from chiedge_training.settings import PRESETS
from tests.stored import CONTEXT_RUN, EXPECTED, MODEL, PHOTO, RUN

SMALL = MapSize(2, 28)


@pytest.fixture(scope="module")
def new_windows(demo_run, demo_set):
    """Descriptors of group 0's candidates in images that training never saw.

    They are not refined, since the refiners would leave about one in each image.
    """
    run = Run.read(demo_run).detector
    unlimited = [NO_MIN_SCORE] * len(run.manifest.groups)
    manifest = run.manifest.with_group_fields(min_filter_score=unlimited)
    engine, descriptors = Engine(manifest, run.weights), []
    for sample in load_dataset(demo_set, ["test"]).samples:
        engine.load(sample.read())
        candidates = engine.propose()
        boxes = candidates.xyxy[candidates.group == 0]
        descriptors.append(engine.describe(run.manifest.scorer_layout(0), boxes))
    return run.svms[0], np.concatenate(descriptors)


def test_a_map_centred_on_the_support_is_taken_only_if_it_passes(demo_run, monkeypatch):
    run, centred = Run.read(demo_run), scorers.graph_centred_on_support
    graphs = []

    def backwards_for_the_second(svm, size):
        if svm is run.detector.svms[1]:
            svm = dataclasses.replace(svm, weights=-svm.weights)
        graphs.append(centred(svm, size))
        return graphs[-1]

    monkeypatch.setattr(scorers, "graph_centred_on_support", backwards_for_the_second)
    images = Images(run.fitting, run.held_back, mirror=True)
    kept, replaced = export_groups(run.detector, images, [MAP_SIZES[2]], support_first=True)
    assert kept.scorer.passed and kept.scorer.graph in graphs
    assert replaced.scorer.passed and replaced.scorer.graph not in graphs


def test_the_graphs_are_standard_onnx_and_the_file_holds_nothing_else(demo_model):
    with zipfile.ZipFile(demo_model) as archive:
        graphs = ["filter.onnx", "scorer-0.onnx", "scorer-1.onnx"]
        assert archive.namelist() == ["manifest.json", *graphs, "validation.json"]
        for name in graphs:
            graph = onnx.load_from_string(archive.read(name))
            assert [(opset.domain, opset.version) for opset in graph.opset_import] == [("", 17)]
            assert graph.ir_version == 8


def test_in_stock_onnxruntime_the_scorer_follows_the_exact_kernel(demo_model, new_windows):
    svm, descriptors = new_windows
    session = onnxruntime.InferenceSession(ModelFile.read(demo_model).detector.scorer_graphs[0])
    [exported], exact = session.run(None, {"descriptors": descriptors}), svm.predict(descriptors)
    assert spearman(exported[:, 0], exact[:, 0]) > 0.97
    assert np.abs(exported[:, 0] - exact[:, 0]).mean() < 0.05
    assert np.abs(exported[:, 1:] - exact[:, 1:]).max() < 0.01


def test_the_graph_computes_the_map_and_a_larger_map_comes_closer(new_windows):
    svm, descriptors = new_windows
    fitting, others, errors = descriptors[::2], descriptors[1::2], []
    for size in (MapSize(1, 1), MapSize(3, 60)):
        fitted = Chi2Map(svm.expansion, *size).fit(fitting, svm.predict(fitting)[:, :1])
        mapped = fitted.predict(others)
        assert np.allclose(run_graph(scorer_graph(fitted), others), mapped, atol=2e-3)
        errors.append(np.std(mapped[:, 0] - svm.predict(others)[:, 0]))
    assert errors[1] < errors[0] / 2


def test_the_largest_maps_high_powers_survive_single_precision(new_windows):
    svm, descriptors = new_windows
    exact, errors = svm.predict(descriptors)[:, 0], []
    for size in (MAP_SIZES[0], MAP_SIZES[-1]):
        graph = scorer_graph(Chi2Map(svm.expansion, *size).fit(descriptors))
        errors.append(np.std(run_graph(graph, descriptors)[:, 0] - exact))
    assert errors[1] < errors[0]


def test_a_longer_image_descriptor_starts_at_a_lower_rank():
    first = [classifier_sizes(PRESETS[name].classifier.bags)[0] for name in ("accurate", "paper")]
    assert first == [MapSize(2, 124), MapSize(3, 28)]


def test_a_classifier_that_a_refit_harms_is_enlarged_without_one(monkeypatch, tmp_path):
    fit = Chi2Map.fit

    def spoiled(self, descriptors, exact=None):
        fit(self, descriptors, exact)
        if exact is not None or self.terms < 3:
            self.weights_ = -self.weights_
        return self

    monkeypatch.setattr(Chi2Map, "fit", spoiled)
    run = Run.read(CONTEXT_RUN)
    attempt = export_classifier(run.classifier, Images(run.fitting, run.held_back, True), MAP_SIZES)
    assert attempt.passed and attempt.size == MapSize(3, 124)


def test_in_stock_onnxruntime_the_filter_graph_gives_the_scans_scores():
    model = read_model(MODEL)
    engine = Engine(model.manifest, model.weights)
    engine.load(read_image(PHOTO))
    candidates = engine.propose()
    session = onnxruntime.InferenceSession(ModelFile.read(MODEL).detector.filter_graph)
    assert len(candidates) > 10
    for (view, *place), score in zip(
        candidates.window.tolist(), candidates.filter_score, strict=True
    ):
        tiles = np.pad(engine.window_tiles(view, *place), ((2, 20), (3, 20), (0, 0)))
        [scores] = session.run([f"scores_{view}"], {"tiles": tiles})
        assert scores[2, 3] == pytest.approx(score, abs=0.01)


def test_the_exported_model_is_as_good_as_its_run(demo_model, demo_run, demo_set, cli):
    exported, exact = (
        json.loads(cli("eval", path, demo_set, "--split", "test", "--json").stdout)["map"]
        for path in (demo_model, demo_run)
    )
    assert exported > max(exact - 0.01, 0.9)


def test_the_stored_run_still_exports_without_its_photos_and_repeatably(tmp_path):
    for name in ("a", "b"):
        export(RUN, tmp_path / name, tmp_path / "report.html", [SMALL])
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    detections = Detector(tmp_path / "a").detect(read_image(PHOTO))
    assert np.allclose(detections.xyxy, [box["xyxy"] for box in EXPECTED], atol=1.5)


def test_a_class_whose_min_filter_score_no_window_passes_is_still_fitted_and_validated(tmp_path):
    run = Run.read(RUN)
    detector = run.detector._replace(
        manifest=run.detector.manifest.with_group_fields(min_filter_score=[99, -1])
    )
    dataclasses.replace(run, detector=detector).write(tmp_path / "run")
    validation = export(tmp_path / "run", tmp_path / "model", tmp_path / "report", [SMALL])
    assert validation["classes"][0]["candidates"] > 100


@pytest.fixture
def crippled_under_rank_20(monkeypatch):
    """Small maps see only the first quarter of the descriptor."""

    def crippled_graph(fitted):
        if fitted.rank < 20:
            fitted.polynomial_[:, fitted.polynomial_.shape[1] // 4 :] = 0
        return scorer_graph(fitted)

    monkeypatch.setattr(scorers, "scorer_graph", crippled_graph)


@pytest.mark.usefixtures("crippled_under_rank_20")
def test_a_crippled_map_is_refused_and_the_earlier_model_stays(tmp_path):
    model = shutil.copy(MODEL, tmp_path / "model")
    with pytest.raises(
        ChiedgeError, match=r"does not match the exact kernel: Spearman is .* rank 8"
    ):
        export(RUN, model, tmp_path / "report.html", [MapSize(1, 4), MapSize(2, 8)])
    assert model.read_bytes() == MODEL.read_bytes() and list(tmp_path.iterdir()) == [model]


@pytest.mark.usefixtures("crippled_under_rank_20")
def test_a_map_that_fails_is_enlarged(tmp_path):
    validation = export(RUN, tmp_path / "model", tmp_path / "report", [MapSize(1, 4), SMALL])
    assert [summary["map"]["rank"] for summary in validation["classes"]] == [SMALL.rank] * 2


@pytest.mark.parametrize(
    ("objects", "lost", "passes"),
    [(1000, 9, True), (1000, 12, False), (30, 2, True), (30, 9, False)],
)
def test_ap_may_fall_by_a_hundredth_or_on_a_small_set_within_its_interval(objects, lost, passes):
    def curve(count):
        return Curve(np.ones(count), np.ones(count, bool), np.arange(count), np.ones(objects, int))

    scores = np.arange(9.0)
    fault = Comparison(scores, scores, 1, curve(objects), curve(objects - lost)).fault()
    assert fault == "" if passes else fault.startswith("AP is")


def test_the_model_cannot_take_the_place_of_the_run(cli, tmp_path):
    run = shutil.copytree(RUN, tmp_path / "run")
    for output in (run, run / "run.npz"):
        assert cli("export", run, "-o", output).exit_code == 2
    assert (run / "run.npz").read_bytes() == (RUN / "run.npz").read_bytes()
