"""What the image classifier measures. A channel is a sampler × a descriptor × a grid."""

import fnmatch
import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

from chiedge_runtime.checked import Checked, Within
from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.kernels.tables import LOCAL_LENGTH, SHORTLIST, SIFT_LENGTH

LEAST_SIZE = 32
GRIDS = {"1x1": slice(0, 1), "2x2": slice(1, 5), "3x1": slice(5, 8)}  # rows of a source's counts
LENGTHS = {"sift": SIFT_LENGTH, "hue": LOCAL_LENGTH, "pas": 16}  # of a local descriptor


class Source(NamedTuple):
    """Local descriptors that share a vocabulary. `hue` is SIFT followed by hue."""

    sampler: str
    descriptor: str

    def __str__(self) -> str:
        return "/".join(self)


class Channel(NamedTuple):
    sampler: str
    descriptor: str
    grid: str

    def __str__(self) -> str:
        return "/".join(self)

    @property
    def source(self) -> Source:
        return Source(self.sampler, self.descriptor)


SOURCES = (
    *(Source(s, d) for s in ("dense", "harris", "laplacian") for d in ("sift", "hue")),
    Source("contour", "pas"),
)
CHANNELS = tuple(Channel(*source, grid) for source in SOURCES for grid in GRIDS)


def matching(patterns: str) -> list[Channel]:
    """The channels that fit any of the comma-separated patterns, such as `dense/*/2x2`."""
    names, found = [str(channel) for channel in CHANNELS], set[str]()
    for pattern in patterns.split(","):
        if not (own := fnmatch.filter(names, pattern.strip())):
            raise ChiedgeError(
                f"no channel fits {pattern!r:.60}: write one of {', '.join(map(str, SOURCES))}, "
                f"then /{' or /'.join(GRIDS)}, with * for any part"
            )
        found.update(own)
    return [channel for channel in CHANNELS if str(channel) in found]


@dataclass(frozen=True)
class Bags(Checked):
    """The bags of words that describe an image.

    Attributes:
        channels: patterns for `matching`.
        image_size: the image is resized until the square root of its area is this many pixels.
        image_words: the size of each source's vocabulary.
        dense_step: cells of 3 pixels from one dense descriptor to the next.
        dense_scales, dense_factor: how many sizes are sampled, and the ratio between them.
        both_ways: whether the mirror image's words are counted too.
    """

    channels: Annotated[str, Within(1, 1000)] = "dense/*"
    image_size: Annotated[int, Within(LEAST_SIZE, 1024)] = 80
    image_words: Annotated[int, Within(16, 8192)] = 256
    dense_step: Annotated[int, Within(1, 4)] = 2
    dense_scales: Annotated[int, Within(1, 16)] = 3
    dense_factor: Annotated[float, Within(1.1, 2)] = 1.44
    both_ways: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        matching(self.channels)

    @property
    def lengths(self) -> dict[Channel, int]:
        """Each channel's length, in the order stored."""
        cells = {name: rows.stop - rows.start for name, rows in GRIDS.items()}
        return {each: cells[each.grid] * self.image_words for each in matching(self.channels)}

    @property
    def length(self) -> int:
        return sum(self.lengths.values())

    @property
    def sources(self) -> list[Source]:
        return list(dict.fromkeys(channel.source for channel in matching(self.channels)))

    @property
    def needs_opencv(self) -> bool:
        return any(source.sampler != "dense" for source in self.sources)

    @property
    def search(self) -> tuple[int, int]:
        """The coarse centres through which a word is found, and the words on each one's list."""
        tables = min(math.ceil(math.sqrt(self.image_words) / 8), 8)
        return tables * SHORTLIST, min(2 * tables, tables**2 // 2 + 1) * SHORTLIST
