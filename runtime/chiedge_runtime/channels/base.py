"""What a descriptor channel is."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from chiedge_runtime.boxes import Floats
from chiedge_runtime.channels.gradients import Gradients
from chiedge_runtime.kernels import BoundKernel, tables
from chiedge_runtime.memory import Arrays, BufferSizes, Shapes
from chiedge_runtime.schema import Group

KMeans = Callable[[Floats, int], Floats]
"""From points and a count to that many centres. The training side supplies it."""

NORMALISATIONS = {
    "tile": tables.PER_TILE,
    "whole": tables.WHOLE_CHANNEL,
    "none": tables.UNNORMALISED,
}


class PatchSettings(Group, frozen=True):
    """What all channels share. A patch is a box, with context round it, resized to whole cells."""

    cell: Annotated[
        int, Meta(ge=2, le=8, description="Half a tile's side, in pixels of the patch")
    ] = 5
    margin: Annotated[int, Meta(ge=0, le=4, description="Cells of context round the box")] = 2
    normalisation: Annotated[
        Literal["tile", "whole", "none"],
        Meta(description="L2 for each `tile`, for the `whole` channel, or `none`"),
    ] = "tile"


class Patch(NamedTuple):
    """The shape of a patch: `columns` × `rows` cells, margin included."""

    columns: int
    rows: int
    settings: PatchSettings

    @property
    def width(self) -> int:
        return self.columns * self.settings.cell

    @property
    def height(self) -> int:
        return self.rows * self.settings.cell

    @property
    def normalisation(self) -> int:
        """The kernels' code for it."""
        return NORMALISATIONS[self.settings.normalisation]


class Batch(NamedTuple):
    """The arrays from which a channel's kernel describes a batch of boxes.

    Attributes:
        placement: the arguments `boxes` and `angles`, and the frame's `layouts`. A kernel with a
            parameter `pixels` or `octaves` is given the frame's.
        patches: the grey patches, as `kernels/patches.py` stores them.
        integrals: the channel's `gradients` of each patch; empty if it asked for none.
        output: the arguments `histograms`, `descriptors` and `length`. The first is scratch space
            as long as the channel, and the channel of box i begins at `descriptors[i * length]`.
    """

    placement: Arrays
    patches: tables.U8
    integrals: tables.U16
    output: dict[str, Any]


class DescribedBox(NamedTuple):
    """A box that has just been described, for a channel to take training samples from."""

    image: tables.U8
    corner: Floats
    sides: Floats
    patch: Patch
    buffers: Arrays


def sampling_buffers(rows: int, columns: int) -> BufferSizes:
    """For reading that many of the frame's pixels at once, with `kernels/pixels.py`."""
    return {
        "offsets": (np.int64, columns + tables.PADDING),
        "samples": (np.int32, rows * columns + tables.PADDING),
    }


class Channel(Group, frozen=True):
    """A channel's settings, and all that follows from them. Only `length` and `bind` are required.

    Attributes:
        name: what it is called in reports, and in the setting `NAME_weight`.
        gamma_weight: the default of that setting; None if the others are weighed against it.
    """

    name: ClassVar[str]
    gamma_weight: ClassVar[float | None] = None

    def length(self, patch: Patch) -> int:
        """Its bytes in a descriptor; 0 where its settings turn it off."""
        raise NotImplementedError

    def bind(self, patch: Patch, batch: Batch, arguments: Arrays) -> BoundKernel:
        """Its kernel, with only `count` left to give. `arguments` are its tables and buffers."""
        raise NotImplementedError

    def gradients(self, patch: Patch) -> Gradients | None:
        """The integral images that its kernel reads."""
        return None

    def buffers(self, patch: Patch) -> BufferSizes:
        """Its kernel's scratch arrays."""
        return {}

    def weight_shapes(self) -> Shapes:
        """The arrays that it learns, which a model stores."""
        return {}

    def tables(self, weights: Arrays) -> Arrays:
        """Its kernel's constant arrays. Raises ChiedgeError if `weights` would be unsafe for it."""
        return {}

    def sample(self, box: DescribedBox, count: int, random: np.random.Generator) -> Floats:
        """Rows to `learn` from; about `count` of them."""
        return np.empty((0, 0), np.float32)

    def learn(self, samples: Floats, k_means: KMeans) -> Arrays:
        return {}
