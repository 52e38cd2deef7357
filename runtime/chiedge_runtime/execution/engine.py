"""The numba half of a detector: a frame in, candidate boxes and their descriptors out.

Training drives this same class, so its features are the device's.
"""

import functools
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from chiedge_runtime.channels.describer import Describer
from chiedge_runtime.channels.descriptor import DescriptorLayout
from chiedge_runtime.execution.plan import LATE_BATCH, Plan, make_plan
from chiedge_runtime.execution.threads import ThreadPool
from chiedge_runtime.frame import FramePyramid, flatten
from chiedge_runtime.kernels import BoundKernel, bind, tables
from chiedge_runtime.memory import (
    Arrays,
    Footprint,
    MemoryPlan,
    allocate,
    trim_heap,
    without_prefix,
)
from chiedge_runtime.model.loaded import Predictor
from chiedge_runtime.model.manifest import Manifest
from chiedge_runtime.model.weights import check_weights, used_channels
from chiedge_runtime.postprocess.decode import Objects
from chiedge_runtime.proposal.candidates import Candidates, min_scores_by_rank
from chiedge_runtime.proposal.filters import FilterBank
from chiedge_runtime.proposal.refiner import MIN_EARLY_SCORES, Refiner, distinct_rows
from chiedge_runtime.proposal.regions import disjoint, restrict
from chiedge_runtime.proposal.scales import Scales, SizeLimits
from chiedge_runtime.proposal.scan import Scanner
from chiedge_runtime.spans import Span, record

Job = TypeVar("Job")
Describing = tuple[Describer, dict[tuple[int, int], BoundKernel]]  # as in a `Worker`
WAKE_UP_PIXELS = 300_000  # go into the pyramid in the time that another thread takes to wake
MIN_SHARED_BATCH = 6  # fewer boxes are done before another thread has woken
RECENT_LAYOUTS = 3  # are kept where there is no budget, as for upright and sideways photos
BANDED_OCTAVES = 4  # of the pyramid, which threads build in bands of rows


class Worker(NamedTuple):
    """One thread's kernels, bound to its part of the arena, and its stages of the last frame."""

    scanner: Scanner
    describer: Describer
    spans: list[Span]
    refine_kernels: dict[tuple[int, int], BoundKernel]  # by group and stage


