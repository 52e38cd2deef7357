"""A model in memory."""

from dataclasses import dataclass
from typing import Protocol

from chiedge_runtime.kernels import tables
from chiedge_runtime.manifest import Manifest
from chiedge_runtime.plan import Footprint
from chiedge_runtime.weights import Arrays


class Scorer(Protocol):
    """The second stage: the exported graphs, or on the training side the exact kernel."""

    @property
    def footprint(self) -> Footprint: ...

    def score(self, label: int, descriptors: tables.U8, out: tables.F32) -> None:
        """Write (n, 5) to `out`: the SVM's score, then the shift of each edge of the box."""


@dataclass(frozen=True, eq=False)
class Model:
    manifest: Manifest
    arrays: Arrays
    scorer: Scorer
