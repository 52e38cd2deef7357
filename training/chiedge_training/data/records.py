"""What every format's reader gives: the labels as they were written, before any repair."""

import math
import reprlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from chiedge_training.data.problems import Problem, UnreadableFile, excerpt

Corners = tuple[float, float, float, float]
Size = tuple[float, float]


class Units(Enum):
    PIXELS = auto()  # 0-based, far edge excluded
    VOC_PIXELS = auto()  # 1-based, far edge included
    SHARES = auto()  # of the image's width and height


class Box(NamedTuple):
    """One object. A box whose name is None is to be ignored by every class."""

    name: str | None
    corners: Corners
    ignore: bool = False
    crowd: bool = False


class BadLabel(Exception):
    """An object that cannot be read."""


@dataclass(eq=False)
class Record:
    """The labels of one image.

    Attributes:
        source: the annotation file.
        image_name: what that file calls the image, perhaps a path on another computer.
        own_file: the file labels this image alone, and is usually named after it.
        size: the width and height that the file declares.
        split: the one that the file is named after.
        fault: why the labels cannot be trusted. The image is then left out, since an object that
            lost its box would be learnt as background.
    """

    source: Path
    image_name: str = ""
    own_file: bool = False
    size: Size | None = None
    split: str | None = None
    boxes: list[Box] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    fault: str = ""

    @contextmanager
    def reading(self, place: str = "") -> Iterator[None]:
        """Keep the first bad label or damaged file in the block as this record's fault."""
        try:
            yield
        except BadLabel as error:
            self.fault = self.fault or f"{place}: {error}"
        except UnreadableFile as error:
            self.fault = self.fault or error.cause

    def problem(self, kind: str, detail: str = "") -> Problem:
        """A problem that names the image too, where the annotation file holds many."""
        about = "" if self.own_file else excerpt(self.image_name)
        return Problem(self.source, kind, ": ".join(filter(None, [about, detail])))


@dataclass
class Annotations:
    """All the labels of one format in a set.

    Attributes:
        class_names: in the order that the set declares them, where it does.
        split_paths: the folders and lists that the set's configuration gives for each split.
        shows_exif: the format's tools show a photo upright, rather than as it is stored.
        one_file: the user named one annotation file, so other images near it are not missed.
        whole_images: each record's source is the image itself, and its one box fills that.
    """

    format: str
    units: Units
    records: list[Record]
    class_names: Sequence[str] = ()
    split_paths: dict[str, list[Path]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    shows_exif: bool = True
    one_file: bool = False
    whole_images: bool = False


def as_text(value: object) -> str:
    """Any value of a document as text, which stays short however deeply the value is nested."""
    return value if isinstance(value, str) else reprlib.repr(value)


def number(value: object, what: str) -> float:
    """A coordinate, written as a number or as text."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise BadLabel(f"{what} is missing or not a number")
    try:
        result = float(str(value))
    except ValueError:
        result = math.nan
    if not abs(result) < 1e9:
        raise BadLabel(f"{what} is {excerpt(str(value))}, not a usable number")
    return result


def flag(value: object, what: str) -> bool:
    """A yes or no. Tools write `Unspecified`, or nothing, for no."""
    text = as_text(value).strip().lower()
    if text in ("1", "1.0", "true", "yes"):
        return True
    if text in ("0", "0.0", "false", "no", "", "none", "unspecified"):
        return False
    raise BadLabel(f"{what} is {excerpt(text)}, not 0 or 1")


def declared_size(width: object, height: object) -> Size | None:
    """The image size in an annotation file. Tools that do not know it write 0, or nothing."""
    try:
        size = number(width, "width"), number(height, "height")
    except BadLabel:
        return None
    return size if min(size) >= 1 else None


def around(points: Sequence[float]) -> Corners:
    """The box around a polygon, given as x, y, x, y and so on."""
    xs, ys = points[0::2], points[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def rotated(corners: Corners, degrees: float) -> Corners:
    """The box around a rectangle that was turned about its centre, as CVAT allows."""
    if not degrees:
        return corners
    left, top, right, bottom = corners
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    x, y, width, height = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
    return centred(x, y, cos * width + sin * height, sin * width + cos * height)


def centred(x: float, y: float, width: float, height: float) -> Corners:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2
