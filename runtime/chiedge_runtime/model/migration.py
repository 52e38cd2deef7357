"""Reading the manifests of earlier formats into today's."""

from typing import Any

from chiedge_runtime.model.manifest import MAX_CELLS, NO_MIN_SCORE


def from_format_3(old: dict[str, Any]) -> dict[str, Any]:
    """Each class is a group of its own. Nothing is refined, turned or corrected for light."""
    descriptor = old["descriptor"] | {"foreground_samples": 0, "textons": 0, "texton_grid": 3}
    classes = [
        {"name": entry["name"], "group": index, "threshold": entry["threshold"]}
        for index, entry in enumerate(old["classes"])
    ]
    return old | {
        "classes": classes,
        "groups": [_group(entry) for entry in old["classes"]],
        **dict.fromkeys(("descriptor", "refiner_descriptor", "expert_descriptor"), descriptor),
        "filter_colour": False,
        "refine_stages": 0,
        "final_refiner": False,
        "expert_cells": MAX_CELLS,
        "light": {"max_black": 255, "min_white": 0, "corrected": False},
        "tiles_per_peak": 100,
    }


def classifier_from_format_3(old: dict[str, Any]) -> dict[str, Any]:
    """Each combination is a plain product. No channel is a Fisher vector."""
    classes = [
        entry | {task: entry[task] | {"image_exponent": 1} for task in ("boxes", "label")}
        for entry in old["classes"]
    ]
    return old | {"classes": classes, "bags": old["bags"] | {"fisher_words": 256}}


def _group(old_class: dict[str, Any]) -> dict[str, Any]:
    shared = {name: value for name, value in old_class.items() if name not in ("name", "threshold")}
    return shared | {
        "views": [_view(**view) for view in old_class["views"]],
        **dict.fromkeys(("refiner_columns", "refiner_rows"), MAX_CELLS),
        **dict.fromkeys(("final_columns", "final_rows"), MAX_CELLS),
        "rotation": "none",
        "size_prior": 0,
        "min_refiner_score": NO_MIN_SCORE,
        "refiner_weight": 0,
        "class_slope": 1,
        "expert_slopes": [1, 0],
        "expert_aligns": False,
    }


def _view(margin: int, **view: Any) -> dict[str, Any]:
    width, height = (view[axis] + 1 - 2 * margin for axis in ("columns", "rows"))
    return view | {"box_width": width, "box_height": height, "angle": 0, "size_factor": 1}
