"""Classification on PASCAL VOC 2007, and its combination with detection, beside the sources."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np

from benchmarks.common import built, chiedge, data_option, milliseconds, print_table, work_option
from benchmarks.other_rules import RULES
from benchmarks.paper_scorers import ROWS, scored_val
from benchmarks.voc import listed, trained, val_detections
from chiedge import Detector
from chiedge_calibration.average_precision import Cases, Curve, label_curves
from chiedge_calibration.combination import Evidence
from chiedge_calibration.tuning import detect
from chiedge_export.scorers import Images, classifier_sizes, export_classifier, run_graph
from chiedge_export.windows import augmented_copies
from chiedge_runtime.boxes import Floats
from chiedge_runtime.classifier.stage import calibrated
from chiedge_runtime.io.images import read_image
from chiedge_runtime.kernels.tables import U8
from chiedge_runtime.model.bags import matching
from chiedge_runtime.model.classifier_manifest import ClassifierManifest, Combination, Task
from chiedge_runtime.model.file import ModelFile
from chiedge_training.classifier.images import describe_images
from chiedge_training.classifier.multichannel import Choice, Examples, channel_distances
from chiedge_training.data import Sample, load_dataset
from chiedge_training.layout import relabel
from chiedge_training.parallel import workers
from chiedge_training.run.folder import Run, TrainedClassifier

PARTS = ("accurate", "paper", "device")
# The slides' rows: their name, our channels, and their mAP on `val`.
SLIDES = (
    ("HS, LS × SIFT × 1, 2×2", "[hl]*/sift/[12]*", 47.7),
    ("HS, LS, DS × SIFT × 1, 2×2", "*/sift/[12]*", 52.6),
    ("HS, LS, DS × SIFT × 1, 2×2, 3×1", "*/sift/*", 53.3),
    ("HS, LS, DS × SIFT, hue × 1, 2×2, 3×1", "*/sift/*,*/hue/*", 54.0),
    ("All, with PAS", "*", 54.2),
    ("DS × SIFT, hue, PAS × 1, 2×2, 3×1", "dense/*,contour/*", 51.8),
)
# The paper's Tables 2 and 3, on `test`.
TABLES: dict[Task, dict[str, float]] = {
    "label": {"Detector": 47.7, "Classifier": 60.1, "Product": 63.2, "Combination": 63.5},
    "boxes": {
        "Detector": 26.3,
        "Other classes' detections": 27.2,
        "Product": 27.3,
        "Combination": 28.9,
    },
}


def _map(curves: Sequence[Curve]) -> str:
    return f"{100 * np.mean([curve.ap11() for curve in curves]):.1f}"


def _described(samples: Sequence[Sample], model: TrainedClassifier) -> U8:
    originals = augmented_copies(samples, 1, fresh=False, mirror=False)
    return describe_images(originals, model.manifest.bags, model.words)


def _training_descriptors(train: Sequence[Sample], model: TrainedClassifier, images: Any) -> U8:
    """Most are support vectors already. `images` has the image of each of those, or -1."""
    described = np.empty((len(train), model.manifest.bags.length), np.uint8)
    for image, row in zip(images, model.svm.support, strict=True):
        if image >= 0:
            described[image] = row
    last, stored = max(images), described[max(images)].copy()
    missing = [*sorted(set(range(len(train))) - set(images)), last]
    described[missing] = _described([train[image] for image in missing], model)
    if not np.array_equal(described[last], stored):
        raise click.ClickException("the run was trained on other images")
    return described


def _channel_table(
    model: TrainedClassifier,
    about: dict[str, Any],
    train: Sequence[Sample],
    val: Sequence[Sample],
    described: U8,
) -> None:
    """SVMs on all of `train`, with the run's words, and for the last row its genetic choices."""
    lengths, classes = model.manifest.bags.lengths, len(model.manifest.classes)
    described = np.r_[_training_descriptors(train, model, about["support"]), described]
    measured = channel_distances(described, list(lengths.values()))
    distances = [channel["distances"] for channel in measured]
    in_train = np.arange(len(train) + len(val)) < len(train)
    for matrix in distances:
        matrix /= matrix[: len(train), : len(train)].mean()
    examples = Examples.of(Cases.of_images([*train, *val], classes), [0] * len(in_train))

    def accuracy(choices: Sequence[Choice]) -> str:
        scores = np.zeros((len(val), classes))
        for choice in set(choices):
            kernel = choice.kernel(distances)
            class_ids = [index for index in range(classes) if choices[index] == choice]
            weights, bias = examples.fit(kernel, choice.c, in_train, class_ids)
            scores[:, class_ids] = kernel[~in_train] @ weights + bias
        return _map(label_curves(scores, val))

    rows: list[list[Any]] = []
    for name, patterns, theirs in SLIDES:
        used = [channel in matching(patterns) for channel in lengths]
        rows.append([name, sum(used), accuracy([Choice.flat(used)] * classes), theirs])
    genetic = [Choice(tuple(entry["weights"]), entry["c"]) for entry in about["choices"]]
    rows.append(["All, genetic", len(lengths), accuracy(genetic), "flat + 1.9, on `test`"])
    print_table(["Channels", "Number", "11-point mAP", "The slides"], rows)


