"""PASCAL VOC 2007: train on `train`, and report on `val`, the exported model beside the paper."""

import json
from pathlib import Path

import click

from benchmarks.common import built, chiedge, data_option, print_table, work_option
from chiedge_training.settings import PRESETS

# Harzallah et al. 2009, Table 1, χ² with HOG and BOF: trained on trainval, 11-point AP on test.
PAPER_MAP = 26.3


@click.command()
@data_option
@work_option
@click.option("--exact", is_flag=True, help="Also evaluate the exact kernel, which is slow.")
@click.argument("presets", nargs=-1, type=click.Choice(list(PRESETS)))
def main(data: Path, work: Path, exact: bool, presets: tuple[str, ...]) -> None:
    data, rows = data / "voc2007", []
    for preset in presets or ("fast",):
        folder = work / f"voc-{preset}"
        cost, model = built(folder, data, "--preset", preset), folder / "model.chiedge"
        results = [
            json.loads(chiedge("eval", path, data, "--split", "val", "--json"))
            for path in (model, folder / "run")[: 1 + exact]
        ]
        names = (data / "ImageSets/Main/val.txt").read_text().split()[:60]
        photos = (data / "JPEGImages" / f"{name}.jpg" for name in names)
        profile = json.loads(chiedge("profile", model, *photos, "--seconds", 10, "--json"))
        print(f"{preset}:", *(f"{name} {100 * ap:.1f}," for name, ap in results[0]["ap11"].items()))
        rows.append(
            [
                preset,
                " / ".join(f"{100 * result['map11']:.1f}" for result in results),
                "{p50:.1f} / {p95:.1f}".format(**profile["latency_ms"]["total"]),
                *(
                    "{seconds:.0f} s, {gib} GiB".format(**cost[step])
                    for step in ("train", "export")
                ),
                f"{model.stat().st_size / 1e6:.1f} MB",
            ]
        )
    accuracy = "11-point mAP" + ", exported / exact" * exact
    print_table(["Preset", accuracy, "ms, p50 / p95", "Train", "Export", "File"], rows)
    print(f"The paper has {PAPER_MAP} on `test`, from twice as many training images.")


if __name__ == "__main__":
    main()
