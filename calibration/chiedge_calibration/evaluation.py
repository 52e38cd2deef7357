"""A detector's accuracy on a labelled set."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from chiedge_calibration.average_precision import curves
from chiedge_calibration.matching import Truth
from chiedge_runtime.detections import Detections
from chiedge_runtime.errors import ChiedgeError


def summarise(
    found: Sequence[Detections], truths: Sequence[Truth], class_names: Sequence[str]
) -> dict[str, Any]:
    """All-point and 11-point AP at IoU 0.5. Classes without objects are left out of the means."""
    every = zip(class_names, curves(found, truths, len(class_names)), strict=True)
    present = {name: curve for name, curve in every if curve.objects.any()}
    if not present:
        raise ChiedgeError(f"these images have no boxes of {', '.join(class_names)}")
    ap = {name: curve.ap() for name, curve in present.items()}
    ap11 = {name: curve.ap11() for name, curve in present.items()}
    return {
        "map": float(np.mean(list(ap.values()))),
        "ap": ap,
        "map11": float(np.mean(list(ap11.values()))),
        "ap11": ap11,
        "interval": {name: curve.interval() for name, curve in present.items()},
        "objects": {name: int(curve.objects.sum()) for name, curve in present.items()},
        "images": len(truths),
    }
