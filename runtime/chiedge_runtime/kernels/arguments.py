"""How a compiled entry point is called.

It takes one pointer to 8-byte words: an int or a float is one word, and an array is its address and
its length. It returns the kernel's result, or FAILED if the kernel raised.
"""

import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype

FAILED = -(1 << 63)

# "int", "float", or {"dtype": as in a .npy header, "writes": bool}.
Parameter = str | dict[str, Any]
Packer = Callable[[Any], bytes]

_pack_span = struct.Struct("Qq").pack
_SCALARS = {"int": struct.Struct("q").pack, "float": struct.Struct("d").pack}


def packer(parameter: Parameter) -> Packer:
    """A function that checks an argument and returns its words."""
    if isinstance(parameter, str):
        return _SCALARS[parameter]
    dtype, writes = descr_to_dtype(parameter["dtype"]), parameter["writes"]

    def pack(array: Any) -> bytes:
        if isinstance(array, np.ndarray) and array.dtype == dtype and array.ndim == 1:
            flags = array.flags
            if flags.c_contiguous and flags.aligned and (flags.writeable or not writes):
                return _pack_span(array.ctypes.data, len(array))
        raise TypeError(f"expected a flat, contiguous{', writable' * writes} array of {dtype}")

    return pack


def _words(packers: Sequence[Packer], arguments: Sequence[Any]) -> bytes:
    if len(arguments) != len(packers):
        raise TypeError(f"expected {len(packers)} arguments, not {len(arguments)}")
    try:
        return b"".join(map(operator.call, packers, arguments))
    except struct.error as error:
        raise TypeError(str(error)) from error


class BoundEntry:
    """A compiled entry point whose first arguments are packed once. Threads may share it."""

    def __init__(self, function: Any, packers: Sequence[Packer], leading: Sequence[Any]) -> None:
        self._function, self._packers = function, packers[len(leading) :]
        self._head = _words(packers[: len(leading)], leading)
        self._leading = leading  # `_head` holds their addresses

    def __call__(self, *arguments: Any) -> int:
        result: int = self._function(self._head + _words(self._packers, arguments))
        if result == FAILED:
            raise ValueError(f"the kernel {self._function.__name__} failed on its arguments")
        return result
