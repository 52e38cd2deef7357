"""The numba kernels, and the one door through which Python calls them.

    build = bind("build_pyramid", frames, mips, pyramid)   # the arguments that never change
    build(pixels, 0, len(mips), 0, height)

Entry points take flat contiguous arrays, ints and floats, and return an int. They never allocate,
and they release the GIL. They come from a library that `chiedge compile` built, if one suits these
sources and this CPU; only otherwise is numba imported, to compile them just in time.
"""

import functools
import hashlib
import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chiedge_runtime.kernels.library import Library, find_library

JIT_VARIABLES = ("CHIEDGE_JIT", "NUMBA_BOUNDSCHECK")  # either one forces the JIT

# Entry point -> the module that defines it.
ENTRY_POINTS = {
    "build_pyramid": "pyramid",
    "map_tiles": "hog",
    "frame_region": "scan",
    "scan_region": "scan",
    "choose_candidates": "peaks",
    "describe_boxes": "describe",
    "judge_windows": "judge",
    "suppress_boxes": "overlap",
    "dense_sift": "bags",
    "add_hue": "bags",
    "fill_bags": "bags",
}


@functools.cache
def source_digest() -> str:
    """Changes whenever any kernel's source does."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def entry_source(name: str) -> Callable[..., int]:
    """The plain Python function behind an entry point. This imports numba."""
    module = importlib.import_module(f"{__name__}.{ENTRY_POINTS[name]}")
    function: Callable[..., int] = getattr(module, name)
    return function


@dataclass(frozen=True)
class Backend:
    """Where this process gets its kernels.

    Attributes:
        library: the path of the compiled library, or None for numba's JIT.
        detail: the library's instruction set, or why no library is in use.
    """

    library: str | None
    detail: str

    @property
    def compiled(self) -> bool:
        return self.library is not None

    def __str__(self) -> str:
        if self.compiled:
            return f"compiled ahead of time for {self.detail}: {self.library}"
        return f"numba's JIT, because {self.detail}"


@functools.cache
def _library() -> Library | str:
    for name in JIT_VARIABLES:
        if os.environ.get(name, "") not in ("", "0"):
            return f"{name} is set"
    return find_library(source_digest())


def backend() -> Backend:
    """The choice is made once in a process, at the first call of this or of `bind`."""
    found = _library()
    if isinstance(found, str):
        return Backend(None, found)
    return Backend(str(found.path), found.label.needs.name)


@functools.cache
def _just_in_time(name: str) -> Callable[..., int]:
    from chiedge_runtime.kernels.jit import compile_entry

    return compile_entry(entry_source(name))


def bind(name: str, *leading: Any) -> Callable[..., int]:
    """The entry point `name`, with its first arguments filled in.

    An array of the wrong type or layout raises TypeError, here or at the call.
    """
    found = _library()
    if isinstance(found, str):
        return functools.partial(_just_in_time(name), *leading)
    return found.bind(name, leading)
