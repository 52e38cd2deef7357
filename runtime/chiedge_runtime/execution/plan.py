"""How a frame is cut into regions and batches, and the memory that this takes."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from chiedge_runtime.channels.describer import describer_buffers
from chiedge_runtime.channels.descriptor import DescriptorLayout
from chiedge_runtime.frame import pyramid_bytes
from chiedge_runtime.kernels import tables
from chiedge_runtime.memory import (
    BufferSizes,
    Footprint,
    MemoryPlan,
    buffers_of,
    over_budget,
    with_prefix,
)
from chiedge_runtime.model.manifest import Manifest
from chiedge_runtime.proposal.regions import RegionGrid, cut_frame
from chiedge_runtime.proposal.scales import Scales
from chiedge_runtime.proposal.scan import scanner_buffers


class Granularity(NamedTuple):
    """The largest region, in pixels of its octave, and the boxes in a batch."""

    width: int
    height: int
    batch: int


# Fastest first. Larger regions would fall out of the cache.
GRANULARITIES = (
    Granularity(768, 768, 32),
    Granularity(768, 384, 32),
    Granularity(512, 256, 16),
    Granularity(256, 128, 8),
    Granularity(128, 64, 4),
    Granularity(64, 32, 1),
)
# For one thread and few candidates. A larger batch would save little time, and take megabytes.
SMALL_BATCH, FEW_CANDIDATES = 12, 64
LATE_BATCH = 4  # after the scorer, patches are large and few boxes are left
PEAKS_PER_OBJECT, MAX_PEAKS = 10, 8192
# Most peaks overlap a better one, and a candidate takes 25 times the memory of a peak.
TILES_PER_CANDIDATE, MIN_CANDIDATE_ROOM = 200, 2048
# Measured with glibc: Python's objects and the heap's gaps; a thread's stack, heap and spans.
HEAP_BYTES, THREAD_BYTES = 256 << 10, 320 << 10
# Measured with tracemalloc: what a candidate takes outside the arena, and what is added for turned
# boxes, for choosing among a group's classes, and for each of those classes.
CANDIDATE_BYTES, TURNED_BYTES, SHARED_GROUP_BYTES, CLASS_BYTES = 160, 96, 96, 16
JOB_BYTES = 176  # a batch's entry in the threads' queue, beyond that


@dataclass(frozen=True, eq=False)
class Plan:
    scales: Scales
    regions: RegionGrid
    batch: int
    batches: dict[DescriptorLayout, int]  # the boxes in a batch of each layout
    heap_size: int  # the peaks that each group keeps
    max_candidates: int  # of each group
    memory: MemoryPlan


def make_plan(
    manifest: Manifest, scales: Scales, threads: int, footprint: Footprint, budget: int | None
) -> Plan:
    """The fastest plan within `budget`. Every plan finds the same objects."""
    needs = []
    for granularity in GRANULARITIES:
        plan = _plan(manifest, scales, threads, footprint, granularity)
        if budget is None or plan.memory.total_bytes <= budget:
            return plan
        needs.append(plan.memory.total_bytes)
    raise over_budget(scales.width, scales.height, min(needs))


@functools.lru_cache(16)
def _describing(manifest: Manifest, batch: int) -> tuple[dict[DescriptorLayout, int], BufferSizes]:
    """Each layout's boxes in a batch, and a worker's buffers for them.

    The stages that see every candidate need whole batches, even of a later stage's layout.
    """
    batches = dict.fromkeys(manifest.layouts, min(batch, LATE_BATCH))
    batches |= dict.fromkeys(manifest.candidate_layouts, batch)
    return batches, with_prefix("patch", describer_buffers(batches))


def _capacities(manifest: Manifest, scales: Scales) -> tuple[int, int]:
    """A group's most peaks and candidates. A frame with more tiles has room for more objects."""
    tiles = scales.width * scales.height * float(np.sum(scales.cells**-2))
    candidates = max(group.candidates for group in manifest.groups)
    peaks = min(max(PEAKS_PER_OBJECT * candidates, int(tiles / manifest.tiles_per_peak)), MAX_PEAKS)
    return peaks, min(peaks, max(MIN_CANDIDATE_ROOM, int(tiles / TILES_PER_CANDIDATE)))


def _candidate_bytes(manifest: Manifest, batch: int) -> int:
    classes = max(len(manifest.members(group)) for group in range(len(manifest.groups)))
    postprocessing = TURNED_BYTES * any(group.rotation != "none" for group in manifest.groups)
    if classes > 1:
        postprocessing += SHARED_GROUP_BYTES + CLASS_BYTES * classes
    return CANDIDATE_BYTES + max(postprocessing, JOB_BYTES // batch)


def _plan(
    manifest: Manifest, scales: Scales, threads: int, footprint: Footprint, granularity: Granularity
) -> Plan:
    regions = cut_frame(scales, threads, granularity.width, granularity.height)
    batch, (heap_size, max_candidates) = granularity.batch, _capacities(manifest, scales)
    if threads == 1 and max(group.candidates for group in manifest.groups) <= FEW_CANDIDATES:
        batch = min(batch, SMALL_BATCH)
    peaks, candidates = heap_size * len(manifest.groups), max_candidates * len(manifest.groups)
    buffers = buffers_of(
        {
            "pyramid": (np.uint8, pyramid_bytes(scales.octaves)),
            "heaps": (np.int64, threads * peaks),
            "boxes": (np.float32, 4 * candidates),
            "angles": (np.float32, candidates),
            "windows": (tables.WINDOW, candidates),
            "filter scores": (np.float32, candidates),
        },
        "frame",
    )
    scan = scanner_buffers(scales, regions)
    batches, describe = _describing(manifest, batch)
    for worker in range(threads):
        buffers += buffers_of(with_prefix("scan", scan), "scan", worker)
        buffers += buffers_of(describe, "score", worker)
    held = {**footprint.fixed, "scorer batches": footprint.per_box * batch * threads}
    held["threads and heap"] = HEAP_BYTES + THREAD_BYTES * threads
    held["detections"] = _candidate_bytes(manifest, batch) * candidates
    return Plan(
        scales, regions, batch, batches, heap_size, max_candidates, MemoryPlan(buffers, held)
    )
