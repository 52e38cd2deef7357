"""Detection on PASCAL VOC 2007: train on `train`, and report on `val`, beside the paper."""

import json
import time
from pathlib import Path
from typing import Any

import click
import joblib
import numpy as np

from benchmarks.common import built, chiedge, data_option, print_table, work_option
from benchmarks.paper_tables import reproduce
from chiedge_calibration.average_precision import curves
from chiedge_runtime.boxes import Detections, Floats
from chiedge_runtime.execution.engine import Engine
from chiedge_runtime.io.images import read_image
from chiedge_runtime.model.file import read_model
from chiedge_training.data import load_dataset
from chiedge_training.evaluate import predictions
from chiedge_training.parallel import workers
from chiedge_training.run.folder import Run

PARTS = ("fast", "accurate", "paper", "growth")
BATCH = 32


def trained(data: Path, work: Path, preset: str) -> tuple[Path, dict[str, Any]]:
    """The folder and the cost of a preset's model. `benchmarks.context` uses its classifier."""
    folder = work / f"voc-{preset}"
    options = "--preset", preset, "--context"
    return folder, built(folder, data / "voc2007", *options, export=preset != "paper")


def listed(data: Path, split: str) -> list[Path]:
    names = (data / f"voc2007/ImageSets/Main/{split}.txt").read_text().split()
    return [data / "voc2007/JPEGImages" / f"{name}.jpg" for name in names]


def _microseconds_per_window(folder: Path, photos: list[Path]) -> list[float]:
    """Exported and exact, on one thread: each group's candidates in turn, as in a frame."""
    models = read_model(folder / "model.chiedge", context=False), Run.read(folder / "run").model
    manifest, times = models[0].manifest, []
    engine = Engine(manifest, models[0].weights)
    for photo in photos:
        engine.load(read_image(photo))
        candidates = engine.refine(engine.propose())
        batches = {
            group: engine.describe(manifest.scorer_layout(group), boxes.xyxy, boxes.angle)
            for group in np.unique(candidates.group).tolist()
            for boxes in [candidates[candidates.group == group][:BATCH]]
        }
        for model in models if batches else ():
            start = time.perf_counter()
            for group, descriptors in batches.items():
                model.scorers[group].predict(descriptors)
            times.append((time.perf_counter() - start) / sum(map(len, batches.values())))
    medians: list[float] = (1e6 * np.median(np.reshape(times, (-1, 2)), 0)).tolist()
    return medians


def _detect(data: Path, model: Path, key: str) -> list[Detections]:
    val = load_dataset(data / "voc2007", ["val"]).samples
    return predictions(model, "detect", val, context=False)


def val_detections(data: Path, model: Path, key: str) -> list[Detections]:
    """Without context. Two benchmarks need them, so they are kept for the same `key`."""
    detect = joblib.Memory(model.parent / "detected", verbose=0).cache(_detect)
    detections: list[Detections] = detect(data, model, key)
    return detections


def _ap(data: Path, model: Path, key: str) -> Floats:
    """Each class's 11-point AP on `val`, in per cent."""
    val = load_dataset(data / "voc2007", ["val"])
    by_class = curves(val_detections(data, model, key), val.samples, len(val.class_names))
    return np.array([100 * curve.ap11() for curve in by_class])


def _preset(data: Path, work: Path, preset: str, exact: bool) -> None:
    (folder, cost), photos = trained(data, work, preset), listed(data, "val")
    model = folder / "model.chiedge"
    results = [_ap(data, path, cost["key"]) for path in (model, folder / "run")[: 1 + exact]]
    print(f"{preset}, for each class:", *results[0].round(1))
    profile = json.loads(chiedge("profile", model, *photos[:60], "--no-context", "--json"))
    print({stage: latency["p50"] for stage, latency in profile["latency_ms"].items()})
    per_window = _microseconds_per_window(folder, photos[:9])
    row = {
        "Preset": preset,
        "11-point mAP, exported" + " / exact" * exact: " / ".join(
            f"{ap.mean():.2f}" for ap in results
        ),
        "µs a window, exported / exact": "{:.1f} / {:.0f}".format(*per_window),
        "ms an image, p50 / p95": "{p50:.1f} / {p95:.1f}".format(**profile["latency_ms"]["total"]),
        **{step: "{seconds:.0f} s, {gib} GiB".format(**cost[step]) for step in ("train", "export")},
        "File": f"{model.stat().st_size / 1e6:.1f} MB",
    }
    print_table(list(row), [list(row.values())])


def _growth(data: Path, work: Path) -> None:
    """The `fast` detector on every fourth training image, on every second, and on all."""
    rows = []
    for step in (4, 2, 1):
        images = listed(data, "train")[::step]
        if step == 1:
            folder, cost = trained(data, work, "fast")
        else:
            (folder := work / f"voc-growth-{step}").mkdir(parents=True, exist_ok=True)
            (folder / "images.txt").write_text("\n".join(image.name for image in images))
            cost = built(folder, data / "voc2007", "--split", folder / "images.txt")
        rows.append([len(images), f"{_ap(data, folder / 'model.chiedge', cost['key']).mean():.1f}"])
    print_table(["Images", "11-point mAP"], rows)


@click.command()
@data_option
@work_option
@click.option("--exact/--no-exact", default=True, help="Evaluate the exact kernels too, slowly.")
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
def main(data: Path, work: Path, exact: bool, parts: tuple[str, ...]) -> None:
    with workers():
        for part in parts or PARTS:
            if part == "growth":
                _growth(data, work)
            elif part == "paper":
                folder, cost = trained(data, work, part)
                reproduce(data / "voc2007", folder, cost["key"])
            else:
                _preset(data, work, part, exact)
    print("The paper trains on `trainval`, twice as many images, and reports on `test`.")


if __name__ == "__main__":
    main()
