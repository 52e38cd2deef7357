"""From a run to a validated model file and its report."""

import dataclasses
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from chiedge_export.graphs import filter_graph, words_graph
from chiedge_export.held_back import assessment_of, measure_speed
from chiedge_export.operating_points import measure_operating_points
from chiedge_export.report import render_report
from chiedge_export.scorers import (
    ACCURATE_MAP_SIZES,
    MAP_SIZES,
    Attempt,
    ExportedGroup,
    Images,
    MapSize,
    classifier_sizes,
    export_classifier,
    export_groups,
)
from chiedge_export.validation import Comparison
from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.io.files import replacing
from chiedge_runtime.model.file import ClassifierPart, DetectorPart, ModelFile
from chiedge_training.run.folder import FILE, Run, TrainedDetector

MapResults = list[tuple[MapSize, Comparison]]


def _require_passed(part: str, names: Sequence[str], attempt: Attempt, output: Path) -> MapResults:
    """Each class's map size and comparison. Raises if one does not match the exact kernel."""
    results = [(attempt.size, comparison) for comparison in attempt.comparisons]
    for name, (size, comparison) in zip(names, results, strict=True):
        if fault := comparison.fault():
            raise ChiedgeError(
                f"the exported {part} of {name!r} does not match the exact kernel: {fault}, with "
                f"{size.terms} terms and rank {size.rank}; {output} was not written"
            )
    return results


def _summaries(names: Sequence[str], results: MapResults, accuracy: Sequence[Any]) -> list[Any]:
    return [
        {"name": name, "map": size._asdict(), "accuracy": class_accuracy, **comparison.summary()}
        for name, (size, comparison), class_accuracy in zip(names, results, accuracy, strict=True)
    ]


def _detector_part(
    detector: TrainedDetector, groups: Sequence[ExportedGroup], output: Path
) -> tuple[DetectorPart, MapResults]:
    manifest, by_name = detector.manifest, dict[str, Any]()
    for index, (scorer, expert) in enumerate(groups):
        names = [manifest.class_names[member] for member in manifest.members(index)]
        by_name |= zip(names, _require_passed("scorer", names, scorer, output), strict=True)
        if expert:
            for name, (_, whole) in zip(
                names, _require_passed("expert", names, expert, output), strict=True
            ):
                size, comparison = by_name[name]
                by_name[name] = (
                    size,
                    dataclasses.replace(comparison, exported_curve=whole.exported_curve),
                )
    part = DetectorPart(
        manifest,
        filter_graph(detector.weights),
        tuple(group.scorer.graph for group in groups),
        {index: group.expert.graph for index, group in enumerate(groups) if group.expert},
    )
    return part, [by_name[name] for name in manifest.class_names]


def export(
    folder: Path, output: Path, report: Path, sizes: Sequence[MapSize] = ()
) -> dict[str, Any]:
    """Write the model and its report, and return the validation summary.

    If a class fails at every one of `sizes`, nothing is written.
    """
    if len({path.resolve() for path in (folder / FILE, output, report)}) < 3:
        raise ChiedgeError("the run, the model and the report must be three different files")
    for path in (output, report):
        if path.is_dir():
            raise ChiedgeError(f"{path}: this is a folder; name the file to write")
    run = Run.read(folder)
    # A run that keeps all its candidates was trained for accuracy, not for speed.
    for_speed = run.about["settings"]["fewer_candidates"]
    sizes = sizes or (MAP_SIZES if for_speed else ())
    images = Images(run.fitting, run.held_back, run.about["settings"]["mirror"])
    validation = {"training_images": run.about["images"], "held_back_images": len(run.held_back)}
    detector, classifier, scorer_results = None, None, MapResults()
    if run.classifier:
        manifest, words, _ = run.classifier
        attempt = export_classifier(
            run.classifier, images, sizes or classifier_sizes(manifest.bags)
        )
        about = run.about["classifier"]
        classifier_results = _require_passed("classifier", manifest.class_names, attempt, output)
        classifier = ClassifierPart(manifest, words_graph(words), attempt.graph)
        validation["classifier"] = _summaries(
            manifest.class_names, classifier_results, about["accuracy"]
        )
    if run.detector:
        every_rank = bool(run.about["settings"].get("negative_pool"))
        groups = export_groups(
            run.detector, images, sizes or ACCURATE_MAP_SIZES, support_first=every_rank
        )
        detector, scorer_results = _detector_part(run.detector, groups, output)
        validation["classes"] = _summaries(
            run.detector.manifest.class_names, scorer_results, run.about["accuracy"]
        )
        validation["operating_points"] = measure_operating_points(
            ModelFile(detector, classifier, {}), run.held_back
        )
    if "combination" in run.about:
        validation["combination"] = run.about["combination"]

    assessment = assessment_of(run, ModelFile(detector, classifier, {}))
    validation["verdict"] = msgspec.json.decode(msgspec.json.encode(assessment.verdict))

    packed = ModelFile(detector, classifier, validation).to_bytes()
    speed = measure_speed(ModelFile.read(io.BytesIO(packed)), run.held_back)
    comparisons = [comparison for _, comparison in scorer_results]
    page = render_report(run, validation, assessment, speed, comparisons)
    with replacing(report) as page_file, replacing(output) as model_file:
        page_file.write(page.encode())
        page_file.flush()  # a full disk must show before the model is replaced
        model_file.write(packed)
    return validation
