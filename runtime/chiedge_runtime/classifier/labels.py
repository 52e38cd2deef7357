"""What a classifier returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Labels:
    """Every class of the model for one image, most confident first.

    Attributes:
        class_id: int32 index into the classifier's `class_names`.
        confidence: float32 probability that the image shows the class. They need not add up to 1.
        present: whether that reaches the class's threshold.
    """

    class_id: NDArray[np.int32]
    confidence: NDArray[np.float32]
    present: NDArray[np.bool_]

    def records(self, class_names: tuple[str, ...]) -> list[dict[str, Any]]:
        """The labels as JSON-ready dictionaries."""
        rows = zip(*(column.tolist() for column in vars(self).values()), strict=True)
        return [
            {"class": class_names[i], "class_id": i, "confidence": round(p, 4), "present": present}
            for i, p, present in rows
        ]
