"""What a detector returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Detections:
    """The objects found in one image, most confident first.

    Attributes:
        xyxy: (n, 4) float32 pixels of the caller's image, 0-based, far edge excluded.
        confidence: (n,) float32 probability that the box is right.
        class_id: (n,) int32 index into the detector's `class_names`.
    """

    xyxy: NDArray[np.float32]
    confidence: NDArray[np.float32]
    class_id: NDArray[np.int32]

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int32))

    @classmethod
    def join(cls, parts: Sequence["Detections"]) -> Self:
        """The rows of all the parts, in their order."""
        every = (Detections.empty(), *parts)
        return cls(
            np.concatenate([each.xyxy for each in every], dtype=np.float32),
            np.concatenate([each.confidence for each in every], dtype=np.float32),
            np.concatenate([each.class_id for each in every], dtype=np.int32),
        )

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Self:
        """Select by slice, mask or indices: `found[found.class_id == 0]`."""
        return type(self)(self.xyxy[rows], self.confidence[rows], self.class_id[rows])

    def records(self, class_names: tuple[str, ...]) -> list[dict[str, Any]]:
        """The detections as JSON-ready dictionaries."""
        return [
            {
                "class": class_names[class_id],
                "class_id": class_id,
                "confidence": round(confidence, 4),
                "xyxy": [round(value, 1) for value in box],
            }
            for box, confidence, class_id in zip(
                self.xyxy.tolist(), self.confidence.tolist(), self.class_id.tolist(), strict=True
            )
        ]
