"""A frame with its grey pyramid, as the kernels read it."""

from typing import Any, NamedTuple, Self

import numpy as np

from chiedge_runtime.frame import flatten
from chiedge_runtime.kernels import bind, tables
from chiedge_runtime.scales import mip_table, pyramid_bytes


class Picture(NamedTuple):
    frames: tables.Frames
    mips: tables.Mips
    pyramid: tables.U8
    pixels: tables.U8

    @classmethod
    def of(cls, image: Any, pyramid: tables.U8 | None = None) -> Self:
        """Build the pyramid of a grey, BGR or BGRA image, in a new array unless one is given."""
        pixels, frame = flatten(image)
        mips = mip_table(*image.shape[1::-1])
        if pyramid is None:
            pyramid = np.zeros(pyramid_bytes(mips), np.uint8)
        picture = cls(np.array([frame], tables.FRAME), mips, pyramid, pixels)
        bind("build_pyramid")(*picture, 0, len(mips), 0, len(image))
        return picture

    @property
    def size(self) -> tuple[int, int]:
        _, width, height = self.mips[0].tolist()
        return width, height

    @property
    def grey(self) -> tables.U8:
        width, height = self.size
        return self.pyramid[: width * height].reshape(height, width)
