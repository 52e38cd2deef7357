"""One block of memory for all working buffers, laid out before any frame is seen."""

import ctypes
import mmap
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from chiedge_runtime.errors import BudgetError, ChiedgeError
from chiedge_runtime.kernels.tables import U8

ALIGNMENT = 64
UNITS = {"": 1, "b": 1, "kib": 2**10, "mib": 2**20, "gib": 2**30, "kb": 1e3, "mb": 1e6, "gb": 1e9}

Arrays = dict[str, NDArray[Any]]
Shapes = dict[str, tuple[Any, tuple[int, ...]]]  # each array's dtype and shape
BufferSizes = dict[str, tuple[DTypeLike, int]]  # each flat buffer's dtype and length
Lifetime = Literal["frame", "scan", "score"]
Value = TypeVar("Value")


class Footprint(NamedTuple):
    """Bytes held outside the arena: always, by name, and for each box of a batch being scored."""

    fixed: dict[str, int]
    per_box: int = 0


class Buffer(NamedTuple):
    """A size and a lifetime. Buffers of the scan and of scoring are never in use together."""

    name: str
    dtype: DTypeLike
    length: int
    lifetime: Lifetime
    worker: int = 0

    @property
    def nbytes(self) -> int:
        return self.length * np.dtype(self.dtype).itemsize


def buffers_of(sizes: BufferSizes, lifetime: Lifetime, worker: int = 0) -> tuple[Buffer, ...]:
    return tuple(Buffer(name, *size, lifetime, worker) for name, size in sizes.items())


def largest_sizes(needs: Iterable[BufferSizes]) -> BufferSizes:
    """Each buffer at the greatest length that any of `needs` asks for."""
    sizes: BufferSizes = {}
    for need in needs:
        for name, (dtype, length) in need.items():
            sizes[name] = dtype, max(length, sizes[name][1]) if name in sizes else length
    return sizes


def with_prefix(prefix: str, named: Mapping[str, Value]) -> dict[str, Value]:
    return {f"{prefix} {name}": value for name, value in named.items()}


def without_prefix(prefix: str, named: Mapping[str, Value]) -> dict[str, Value]:
    """The entries that `with_prefix` gave that prefix, under their first names."""
    start = f"{prefix} "
    return {name[len(start) :]: value for name, value in named.items() if name.startswith(start)}


@dataclass(frozen=True)
class MemoryPlan:
    """The arena's buffers, and the bytes that are held outside it, by name."""

    buffers: tuple[Buffer, ...]
    held: dict[str, int]

    @cached_property
    def offsets(self) -> list[int]:
        """The two phases share the start, and the buffers that last the whole frame follow.

        So those for scoring stay where they are when the frame's size changes.
        """
        ends, offsets = {"frame": 0, "scan": 0, "score": 0}, []
        for buffer in self.buffers:
            offsets.append(ends[buffer.lifetime])
            ends[buffer.lifetime] += -(-buffer.nbytes // ALIGNMENT) * ALIGNMENT
        shared = max(ends["scan"], ends["score"])
        return [
            at + shared * (buffer.lifetime == "frame")
            for at, buffer in zip(offsets, self.buffers, strict=True)
        ]

    @cached_property
    def arena_bytes(self) -> int:
        ends = (at + buffer.nbytes for at, buffer in zip(self.offsets, self.buffers, strict=True))
        return max(ends) + ALIGNMENT

    @property
    def total_bytes(self) -> int:
        return self.arena_bytes + sum(self.held.values())

    def carve(self, arena: U8, worker: int) -> Arrays:
        """A worker's buffers, and the shared ones, as views of `arena`."""
        skew = -arena.ctypes.data % ALIGNMENT
        return {
            buffer.name: np.ndarray(buffer.length, buffer.dtype, arena, skew + at)
            for at, buffer in zip(self.offsets, self.buffers, strict=True)
            if buffer.worker == worker or buffer.lifetime == "frame"
        }


def allocate(size: int) -> U8:
    """Zeroed bytes that go back to the system when they are dropped; malloc's often do not."""
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), np.uint8)


def aligned_empty(length: int, dtype: DTypeLike) -> NDArray[Any]:
    """An array that begins on a cache line, so that no vector load straddles two."""
    block = np.empty(length * np.dtype(dtype).itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(length, dtype, block, -block.ctypes.data % ALIGNMENT)


def parse_bytes(size: int | str) -> int:
    """A number of bytes, from one or from text such as "16MiB" or "1.5 MB"."""
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*", str(size).lower())
    if not match or match[2] not in UNITS:
        raise ChiedgeError(f"{size!r} is not an amount of memory: write it like 16MiB or 500KB")
    return int(float(match[1]) * UNITS[match[2]])


def format_bytes(size: int) -> str:
    """In MiB, rounded up, so that the text is enough as a budget."""
    return f"{-(-size * 100 // 2**20) / 100:.2f}MiB"


def over_budget(width: int, height: int, needed: int) -> BudgetError:
    return BudgetError(
        f"memory_budget is too small for {width}×{height} frames: "
        f"the smallest that would do is {format_bytes(needed)}",
        needed,
    )


def trim_heap() -> None:
    """Have glibc give back the pages of the heap's gaps. Other C libraries lack this call."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
