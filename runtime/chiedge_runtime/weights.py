"""The learned arrays that the kernels use, and their arrangement for the kernels' loops."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from chiedge_runtime.arena import aligned_empty
from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.kernels import tables
from chiedge_runtime.kernels.tables import (
    ANGLES,
    BINS,
    FULL,
    MOST_STRIDE,
    SHORTLIST,
    SIFT_LENGTH,
    UNIT,
)
from chiedge_runtime.manifest import LEEWAY, Descriptor, Manifest

Arrays = dict[str, NDArray[Any]]
OVERHANG = 0.3  # the share of a box that may lie outside the frame, along each axis


def expected_arrays(manifest: Manifest) -> dict[str, tuple[Any, tuple[int, ...]]]:
    """The type and shape of each array that goes with `manifest`.

    filter_N: view N's weights. Its score is filter_gain[N] × (weights · tiles) + filter_bias[N].
    vocabulary: the words, of length 127. Word 0 stands for no texture.
    coarse_words, shortlists: 16 coarse centres, and the 16 words that are tried for each.
    palette: for each of 16³ colours, blue first, its share of each of 16 colour bins.
    """
    views = [view for _, view in manifest.views]
    return {
        **{f"filter_{i}": (np.int8, (v.rows, v.columns, BINS)) for i, v in enumerate(views)},
        "filter_gain": (np.float32, (len(views),)),
        "filter_bias": (np.float32, (len(views),)),
        "vocabulary": (np.int8, (max(manifest.descriptor.words, 1), SIFT_LENGTH)),
        "coarse_words": (np.int8, (SHORTLIST, SIFT_LENGTH)),
        "shortlists": (np.int32, (SHORTLIST, SHORTLIST)),
        "palette": (np.uint8, (tables.COLOUR_STEPS**3, BINS)),
    }


def check_shapes(expected: dict[str, tuple[Any, tuple[int, ...]]], arrays: Arrays) -> None:
    for name, (dtype, shape) in expected.items():
        if name not in arrays or (arrays[name].dtype, arrays[name].shape) != (dtype, shape):
            raise ChiedgeError(f"the weights {name!r} do not match the manifest")


def check_arrays(manifest: Manifest, arrays: Arrays) -> None:
    """Refuse arrays that do not fit `manifest`, or whose values the kernels cannot take."""
    check_shapes(expected_arrays(manifest), arrays)
    bounds = {
        "shortlists": (0, len(arrays["vocabulary"]) - 1),
        "filter_gain": (0, 1),
        "filter_bias": (-1e4, 1e4),
    }
    for name, (low, high) in bounds.items():
        if not np.all((arrays[name] >= low) & (arrays[name] <= high)):
            raise ChiedgeError(f"the weights {name!r} are out of range")


def orientation_votes(orientations: int, signed: bool) -> tables.U16:
    """(planes, ANGLES, 16): each direction's shares of its two nearest bins, in 256ths."""
    place = np.arange(ANGLES)[:, None] * orientations * (1 if signed else 2) / ANGLES
    apart = np.abs(place % orientations - np.arange(orientations))
    shares = np.rint(256 * np.clip(1 - np.minimum(apart, orientations - apart), 0, 1))
    padded = np.pad(shares, ((0, 0), (0, -orientations % BINS)))
    return padded.reshape(ANGLES, -1, BINS).transpose(1, 0, 2).astype(np.uint16)


def pattern_bins() -> tables.U8:
    """The 58 ring codes with one run of ones, or none, have a bin each. The rest share the next."""
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
    uniform = np.sum(bits != np.roll(bits, 1, 1), 1) <= 2
    return np.array(np.where(uniform, np.cumsum(uniform) - 1, uniform.sum()), np.uint8)


