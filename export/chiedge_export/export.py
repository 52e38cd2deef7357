"""From a run to a validated model file and its report."""

import dataclasses
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from chiedge_export.graphs import filter_graph
from chiedge_export.operating_points import measure_operating_points
from chiedge_export.report import render_report
from chiedge_export.scorers import MAP_SIZES, MapSize, export_scorer
from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.files import replacing
from chiedge_runtime.model_file import ModelFile
from chiedge_training.parallel import run_tasks
from chiedge_training.run_folder import FILE, Run


def export(
    folder: Path, output: Path, report: Path, sizes: Sequence[MapSize] = MAP_SIZES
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
    manifest = run.manifest
    tasks = [(dataclasses.replace(run, svms=[svm]), c, sizes) for c, svm in enumerate(run.svms)]
    attempts = list(run_tasks("fitting feature maps", export_scorer, tasks))
    for name, attempt in zip(manifest.class_names, attempts, strict=True):
        if fault := attempt.comparison.fault():
            raise ChiedgeError(
                f"the exported scorer of {name!r} does not match the exact kernel: {fault}, with "
                f"{attempt.size.terms} terms and rank {attempt.size.rank}; {output} was not written"
            )

    graphs = tuple(attempt.graph for attempt in attempts)
    contents = ModelFile(manifest, filter_graph(run.arrays), graphs, {})
    validation = {
        "training_images": run.about["images"],
        "held_back_images": len(run.held_back),
        "classes": [
            {
                "name": name,
                "map": attempt.size._asdict(),
                "accuracy": accuracy,
                **attempt.comparison.summary(),
            }
            for name, attempt, accuracy in zip(
                manifest.class_names, attempts, run.about["accuracy"], strict=True
            )
        ],
        "operating_points": measure_operating_points(contents, run.held_back),
    }
    packed = dataclasses.replace(contents, validation=validation).to_bytes()
    model = ModelFile.read(io.BytesIO(packed)).load()
    page = render_report(model, run.held_back, attempts, validation)
    with replacing(report) as page_file, replacing(output) as model_file:
        page_file.write(page.encode())
        page_file.flush()  # a full disk must show before the model is replaced
        model_file.write(packed)
    return validation