class Engine:
    """Holds one frame at a time, so it is for one caller at a time.

    Attributes:
        windows: how many the last scan scored.
    """

    plan: Plan  # for the present `size`

    def __init__(
        self,
        manifest: Manifest,
        weights: Arrays,
        *,
        threads: int = 1,
        limits: SizeLimits | None = None,
        budget: int | None = None,
        footprint: Footprint | None = None,
    ) -> None:
        check_weights(manifest, weights)
        self.manifest, self.limits, self.windows = manifest, limits or SizeLimits(), 0
        groups = range(len(manifest.groups))
        self._filters = FilterBank.arrange(manifest, weights)
        self._group_of_view = self._filters.views["group"].astype(np.int32)
        self._min_scores = [min_scores_by_rank(group) for group in manifest.groups]
        self._refiners = {
            (group, stage): Refiner(manifest, weights, group, stage)
            for group in groups
            for stage in range(manifest.refiner_count)
        }
        self._scorer_layouts = [manifest.scorer_layout(group) for group in groups]
        self._scorer_outputs = max(map(manifest.scorer_outputs, groups))
        self._min_refiner_scores = np.array(
            [group.min_refiner_score for group in manifest.groups], np.float32
        )
        self._tables = {channel: channel.tables(weights) for channel in used_channels(manifest)}
        arrays = itertools.chain(
            self._filters,
            *map(dict.values, self._tables.values()),
            *(refiner.arrays.values() for refiner in self._refiners.values()),
        )
        fixed, per_box = footprint or Footprint({})
        kernel_bytes = {"filters and words": sum(array.nbytes for array in arrays)}
        self.footprint = Footprint(kernel_bytes | fixed, per_box)
        self._threads, self._budget, self._pool = threads, budget, ThreadPool()
        self._layouts = np.zeros(1, tables.PIXEL_LAYOUT)
        self._pixels = np.empty(0, np.uint8)
        self._release()

    def _release(self) -> None:
        """Drop every view of the arena, so that two arenas are never held at once."""
        self.size: tuple[int, int] | None = None
        self.workers: list[Worker] = []
        self._shared: Arrays = {}
        self._kernels: dict[str, BoundKernel] = {}
        self._recent: dict[Any, tuple[Plan, list[Worker], Arrays, dict[str, BoundKernel]]] = {}
        self._arena = np.empty(0, np.uint8)
        self._describing: dict[int, list[Describing]] = {}  # for one size of batch

    def prepare(self, width: int, height: int) -> Plan:
        """Lay out the arena for frames of this size. It is replaced only if it does not suit."""
        if self.size == (width, height):
            return self.plan
        key = width, height, self.limits
        if recent := self._recent.pop(key, None):
            self.size, self._recent[key] = None, recent
            self.plan, self.workers, self._shared, self._kernels = recent
            self.size = width, height
            return self.plan
        scales = Scales.choose(self.manifest, self._filters.views, self.limits, width, height)
        plan = make_plan(self.manifest, scales, self._threads, self.footprint, self._budget)
        memory, self.size = plan.memory, None  # an interrupted layout is then made again
        spare = float("inf") if self._budget is None else self._budget - memory.total_bytes
        if not 0 <= len(self._arena) - memory.arena_bytes <= spare:
            self._release()
            self._arena = allocate(memory.arena_bytes)
        self._bind(plan)
        if self._budget is not None:  # the new bindings may split the room that batches used
            trim_heap()
        else:
            self._recent[key] = plan, self.workers, self._shared, self._kernels
            if len(self._recent) > RECENT_LAYOUTS:
                del self._recent[next(iter(self._recent))]
        self.plan, self.size = plan, (width, height)
        return plan

    def _bind(self, plan: Plan) -> None:
        """With many groups, binding their describing costs more than a frame. So it is kept."""
        scales = plan.scales
        buffers = [plan.memory.carve(self._arena, worker) for worker in range(self._threads)]
        self._shared = shared = buffers[0]
        frame = {"layouts": self._layouts, "octaves": scales.octaves, "pyramid": shared["pyramid"]}
        if not (describing := self._describing.get(plan.batch)):
            describing = [
                (Describer(self._tables, without_prefix("patch", arrays), self._layouts), {})
                for arrays in buffers
            ]
            self._describing = {plan.batch: describing}
        self.workers = [
            Worker(
                Scanner(
                    scales,
                    self._filters,
                    without_prefix("scan", arrays),
                    self._layouts,
                    shared["pyramid"],
                    heaps,
                    plan.heap_size,
                ),
                describer,
                spans=[],
                refine_kernels=refine_kernels,
            )
            for arrays, heaps, (describer, refine_kernels) in zip(
                buffers, shared["heaps"].reshape(self._threads, -1), describing, strict=True
            )
        ]
        self._kernels = {
            "measure_light": bind(
                "light.measure_light",
                layouts=self._layouts,
                octaves=scales.octaves,
                histogram=np.empty(256, np.int32),
                max_black=self.manifest.light.max_black,
                min_white=self.manifest.light.min_white,
            ),
            "build_pyramid": bind("pyramid.build_pyramid", **frame),
            "choose_candidates": bind(
                "peaks.choose_candidates",
                views=scales.views,
                levels=scales.levels,
                heaps=shared["heaps"],
                heap_size=plan.heap_size,
                max_candidates=plan.max_candidates,
                workers=self._threads,
                max_iou=self.manifest.scan.candidate_overlap,
                boxes=shared["boxes"],
                angles=shared["angles"],
                windows=shared["windows"],
                scores=shared["filter scores"],
            ),
        }

    def load(self, image: Any) -> None:
        """Take a grey, BGR or BGRA frame. It must stay unchanged until `unload` or the next one."""
        start = time.perf_counter()
        self._pixels, self._layouts[0] = flatten(image)
        self.prepare(image.shape[1], image.shape[0])
        if self.manifest.light.corrected:
            self._kernels["measure_light"](pixels=self._pixels)
        self._build_pyramid()
        for worker in self.workers:
            worker.spans.clear()
        self.record_stage("pyramid", start)

    def attach(self, image: Any) -> None:
        """Undo `unload`, for the frame that was loaded last."""
        self._pixels, _ = flatten(image)

    def reserve(self, name: str, size: int) -> None:
        """Count so many bytes, which the caller holds, in the memory plan from the next frame."""
        fixed, per_box = self.footprint
        if fixed.get(name) != size:
            self.footprint, self.size = Footprint({**fixed, name: size}, per_box), None
            self._recent.clear()

    def set_limits(self, limits: SizeLimits) -> None:
        """Scan these sizes from the next frame."""
        self.limits, self.size = limits, None

    def _build_pyramid(self) -> None:
        def build(first: int, last: int, top: int, bottom: int) -> int:
            return self._kernels["build_pyramid"](
                pixels=self._pixels, first_octave=first, last_octave=last, top=top, bottom=bottom
            )

        scales = self.plan.scales
        first, parts = 0, min(self._threads, scales.width * scales.height // WAKE_UP_PIXELS - 1)
        if parts > 1:
            first, step = BANDED_OCTAVES, 2**BANDED_OCTAVES
            band = (scales.height - WAKE_UP_PIXELS // scales.width) // (parts * step) * step
            cuts = [(scales.height - band * i) // step * step for i in range(parts - 1, 0, -1)]
            bands = list(itertools.pairwise([0, *cuts, scales.height]))
            self._share(lambda _, rows: build(0, BANDED_OCTAVES, *rows), bands)
        build(first, len(scales.octaves), 0, scales.height)

    def unload(self) -> None:
        self._pixels = np.empty(0, np.uint8)

    def record_stage(self, stage: str, start: float) -> None:
        """Note that the calling thread has been in `stage` from `start` until now."""
        self.workers[0].spans.append((stage, start, time.perf_counter()))

    @property
    def memory_plan(self) -> MemoryPlan | None:
        return None if self.size is None else self.plan.memory

    @property
    def frame(self) -> FramePyramid:
        octaves = self.plan.scales.octaves
        return FramePyramid(self._layouts, octaves, self._shared["pyramid"], self._pixels)

    def _share(self, work: Callable[[Worker, Job], int], jobs: Sequence[Job]) -> int:
        """Let the workers take jobs until none is left. Returns the sum of the results."""
        queue = iter(jobs)

        def drain(worker: Worker) -> int:
            return sum(work(worker, job) for job in queue)

        local, *others = (
            functools.partial(drain, worker) for worker in self.workers[: len(jobs) or 1]
        )
        return self._pool.run(local, others) if others else local()

    def propose(self, areas: tables.I64 | None = None) -> Candidates:
        """Scan the frame, or only the windows centred in the (k, 4) xyxy `areas`.

        Areas get as many candidates as a whole frame, since they may hold all of its objects.
        """
        regions, rectangles = self.plan.regions, [] if areas is None else disjoint(areas)

        def scan(worker: Worker, index: int) -> int:
            parts = [regions[index]] if areas is None else restrict(regions[index], rectangles)
            return worker.scanner.scan(self._pixels, parts, worker.spans)

        self._shared["heaps"][:] = 0
        self.windows = self._share(scan, range(len(regions))) if areas is None or rectangles else 0

        start, starts, choose = time.perf_counter(), [0], self._kernels["choose_candidates"]
        for group, min_scores in enumerate(self._min_scores):
            starts.append(choose(group=group, min_scores=min_scores, start=starts[-1]))
        count, shared = starts[-1], self._shared
        windows = shared["windows"][:count].copy()
        candidates = Candidates(
            shared["boxes"][: 4 * count].reshape(-1, 4).copy(),
            angle=shared["angles"][:count].copy(),
            group=self._group_of_view[windows["view"]],
            window=windows,
            filter_score=shared["filter scores"][:count].copy(),
            refiner_score=np.zeros(count, np.float32),
        )
        self.record_stage("candidates", start)
        return candidates

    def _batches(self, groups: tables.I32, largest: int) -> list[tuple[int, slice]]:
        """Groups, each with at most `largest` of its rows. `groups` is in order."""
        # The caller's thread starts first, so it takes a little more than its share.
        batch = min(largest, max(-(-len(groups) // self._threads) + 1, MIN_SHARED_BATCH))
        ends = np.bincount(groups).cumsum().tolist()
        return [
            (group, slice(first, min(first + batch, end)))
            for group, (begin, end) in enumerate(itertools.pairwise([0, *ends]))
            for first in range(begin, end, batch)
        ]

    def move(self, boxes: Candidates | Objects, stage: int) -> tables.F32:
        """Apply each group's refiner of that stage, in place. Returns its scores."""
        scores, batch, frame = np.empty(len(boxes), np.float32), self.plan.batch, self.frame

        def work(worker: Worker, job: tuple[int, slice]) -> int:
            (group, rows), start = job, time.perf_counter()
            refiner, describer = self._refiners[group, stage], worker.describer
            if not (kernel := worker.refine_kernels.get((group, stage))):
                kernel = worker.refine_kernels[group, stage] = refiner.bind(describer.descriptors)
            xyxy, angles = boxes.xyxy[rows], boxes.angle[rows]
            describer.describe(frame, refiner.layout, xyxy, angles)
            kernel(boxes=xyxy.ravel(), angles=angles, scores=scores[rows])
            record(worker.spans, ("refine", start, time.perf_counter()))
            return 0

        if stage == self.manifest.refine_stages:
            batch = min(batch, LATE_BATCH)
        self._share(work, self._batches(boxes.group, batch))
        return scores

    def refine(self, candidates: Candidates, stages: range | None = None) -> Candidates:
        """Move the candidates, and drop those that score too low or that coincide."""
        count = self.manifest.refine_stages
        for stage in range(count) if stages is None else stages:
            candidates.refiner_score[:] = self.move(candidates, stage)
            start = time.perf_counter()
            min_scores = self._min_refiner_scores if stage == count - 1 else MIN_EARLY_SCORES
            candidates = candidates[distinct_rows(candidates, min_scores)]
            self.record_stage("refine", start)
        return candidates

    def rescore(self, candidates: Candidates, scorers: Sequence[Predictor]) -> tables.F32:
        """Each candidate's outputs from its group's scorer, padded with zeros to the most."""
        outputs, frame = np.zeros((len(candidates), self._scorer_outputs), np.float32), self.frame

        def work(worker: Worker, job: tuple[int, slice]) -> int:
            (group, rows), start = job, time.perf_counter()
            descriptors = worker.describer.describe(
                frame, self._scorer_layouts[group], candidates.xyxy[rows], candidates.angle[rows]
            )
            described = time.perf_counter()
            scores = scorers[group].predict(descriptors)
            outputs[rows, : scores.shape[1]] = scores
            record(
                worker.spans,
                ("describe", start, described),
                ("score", described, time.perf_counter()),
            )
            return 0

        self._share(work, self._batches(candidates.group, self.plan.batch))
        return outputs

    def describe_in_batches(
        self, layout: DescriptorLayout, xyxy: Any, angles: Any
    ) -> Iterator[tables.U8]:
        """The descriptors of any boxes of the frame. Each batch lasts until the next."""
        describer, batch = self.workers[0].describer, self.plan.batches[layout]
        for first in range(0, len(xyxy), batch):
            rows = slice(first, first + batch)
            yield describer.describe(self.frame, layout, xyxy[rows], angles[rows])

    def describe(self, layout: DescriptorLayout, xyxy: Any, angles: Any = 0) -> tables.U8:
        """(n, length), in a new array."""
        batches = self.describe_in_batches(layout, xyxy, np.broadcast_to(angles, len(xyxy)))
        return np.concatenate(
            [batch.copy() for batch in batches] or [np.empty((0, layout.length), np.uint8)]
        )

    def tiles_at(self, level: int, column: int, row: int, columns: int, rows: int) -> tables.U8:
        """The (rows, columns, 16) tiles that the scan sees there, until the next call."""
        return self.workers[0].scanner.tiles_at(self._pixels, level, column, row, columns, rows)

    def window_tiles(self, view: int, level: int, column: int, row: int) -> tables.U8:
        shape = self._filters.views[view]
        return self.tiles_at(level, column, row, shape["columns"], shape["rows"])