def interleaved(words: tables.I8) -> tables.I8:
    """Flat tables of 16 words, with four values of each word in turn, as `dot_words` reads them."""
    return words.reshape(-1, SHORTLIST, words.shape[-1] // 4, 4).transpose(0, 2, 1, 3).ravel()


def _own_hog_planes(descriptor: Descriptor) -> bool:
    """Whether the descriptor's HOG differs from the 16 signed bins of the scan and of SIFT."""
    return (descriptor.orientations, descriptor.signed) != (BINS, True)


def _patch_table(manifest: Manifest) -> tables.Patches:
    settings = manifest.descriptor
    table = np.zeros(len(manifest.classes), tables.PATCH)
    for name in ("cell", "margin", "sift_step", "sift_scales", "words", "pyramid_levels"):
        table[name] = getattr(settings, name)
    table["colour_grid"] = settings.colour_grid
    table["columns"] = [each.patch_columns for each in manifest.classes]
    table["rows"] = [each.patch_rows for each in manifest.classes]
    for axis in ("columns", "rows"):
        table[f"texture_{axis}"] = [settings.texture_tiles(cells) for cells in table[axis].tolist()]
    table["length"] = [manifest.descriptor_length(label) for label in range(len(table))]
    table["tile_step"] = 1 if settings.overlap else 2
    table["first_plane"] = _own_hog_planes(settings)
    table["planes"] = table["first_plane"] + settings.hog_planes
    kinds = {"tile": tables.PER_TILE, "whole": tables.WHOLE, "none": tables.UNNORMALISED}
    table["normalisation"] = kinds[settings.normalisation]
    table["sift_smallest"] = settings.sift_sizes[0]
    table["sift_growth"] = settings.sift_growth * settings.sift_step
    return table


def view_table(manifest: Manifest) -> tables.Views:
    """The views' shapes. Their weights and levels are filled in later."""
    table = np.zeros(len(manifest.views), tables.VIEW)
    table["stride"] = manifest.stride
    for row, (label, view) in zip(table, manifest.views, strict=True):
        row["label"], row["margin"] = label, view.margin
        row["columns"], row["rows"] = view.columns, view.rows
        row["floor"] = math.ceil((manifest.classes[label].bar - LEEWAY) * UNIT)
        row["overhang_x"], row["overhang_y"] = (
            view.margin + round(OVERHANG * cells) for cells in view.box_cells
        )
    return table


@dataclass(frozen=True, eq=False)
class KernelWeights:
    """Flat arrays, as the kernels read them."""

    views: tables.Views
    filters: tables.I8
    patches: tables.Patches
    votes: tables.U16
    codebook: tables.I8
    shortlists: tables.I32
    palette: tables.U8
    patterns: tables.U8

    @classmethod
    def arrange(cls, manifest: Manifest, arrays: Arrays) -> Self:
        check_arrays(manifest, arrays)
        views = view_table(manifest)
        filters = [
            np.pad(arrays[f"filter_{index}"].clip(-FULL), ((MOST_STRIDE,) * 2, (0, odd), (0, 0)))
            for index, odd in enumerate(views["columns"] % 2)
        ]
        views["start"] = np.cumsum([0] + [weights.size for weights in filters[:-1]])
        views["start"] += [weights[:MOST_STRIDE].size for weights in filters]
        views["gain"] = np.rint(arrays["filter_gain"].astype(np.float64) * (UNIT << 20))
        views["bias"] = np.rint(arrays["filter_bias"] * UNIT)

        votes = [orientation_votes(BINS, signed=True)]
        if _own_hog_planes(settings := manifest.descriptor):
            votes.append(orientation_votes(settings.orientations, settings.signed))

        shortlisted = arrays["vocabulary"][arrays["shortlists"]]
        words = np.concatenate([arrays["coarse_words"][None], shortlisted]).clip(0)
        parts = interleaved(words), np.arange(SHORTLIST, dtype=np.int8)  # and the lane numbers
        return cls(
            views=views,
            filters=np.concatenate(
                filters, None, out=aligned_empty(sum(f.size for f in filters), np.int8)
            ),
            patches=_patch_table(manifest),
            votes=np.concatenate(votes).ravel(),
            codebook=np.concatenate(parts, out=aligned_empty(words.size + SHORTLIST, np.int8)),
            shortlists=arrays["shortlists"].flatten(),
            palette=arrays["palette"].flatten(),
            patterns=pattern_bins(),
        )

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in vars(self).values())
