"""What does rescanning only the changes save, and what does it cost in detections?

Run `python -m benchmarks.reuse MODEL VIDEO --min-size 64` on footage from a fixed camera. Each
frame goes to a full scan and to the reusing one in turn, so both meet the same load. Times are
this thread's CPU time, and include the search for changes.
"""

import time
from contextlib import closing
from pathlib import Path

import click
import cv2
import numpy as np

from chiedge import Detections, Detector
from chiedge.camera.scene import Scene
from chiedge.camera.settings import SourceSettings
from chiedge.camera.sources import open_source
from chiedge_calibration.matching import overlaps

SAME_OBJECT = 0.5
"""The intersection over union from which two boxes of one class count as the same detection."""


def matches(first: Detections, second: Detections) -> int:
    """How many detections pair up one to one, best overlap first."""
    overlap = overlaps(first.xyxy, second.xyxy) * (first.class_id[:, None] == second.class_id)
    pairs = 0
    while overlap.max(initial=0) >= SAME_OBJECT:
        row, column = np.unravel_index(overlap.argmax(), overlap.shape)
        overlap[row] = overlap[:, column] = 0
        pairs += 1
    return pairs


@click.command()
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.argument("video")
@click.option("--min-size", type=int)
@click.option("--min-confidence", type=float)
def main(model: Path, video: str, min_size: int | None, min_confidence: float | None) -> None:
    cv2.setNumThreads(0)  # or the search for changes would run on threads that are not timed
    detector = Detector(model, min_size=min_size)
    scanners = {
        "full scan": lambda pixels: detector.detect(pixels, min_confidence),
        "reuse": Scene(detector, min_confidence).detect,
    }
    seconds, totals = dict.fromkeys(scanners, 0.0), dict.fromkeys(scanners, 0)
    frames = paired = 0
    with closing(open_source(SourceSettings(source=video))) as source:
        while frame := source.read(1):
            if not frames:
                detector.detect(frame.pixels)  # makes the plan
            found = {}
            for name in sorted(scanners, reverse=bool(frames % 2)):
                start = time.thread_time()
                found[name] = scanners[name](frame.pixels)
                seconds[name] += time.thread_time() - start
                totals[name] += len(found[name])
            paired += matches(*found.values())
            frames += 1

    for name in scanners:
        click.echo(
            f"{name}: {1000 * seconds[name] / frames:.2f} ms and "
            f"{totals[name] / frames:.2f} detections a frame, over {frames} frames"
        )
    reference = max(1, totals["full scan"])
    click.echo(f"time: {seconds['reuse'] / seconds['full scan']:.1%} of the full scan's")
    click.echo(f"kept: {paired / reference:.1%} of the full scan's detections")
    click.echo(f"added: {(totals['reuse'] - paired) / reference:.1%}")


if __name__ == "__main__":
    main()
