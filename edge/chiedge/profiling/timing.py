"""Timing a detector, frame by frame and stage by stage."""

import itertools
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from chiedge import Detector
from chiedge_runtime.kernels.tables import U8

LEAST_FRAMES, MOST_FRAMES = 10, 20_000


class Timed(NamedTuple):
    """One frame. Times are in `time.perf_counter` seconds."""

    start: float
    end: float
    stages: dict[str, float]
    spans: list[tuple[str, int, float, float]]
    windows: int
    candidates: int


def time_frames(detector: Detector, frames: Sequence[U8], seconds: float) -> list[Timed]:
    """Go round `frames` for about that long, after one frame to warm up."""
    detector.detect(frames[0])
    timed: list[Timed] = []
    for frame in itertools.islice(itertools.cycle(frames), MOST_FRAMES):
        start = time.perf_counter()
        detector.detect(frame)
        end, counts = time.perf_counter(), (detector.windows, detector.candidates)
        timed.append(Timed(start, end, detector.stage_seconds, detector.spans, *counts))
        if len(timed) >= LEAST_FRAMES and end - timed[0].start > seconds:
            break
    return timed


def percentiles_ms(seconds: Sequence[float]) -> dict[str, float]:
    values = np.percentile(seconds, [50, 95, 99, 100]) * 1000
    return dict(zip(("p50", "p95", "p99", "worst"), values.round(4).tolist(), strict=True))


def trace(timed: Sequence[Timed]) -> dict[str, Any]:
    """The frames in Chrome's trace event format, which Perfetto opens."""
    origin = timed[0].start
    events = [
        {
            **{"name": name, "ph": "X", "pid": 1, "tid": thread},
            **{"ts": round((start - origin) * 1e6, 2), "dur": round((end - start) * 1e6, 2)},
        }
        for frame in timed
        for name, thread, start, end in (("frame", 0, frame.start, frame.end), *frame.spans)
    ]
    return {"traceEvents": events, "displayTimeUnit": "ms"}
