"""The classifier's vocabularies, and their arrangement for the kernels."""

import functools
from typing import Any, NamedTuple, Self

import numpy as np

from chiedge_runtime.arena import aligned_empty
from chiedge_runtime.classifier.channels import LENGTHS, Bags, Source
from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.kernels import tables
from chiedge_runtime.kernels.tables import BINS, COLOUR_STEPS
from chiedge_runtime.weights import Arrays, check_shapes, interleaved


def word_arrays(bags: Bags) -> dict[str, tuple[Any, tuple[int, ...]]]:
    """The type and shape of each source's words, coarse centres and the centres' shortlists."""
    (centres, listed), expected = bags.search, dict[str, tuple[Any, tuple[int, ...]]]()
    for source in bags.sources:
        length = LENGTHS[source.descriptor]
        expected[array_name(source, "words")] = np.int8, (bags.image_words, length)
        expected[array_name(source, "centres")] = np.int8, (centres, length)
        expected[array_name(source, "shortlists")] = np.int32, (centres, listed)
    return expected


def array_name(source: Source, part: str) -> str:
    return "_".join((*source, part))


def check_words(bags: Bags, arrays: Arrays) -> None:
    check_shapes(word_arrays(bags), arrays)
    for source in bags.sources:
        listed = arrays[name := array_name(source, "shortlists")]
        if not np.all((listed >= 0) & (listed < bags.image_words)):
            raise ChiedgeError(f"the weights {name!r} are out of range")


class Codebook(NamedTuple):
    """The first arguments of `fill_bags`."""

    entries: tables.I8
    handicaps: tables.I32
    shortlists: tables.I32

    @classmethod
    def arrange(cls, source: Source, arrays: Arrays) -> Self:
        words, centres, listed = (
            arrays[array_name(source, part)].clip(0) for part in ("words", "centres", "shortlists")
        )
        half = [np.square(each, dtype=np.int32).sum(1) // 2 for each in (centres, words)]
        handicaps = [256 * own - np.arange(own.shape[-1]) for own in (half[0], half[1][listed])]
        entries = aligned_empty((len(centres) + listed.size) * words.shape[1], np.int8)
        entries[: centres.size] = interleaved(centres)
        for own, rows in zip(entries[centres.size :].reshape(len(listed), -1), listed, strict=True):
            own[:] = interleaved(words[rows])
        return cls(entries, np.concatenate(handicaps, None).astype(np.int32), listed.ravel())


@functools.cache  # its temporaries are many times its size, and would stay in the heap
def hue_table() -> tables.U8:
    """For each of 16³ colours, blue first, its saturation shared between two of 16 hues.

    Hue is the angle in the plane of the opponent colours, and is the more certain the further a
    colour is from grey (van de Weijer and Schmid 2006).
    """
    blue, green, red = np.indices((COLOUR_STEPS,) * 3).reshape(3, -1, 1) / COLOUR_STEPS
    opponent = (red - green) / 2**0.5 + 1j * (red + green - 2 * blue) / 6**0.5
    apart = np.abs(
        (np.angle(opponent) * BINS / (2 * np.pi) - np.arange(BINS) + BINS / 2) % BINS - BINS / 2
    )
    shares = (1 - apart).clip(0) * np.minimum(4 * np.abs(opponent), 1)
    return np.array(np.rint(255 * shares), np.uint8).ravel()
