"""The numba kernels, and the one door through which Python calls them.

    build = bind("build_pyramid", frames, mips, pyramid)   # the arguments that never change
    build(pixels)

Entry points take flat contiguous arrays, ints and floats, and return an int. They never allocate,
and they release the GIL. Importing this package does not import numba.
"""

import functools
import hashlib
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Entry point -> the module that defines it.
ENTRY_POINTS = {
    "build_pyramid": "pyramid",
    "map_tiles": "hog",
    "frame_region": "scan",
    "scan_region": "scan",
    "choose_candidates": "peaks",
    "describe_boxes": "describe",
    "suppress_boxes": "overlap",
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


@functools.cache
def _compiled(name: str) -> Callable[..., int]:
    from chiedge_runtime.kernels.jit import compile_entry

    return compile_entry(entry_source(name))


def bind(name: str, *leading: Any) -> Callable[..., int]:
    """The entry point `name`, with its first arguments filled in."""
    return functools.partial(_compiled(name), *leading)
