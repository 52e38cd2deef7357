"""The files of a set, and which image a name refers to."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from chiedge_runtime import images
from chiedge_training.data.names import KIND_WORDS, fold, split_in

# The last three cannot be read. They are listed so that users are told so.
IMAGE_SUFFIXES = images.IMAGE_SUFFIXES | {".gif", ".heic", ".heif"}
# An archive's litter, VOC's masks, and what `chiedge check .` leaves in a set.
SKIPPED_NAMES = {"__MACOSX", "SegmentationClass", "SegmentationObject", "contact-sheet.jpg"}


class Match(NamedTuple):
    """The images that fit a name best, and how well. More than one means that it is ambiguous."""

    images: list[Path]
    rank: tuple[int, ...] = ()


def path_parts(name: str) -> list[str]:
    """The parts of a path that may have been written on any system."""
    return [part for part in name.strip().replace("\\", "/").split("/") if part not in ("", ".")]


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The files below a folder, sorted, without hidden ones. Links are followed, but not loops."""
    real = folder.resolve()
    if real in above:
        return
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(".") or entry.name in SKIPPED_NAMES:
            continue
        if entry.is_dir():
            yield from walk(folder / entry.name, above | {real})
        elif entry.is_file():
            yield folder / entry.name


def with_suffix(files: Iterable[Path], *suffixes: str) -> list[Path]:
    return [file for file in files if file.suffix.lower() in suffixes]


class Tree:
    """The files below a set's root. Only these can be images of the set."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = list(walk(root))
        self.images = with_suffix(self.files, *IMAGE_SUFFIXES)
        self._places: dict[tuple[str, ...], frozenset[str]] = {}
        # By stem and by place, so that a name that is in a thousand folders is still found at once.
        self._index: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for image in self.images:
            for place in {"", *self.place(image)}:
                self._index[fold(image.stem), place].append(image)
        self._image_places = {place for _, place in self._index}

    def folders(self, file: Path) -> tuple[str, ...]:
        """The names of the folders between the root and a file. Empty for a file outside."""
        depth = len(self.root.parts)
        return file.parts[depth:-1] if file.parts[:depth] == self.root.parts else ()

    def place(self, file: Path) -> frozenset[str]:
        """The folders that tell a file from its namesakes: `cam1` and `val`, but not `labels`."""
        folders = self.folders(file)
        if folders not in self._places:
            self._places[folders] = _place(folders)
        return self._places[folders]

    def split_of(self, file: Path) -> str | None:
        """The split that the file's outermost such folder is named after."""
        return next(filter(None, map(split_in, self.folders(file))), None)

    def has_image(self, label_file: Path) -> bool:
        """Whether some image has the same name as this file."""
        return any((stem, "") in self._index for stem in _stems(label_file.stem))

    def find(self, name: str, source: Path, split: str | None = None) -> Match:
        """The image that the file `source` means by `name`.

        The name may have a wrong or no extension, another computer's folders, or URL escapes. An
        image is never taken from another place than the one that `source` or `name` points at.
        """
        for spelling in dict.fromkeys([name, unquote(name.rpartition("?d=")[2])]):
            *folders, base = path_parts(spelling) or [""]
            place = (self.place(source) | _place(folders[-1:])) & self._image_places
            ranks = {
                image: self._rank(image, folders, base, source, split)
                for stem in _stems(base)
                for image in min((self._index.get((stem, p), []) for p in {"", *place}), key=len)
                if place <= self.place(image)
            }
            if ranks:
                best = max(ranks.values())
                return Match([image for image, rank in ranks.items() if rank == best], best)
        return Match([])

    def _rank(
        self, image: Path, folders: list[str], base: str, source: Path, split: str | None
    ) -> tuple[int, ...]:
        """The evidence that this is the image, strongest first."""
        own, place = self.folders(image), self.place(image)
        context = self.place(source) | _place(folders)
        return (
            len(place & context),
            split in place,
            place <= context | {split},
            base in (image.name, image.stem),
            fold(base) in (fold(image.name), fold(image.stem)),
            own == (*self.folders(source), *folders),
            own[-1:] == tuple(folders[-1:]),
        )


def _place(folders: Iterable[str]) -> frozenset[str]:
    return frozenset(split_in(folder) or fold(folder) for folder in folders) - KIND_WORDS


def _stems(name: str) -> list[str]:
    """What the image's stem may be. Only a known extension comes off, for `a.1` is not `a.2`."""
    stem, dot, suffix = fold(name).rpartition(".")
    return [fold(name), fold(stem)] if dot + suffix in IMAGE_SUFFIXES else [fold(name)]
