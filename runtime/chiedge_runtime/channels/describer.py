"""From a batch of boxes to their descriptors, by each channel's kernel in turn."""

import functools
from collections.abc import Iterator, Mapping

import numpy as np

from chiedge_runtime.channels.base import Batch, Channel
from chiedge_runtime.channels.descriptor import DescriptorLayout
from chiedge_runtime.channels.gradients import Gradients, gradient_buffers, orientation_votes
from chiedge_runtime.frame import FramePyramid
from chiedge_runtime.kernels import BoundKernel, KernelChain, bind, tables
from chiedge_runtime.kernels.tables import PADDING
from chiedge_runtime.memory import Arrays, BufferSizes, largest_sizes, with_prefix, without_prefix


def _gradients(layout: DescriptorLayout) -> list[Gradients]:
    wanted = (channel.gradients(layout.patch) for channel in layout.lengths)
    return [gradients for gradients in dict.fromkeys(wanted) if gradients]


@functools.lru_cache(256)
def _buffers(layout: DescriptorLayout, batch: int) -> BufferSizes:
    patch, lengths = layout.patch, layout.lengths
    pixels = (patch.height + 2) * (patch.width + 2)
    buffers = gradient_buffers(pixels) | {
        "boxes": (np.float32, 4 * batch),
        "angles": (np.float32, batch),
        "patches": (np.uint8, batch * pixels + PADDING),
        "histograms": (np.float32, max(lengths.values()) + PADDING),
        "descriptors": (np.uint8, batch * layout.length + PADDING),
    }
    for index, gradients in enumerate(_gradients(layout)):
        length = gradients.length(patch.width, patch.height)
        buffers[f"integrals {index}"] = np.uint16, batch * length
    for channel in lengths:
        buffers |= with_prefix(channel.name, channel.buffers(patch))
    return buffers


def describer_buffers(batches: Mapping[DescriptorLayout, int]) -> BufferSizes:
    """Enough for a batch of that many boxes in any one of the layouts."""
    return largest_sizes(_buffers(layout, batch) for layout, batch in batches.items())


class Describer:
    """Describes boxes of frames of any size. It is for one thread.

    Attributes:
        descriptors: flat; the last batch's.
    """

    def __init__(
        self, channel_tables: dict[Channel, Arrays], buffers: Arrays, layouts: tables.PixelLayouts
    ) -> None:
        self._tables, self._buffers = channel_tables, buffers
        boxes = {name: buffers[name] for name in ("boxes", "angles")}
        self._placement: Arrays = boxes | {"layouts": layouts}
        self._bound: dict[DescriptorLayout, tuple[KernelChain, int]] = {}
        self.descriptors: tables.U8 = buffers["descriptors"]

    def channel_buffers(self, channel: Channel) -> Arrays:
        return without_prefix(channel.name, self._buffers)

    def _bind(self, layout: DescriptorLayout) -> Iterator[BoundKernel]:
        buffers, patch = self._buffers, layout.patch
        shape = {"patches": buffers["patches"], "width": patch.width, "height": patch.height}
        yield bind(
            "patches.resample_patches",
            margin=patch.settings.margin * patch.settings.cell,
            **{name: buffers[name] for name in ("boxes", "angles", "taps", "runs")},
            **shape,
        )
        integrals: dict[Gradients | None, tables.U16] = {None: np.empty(0, np.uint16)}
        for index, gradients in enumerate(_gradients(layout)):
            integrals[gradients] = buffers[f"integrals {index}"]
            yield bind(
                "patches.integrate_patches",
                pitch=gradients.pitch,
                votes=orientation_votes(gradients.orientations, gradients.signed),
                directions=buffers["directions"],
                magnitudes=buffers["magnitudes"],
                integrals=integrals[gradients],
                **shape,
            )
        start, length = 0, layout.length
        for channel, channel_length in layout.lengths.items():
            output = {
                "histograms": buffers["histograms"],
                "descriptors": self.descriptors[start:],
                "length": length,
            }
            batch = Batch(
                self._placement, buffers["patches"], integrals[channel.gradients(patch)], output
            )
            yield channel.bind(patch, batch, self._tables[channel] | self.channel_buffers(channel))
            start += channel_length

    def describe(
        self, frame: FramePyramid, layout: DescriptorLayout, xyxy: tables.F32, angles: tables.F32
    ) -> tables.U8:
        """The (n, length) descriptors of at most one batch of boxes, until the next call."""
        if not (bound := self._bound.get(layout)):
            bound = self._bound[layout] = KernelChain(self._bind(layout)), layout.length
        (kernels, length), count = bound, len(xyxy)
        self._buffers["boxes"][: 4 * count], self._buffers["angles"][:count] = xyxy.ravel(), angles
        kernels(count=count, pixels=frame.pixels, octaves=frame.octaves, pyramid=frame.pyramid)
        return self.descriptors[: count * length].reshape(count, length)
