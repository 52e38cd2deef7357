"""Rectangles of the frame in which objects are not reported."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Rectangles = NDArray[np.int32]
"""(k, 4) xyxy pixels, far edge excluded."""

FORMAT = "zones as X0,Y0,X1,Y1 with X0 < X1 and Y0 < Y1, in whole pixels or like 0,0,100%,25%"


@dataclass(frozen=True)
class Zone:
    """xyxy edges. Each is in pixels, or in percent of the frame where `percent` says so."""

    edges: tuple[float, ...]
    percent: tuple[bool, ...]

    def pixels(self, width: int, height: int) -> list[int]:
        return [
            min(round(edge * extent / 100 if percent else edge), extent)
            for edge, percent, extent in zip(
                self.edges, self.percent, (width, height) * 2, strict=True
            )
        ]


def parse_zones(value: object) -> tuple[Zone, ...]:
    listed = value if isinstance(value, list | tuple) else [value]
    return tuple(item if isinstance(item, Zone) else _parse_zone(item) for item in listed)


def _parse_zone(value: object) -> Zone:
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    matches = [
        re.fullmatch(r"\s*([0-9]{1,5}(?:\.[0-9]+(?=%))?)(%?)\s*", str(part)) for part in parts
    ]
    zone = Zone(tuple(float(m[1]) for m in matches if m), tuple(bool(m[2]) for m in matches if m))
    if len(matches) != 4 or not all(matches):
        raise ValueError(FORMAT)
    for near, far in ((0, 2), (1, 3)):
        if zone.percent[near] == zone.percent[far] and zone.edges[near] >= zone.edges[far]:
            raise ValueError(FORMAT)
    return zone


def subtract(rectangles: Rectangles, holes: Iterable[list[int]]) -> Rectangles:
    """Rectangles that cover exactly the pixels of `rectangles` that lie in no hole."""
    kept = rectangles.tolist()
    for left, top, right, bottom in holes:
        pieces = []
        for x0, y0, x1, y1 in kept:
            if max(x0, left) >= min(x1, right) or max(y0, top) >= min(y1, bottom):
                pieces.append([x0, y0, x1, y1])
                continue
            upper, lower = max(y0, top), min(y1, bottom)
            pieces += [[x0, y0, x1, upper], [x0, lower, x1, y1]]
            pieces += [[x0, upper, left, lower], [right, upper, x1, lower]]
        kept = [piece for piece in pieces if piece[0] < piece[2] and piece[1] < piece[3]]
    return np.array(kept, np.int32).reshape(-1, 4)


def centred_in(xyxy: NDArray[np.float32], rectangles: Rectangles) -> NDArray[np.bool_]:
    """(n,) whether the centre of each box lies in any of the rectangles."""
    centres = (xyxy[:, None, :2] + xyxy[:, None, 2:]) / 2
    inside = (centres >= rectangles[:, :2]) & (centres < rectangles[:, 2:])
    return np.asarray(np.any(inside.all(axis=2), axis=1))
