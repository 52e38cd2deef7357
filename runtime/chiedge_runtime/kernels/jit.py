"""How kernels are declared, and compiled just in time."""

import typing
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name
from numba.core.codegen import get_host_cpu_features

from chiedge_runtime.kernels import source_digest

Function = TypeVar("Function", bound=Callable[..., Any])

# Without numba's runtime a kernel cannot allocate, and links into a library that needs no Python.
OPTIONS = {"_nrt": False, "nogil": True, "error_model": "numpy"}

# The ahead-of-time compiler sets this, in a process of its own, before it imports any kernel.
cross_extensions: frozenset[str] | None = None


def target_extensions() -> frozenset[str]:
    """LLVM's names for what the CPU that will run the kernels has."""
    if cross_extensions is not None:
        return cross_extensions
    features = numba.config.CPU_FEATURES
    if features is None:
        features = get_host_cpu_features()
        # On Linux LLVM leaves this one out of the list, though it knows that the Pi 5's CPU has it.
        if (numba.config.CPU_NAME or get_host_cpu_name()) == "cortex-a76":
            features += ",+dotprod"
    return frozenset(name[1:] for name in features.split(",") if name.startswith("+"))


def kernel(function: Function) -> Function:
    """Make `function` callable from other kernels, into which it is inlined."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return typing.cast(Function, numba.njit(**OPTIONS, **options)(function))


def argument_types(function: Callable[..., Any]) -> tuple[Any, ...]:
    """numba's types for an entry point's arguments, read from its annotations."""
    hints = typing.get_type_hints(function, include_extras=True)
    return tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")


def _numba_type(hint: Any) -> Any:
    if hint in (int, float):
        return numba.int64 if hint is int else numba.float64
    array, note = typing.get_args(hint) if hasattr(hint, "__metadata__") else (hint, None)
    if isinstance(note, np.dtype):
        return numba.from_dtype(note)[::1]
    element = typing.get_args(array)[-1]
    scalar = (typing.get_args(element) or (element,))[0]
    return numba.types.Array(numba.from_dtype(np.dtype(scalar)), 1, "C", readonly=bool(note))


def compile_entry(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile an entry point, or load it from numba's cache."""
    # The cache watches only the entry point's own file, and names its entries after the function.
    checked = "_checked" if numba.config.BOUNDSCHECK else ""
    function.__qualname__ = f"{function.__name__}_{source_digest()[:12]}{checked}"
    dispatcher = numba.njit(**OPTIONS)(function)
    with suppress(RuntimeError):  # nowhere to write: compile on every start
        dispatcher.enable_caching()
    dispatcher.compile(argument_types(function))
    dispatcher.disable_compile()
    return typing.cast(Callable[..., Any], dispatcher)
