"""From a frame to its bags of words. Training drives this same class."""

import itertools
import math
import time
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from chiedge_runtime.arena import Buffer, MemoryPlan, allocate
from chiedge_runtime.classifier.channels import GRIDS, LENGTHS, Bags, Source
from chiedge_runtime.classifier.words import Codebook, check_words, hue_table
from chiedge_runtime.kernels import bind, tables
from chiedge_runtime.kernels.tables import (
    BINS,
    FULL,
    GRID_CELLS,
    LOCAL_LENGTH,
    RING,
    SIFT_PITCH,
    SLACK,
)
from chiedge_runtime.manifest import MAX_SIDE
from chiedge_runtime.picture import Picture
from chiedge_runtime.plan import row_buffers
from chiedge_runtime.weights import Arrays, orientation_votes

MOST_ELONGATED = 4  # a longer frame is squeezed, so that the buffers suit every frame
SMALLEST = 32  # pixels along a side; a further scale under this is not worth its calls
BURST = 64  # a word counts up to this many times its even share

# Flat local descriptors, their places, their number, and whether they are the mirror image's.
Batch = tuple[tables.U8, tables.F32, int, int]


def working_size(bags: Bags, width: int, height: int) -> tuple[float, float]:
    stretch = math.sqrt(min(max(width / height, 1 / MOST_ELONGATED), MOST_ELONGATED))
    return bags.image_size * stretch, bags.image_size / stretch


def _plan(bags: Bags) -> MemoryPlan:
    width = math.ceil(working_size(bags, MOST_ELONGATED, 1)[0])
    cells = (bags.image_size + 2) ** 2 // SIFT_PITCH**2
    count = cells // bags.dense_step**2 + 1
    buffers = [
        *row_buffers(width, 3, RING),
        # Where a frame is squeezed, a row is sampled from a grey image of any width.
        ("blend", np.uint16, 2 * width + MAX_SIDE + 2 * SLACK),
        ("cells", np.uint8, 8 * cells),
        ("local", np.uint8, count * LOCAL_LENGTH),
        ("places", np.float32, 4 * count),
        ("hue", np.float32, BINS),
        ("counts", np.float32, len(bags.sources) * GRID_CELLS * bags.image_words),
        ("bags", np.uint8, bags.length),
    ]
    return MemoryPlan(tuple(Buffer(*each, "frame") for each in buffers), {})


class Describer:
    """Its buffers do not depend on the frame's size. It is for one caller at a time.

    Without `arrays` it has no words, and only `local_descriptors` works.

    Attributes:
        seconds: the time spent so far on each sampler, and on each source's own work.
    """

    def __init__(self, bags: Bags, arrays: Arrays | None = None) -> None:
        self.bags, plan = bags, _plan(bags)
        self.seconds: dict[str | Source, float] = defaultdict(float)
        self._buffers = buffers = plan.carve(allocate(plan.arena_bytes), 0)
        votes, hues = orientation_votes(BINS, signed=True).ravel(), hue_table()
        names = "taps", "blend", "rows", "polar", "integral", "cells", "local", "places"
        self._dense_sift = bind("dense_sift", votes, *(buffers[name] for name in names))
        self._add_hue = bind("add_hue", hues, buffers["hue"])
        self._counts = buffers["counts"].reshape(-1, GRID_CELLS, bags.image_words)
        self._samplers: dict[str, list[Source]] = {}
        for source in bags.sources:
            self._samplers.setdefault(source.sampler, []).append(source)
        self._parts = [
            self._counts[bags.sources.index(channel.source), GRIDS[channel.grid]].ravel()
            for channel in bags.lengths
        ]
        self.nbytes = plan.total_bytes + votes.nbytes + hues.nbytes
        self._fill = {}
        if arrays is not None:
            check_words(bags, arrays)
            for source, counts in zip(bags.sources, self._counts, strict=True):
                codebook = Codebook.arrange(source, arrays)
                sizes = LENGTHS[source.descriptor], bags.search[0], bags.image_words
                self._fill[source] = bind("fill_bags", *codebook, counts.ravel(), *sizes)
                self.nbytes += sum(array.nbytes for array in codebook)
            self.nbytes += sum(array.nbytes for array in arrays.values())

    def _sample(self, sampler: str, picture: Picture) -> Iterator[Batch]:
        (width, height), ways = (
            working_size(self.bags, *picture.size),
            range(1 + self.bags.both_ways),
        )
        if sampler != "dense":
            from chiedge_runtime.classifier.samplers import sample  # loads OpenCV

            yield from sample(sampler, picture.grey, round(width), round(height), ways)
            return
        for scale, mirrored in itertools.product(range(self.bags.dense_scales), ways):
            zoom = self.bags.dense_factor**-scale
            if min(size := (round(width * zoom), round(height * zoom))) < SMALLEST and scale:
                return
            count = self._dense_sift(
                picture.mips, picture.pyramid, *size, self.bags.dense_step, mirrored
            )
            yield self._buffers["local"], self._buffers["places"], count, mirrored

    def local_descriptors(self, picture: Picture) -> Iterator[tuple[Source, Batch]]:
        """Each batch lasts until the next."""
        last = time.perf_counter()
        for sampler, sources in self._samplers.items():
            for batch in self._sample(sampler, picture):
                for source in sources:
                    self.seconds[sampler] += (start := time.perf_counter()) - last
                    if source.descriptor == "hue":
                        self._add_hue(picture.frames, picture.mips, picture.pixels, *batch[:3])
                    yield source, batch
                    self.seconds[source] += (last := time.perf_counter()) - start

    def describe(self, picture: Picture) -> tables.U8:
        """The channels one after another, until the next call.

        A word's share x of its source's descriptors is stored as 127·√(x·words / BURST).
        """
        counts = self._counts
        counts[:] = 0
        for source, batch in self.local_descriptors(picture):
            self._fill[source](picture.mips, *batch)
        totals = np.maximum(counts[:, :1].sum(2, keepdims=True), 1)
        counts *= FULL**2 * self.bags.image_words / BURST / totals
        np.rint(np.sqrt(np.minimum(counts, FULL**2, out=counts), out=counts), out=counts)
        result: tables.U8 = np.concatenate(self._parts, out=self._buffers["bags"], casting="unsafe")
        return result
