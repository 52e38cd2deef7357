"""Finding and loading the kernels that were compiled ahead of time.

A library is a shared object and, beside it, a JSON label. The label says which sources and which
instruction set it was built for, so one that does not suit is passed over without being opened.
"""

import ctypes
import hashlib
import json
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from chiedge_runtime.files import replacing
from chiedge_runtime.kernels.arguments import BoundEntry, Parameter, packer
from chiedge_runtime.kernels.cpu import InstructionSet, this_cpu

FOLDER_VARIABLE = "CHIEDGE_KERNELS"
PACKAGED = Path(__file__).parent / "built"  # the Raspberry Pi wheel fills this


def library_folder() -> Path:
    """Where `chiedge compile` writes: by default in the environment, for all of its users."""
    return Path(os.environ.get(FOLDER_VARIABLE) or Path(sys.prefix, "lib", "chiedge")).absolute()


@dataclass(frozen=True)
class Label:
    sources: str  # `source_digest()` at the time of the build
    instructions: str
    sha256: str  # of the shared object
    entry_points: dict[str, list[Parameter]]

    @property
    def needs(self) -> InstructionSet:
        return InstructionSet.parse(self.instructions)


class Unsuitable(Exception):
    """Why a library is passed over. The message follows the library's name."""


class Library:
    def __init__(self, path: Path, label: Label) -> None:
        self.path, self.label = path, label
        self._entries = {}
        try:
            # The dynamic loader would crash on a file that a power cut left short.
            if hashlib.sha256(path.read_bytes()).hexdigest() != label.sha256:
                raise Unsuitable("is damaged")
            shared = ctypes.CDLL(str(path))  # CDLL releases the GIL during each call
        except OSError as error:
            raise Unsuitable(f"cannot be loaded ({error})") from error
        for name, parameters in label.entry_points.items():
            function = shared[name]
            function.argtypes, function.restype = [ctypes.c_char_p], ctypes.c_int64
            self._entries[name] = function, [packer(each) for each in parameters]

    def bind(self, name: str, leading: Sequence[Any]) -> Callable[..., int]:
        return BoundEntry(*self._entries[name], leading)


def save_library(path: Path, code: bytes, label: Label) -> None:
    with replacing(path) as file:
        file.write(code)
    with replacing(path.with_suffix(".json")) as file:
        file.write(json.dumps(asdict(label)).encode())


def _suitable_label(path: Path, sources: str) -> Label:
    try:
        label = Label(**json.loads(path.with_suffix(".json").read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise Unsuitable("has no readable label") from error
    if label.sources != sources:
        raise Unsuitable("was built from other kernel sources")
    cpu = this_cpu()
    if cpu is None or not cpu.covers(label.needs):
        raise Unsuitable("was built for another CPU")
    return label


def find_library(sources: str) -> Library | str:
    """The suitable library that uses most of this CPU, or why there is none."""
    labels, refusals = {}, []
    for path in (*sorted(library_folder().glob("*.so")), *sorted(PACKAGED.glob("*.so"))):
        try:
            labels[path] = _suitable_label(path, sources)
        except Unsuitable as reason:
            refusals.append(f"{path} {reason}")
    for path in sorted(labels, key=lambda path: -len(labels[path].needs.extensions)):
        try:
            return Library(path, labels[path])
        except Unsuitable as reason:
            refusals.append(f"{path} {reason}")
    return "; ".join(refusals) or f"{library_folder()} holds no compiled kernels"