def _combination_table(
    held_back: Evidence, manifest: ClassifierManifest, task: Task, new: Evidence
) -> None:
    scores: dict[str, Floats] = {"Detector": new.window}
    if task == "label":
        scores["Classifier"] = new.image
    scores |= {name: rule(held_back, new) for name, rule in RULES.items()}
    scores["Combination"] = new.combined(manifest, task)
    rows = [
        [name, _map(new.cases.curves(confidence)), TABLES[task].get(name, "")]
        for name, confidence in scores.items()
    ]
    title = "Table 2: classification" if task == "label" else "Table 3: detection"
    print_table([title, "11-point mAP", "The paper"], rows)


def _exported_beside_exact(
    classifier: TrainedClassifier, graph: bytes, val: Sequence[Sample]
) -> tuple[U8, Floats]:
    """Returns the images' descriptors, and their exported scores."""
    described = _described(val, classifier)
    exported, exact = (
        run_graph(graph, described),
        classifier.svm.predict(described, cache=False),
    )
    accuracy = (_map(label_curves(scores, val)) for scores in (exported, exact))
    print("The classifier's 11-point mAP is {} exported, and {} exact.".format(*accuracy))
    print(f"Its graph is {len(graph) / 1e6:.1f} MB.\n")
    return described, exported


def _classifier_graph(run: Run) -> bytes:
    """As `export` would write it."""
    assert run.classifier
    images = Images(run.fitting, run.held_back, mirror=True)
    sizes = classifier_sizes(run.classifier.manifest.bags)
    attempt = export_classifier(run.classifier, images, sizes)
    if not attempt.passed:
        raise click.ClickException("the classifier's map does not match the exact kernel")
    return attempt.graph


def _preset(data: Path, work: Path, preset: str) -> None:
    folder, cost = trained(data, work, preset)
    run = Run.read(folder / "run")
    assert run.classifier
    manifest = run.classifier.manifest
    train, val = (
        relabel(load_dataset(data / "voc2007", [split]), manifest.class_names)
        for split in ("train", "val")
    )
    print(f"\n{preset}: the detector and the classifier train in {cost['train']['seconds']:.0f} s")
    if preset == "paper":
        assert run.detector
        graph, scored = _classifier_graph(run), scored_val(data / "voc2007", folder, cost["key"])
        detections = detect(run.detector.manifest, scored[ROWS[0]], val)
    else:
        contents = ModelFile.read(folder / "model.chiedge")
        assert contents.classifier
        graph = contents.classifier.graph
        detections = val_detections(data, folder / "model.chiedge", cost["key"])
    described, scores = _exported_beside_exact(run.classifier, graph, val)
    if preset == "paper":
        _channel_table(run.classifier, run.about["classifier"], train, val, described)
    for task in TABLES:
        new = Evidence.gather(
            task, detections, calibrated(manifest, scores.astype(np.float32)), val
        )
        _combination_table(run.evidence[task], manifest, task, new)


def _device(data: Path, work: Path) -> None:
    """The default channels' share of a frame's time, on one thread."""
    built(work / "pennfudan-context", data / "pennfudan", "--context")
    people = [sample.read() for sample in load_dataset(data / "pennfudan", ["test"]).samples]
    frames: dict[Path, list[Any]] = {
        work / "pennfudan-context": [cv2.resize(photo, (640, 480)) for photo in people],
        trained(data, work, "fast")[0]: [read_image(path) for path in listed(data, "val")[:60]],
    }
    rows = []
    for folder, images in frames.items():
        model, contents = folder / "model.chiedge", ModelFile.read(folder / "model.chiedge")
        assert contents.detector and contents.classifier
        classifier = (
            contents.classifier.load()
        )  # made to rescore every class, whether or not that gains
        combining = classifier.manifest.with_class_fields(
            boxes=[Combination(on=True)] * len(classifier.manifest.classes)
        )
        both = contents.detector.load(dataclasses.replace(classifier, manifest=combining))
        calls = {f"{context}": Detector(both, context=context).detect for context in (False, True)}
        alone, combined = milliseconds(calls, images).values()
        rows.append([folder.name, f"{alone:.2f}", f"{combined:.2f}", f"{combined / alone - 1:.0%}"])
    print_table(["Model", "Without context, ms", "With it, ms", "Added"], rows)
    for task in ("detect", "classify"):
        common = "eval", model, data / "voc2007", "--split", "val", "--task", task, "--json"
        alone, combined = (
            json.loads(chiedge(*common, how))["map11"] for how in ("--no-context", "--context")
        )
        print(f"fast, {task}: 11-point mAP {100 * alone:.1f} alone, {100 * combined:.1f} combined")


@click.command()
@data_option
@work_option
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
def main(data: Path, work: Path, parts: tuple[str, ...]) -> None:
    with workers():
        for part in parts or PARTS:
            if part == "device":
                _device(data, work)
            else:
                _preset(data, work, part)


if __name__ == "__main__":
    main()
