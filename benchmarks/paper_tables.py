"""Table 1 and Figures 2 and 3 of Harzallah et al. 2009.

The linear rows scan every window: HOG in the `paper` preset's filter, and the others in
`linear_scan`. The χ² rows rescore the filter's 200 candidates of each class. Scores are used as
they come, and every row has the same NMS: nothing is calibrated.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import print_table
from benchmarks.linear_scan.evaluate import COUNTS, linear_rows
from benchmarks.linear_scan.scan import MODELS
from benchmarks.linear_scan.settings import DEFAULTS
from benchmarks.paper_scorers import scored_val
from chiedge_calibration.tuning import ScoredCandidates, evaluate
from chiedge_runtime.boxes import Floats
from chiedge_runtime.model.manifest import Manifest
from chiedge_training.data import Sample, load_dataset
from chiedge_training.layout import choose_layout, relabel
from chiedge_training.settings import PAPER

# The first row of Table 1 is the preset's filter. The scan's own HOG model is shown below the rest.
SCAN_ROWS = {name: name for name in MODELS} | {"Linear, HOG": "HOG alone, in the scan of BOF"}
PAPER_MAP = {
    "Linear, HOG": 14.6,
    "Linear, BOF": 15.0,
    "Linear, HOG + BOF": 17.6,
    "χ², HOG": 21.9,
    "χ², BOF": 23.1,
    "χ², HOG + BOF": 26.3,
    SCAN_ROWS["Linear, HOG"]: 14.6,
}


def _ap(manifest: Manifest, scored: ScoredCandidates, val: Sequence[Sample]) -> Floats:
    return np.array([curve.ap11() for curve in evaluate(manifest, scored, val)])


def _plot(recalls: Floats, accuracy: Floats, path: Path) -> None:
    figure = Figure((9, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.semilogx(COUNTS, recalls.T, "o-", label=list(PAPER_MAP)[:3])
    left.set(title="Figure 2", xlabel="Windows for each class and image", ylabel="Recall, %")
    right.semilogx(COUNTS, accuracy, "o-", label="χ², HOG + BOF")
    right.plot(COUNTS[-1], PAPER_MAP["χ², HOG + BOF"], "k*", label="The paper")
    right.set(title="Figure 3", xlabel="Candidates for each class and image", ylabel="11-point mAP")
    for axes in (left, right):
        axes.legend()
    figure.savefig(path)


def reproduce(data: Path, folder: Path, key: str) -> None:
    """`folder` holds the preset's run, and receives `figures.png`."""
    layout = choose_layout(load_dataset(data), PAPER)
    assert layout.manifest
    names, train = layout.class_names, layout.samples
    val = relabel(load_dataset(data, ["val"]), names)
    chi2, linear = scored_val(data, folder, key), linear_rows(train, val, len(names))
    both = chi2["χ², HOG + BOF"]
    uncalibrated = layout.manifest.with_group_fields(
        max_iou=[DEFAULTS.max_iou] * len(names),
        max_containment=[DEFAULTS.max_containment] * len(names),
    )
    by_filter = both.replace(outputs=np.zeros_like(both.outputs))
    by_filter.outputs[:, 0] = both.filter_score
    table = {SCAN_ROWS[name]: row.ap11 for name, row in linear.items()}
    for name, scored in (chi2 | {"Linear, HOG": by_filter}).items():
        table[name] = _ap(uncalibrated, scored, val)
    accuracy = np.array([_ap(uncalibrated, both[both.rank < n], val).mean() for n in COUNTS])
    rows = [
        [name, f"{100 * table[name].mean():.1f}", theirs, *(100 * table[name]).round(1)]
        for name, theirs in PAPER_MAP.items()
    ]
    print_table(["Table 1", "mAP", "The paper", *names], rows)
    recalls = {name: 100 * linear[name].recall.mean(0) for name in list(PAPER_MAP)[:3]}
    rows = [[f"Recall: {name}", *recall.round(1)] for name, recall in recalls.items()]
    rows.append(["mAP: χ², HOG + BOF", *(100 * accuracy).round(1)])
    print_table(["Candidates", *map(str, COUNTS)], rows)
    _plot(np.array(list(recalls.values())), 100 * accuracy, folder / "figures.png")
    print(f"The figures are in {folder / 'figures.png'}")
