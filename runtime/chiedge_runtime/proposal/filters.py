"""The linear filters, arranged for the scan's loops."""

from typing import NamedTuple, Self

import numpy as np

from chiedge_runtime.kernels import tables
from chiedge_runtime.kernels.tables import FIXED_ONE, MAX_FEATURE, MAX_STRIDE
from chiedge_runtime.memory import Arrays, aligned_empty
from chiedge_runtime.model.manifest import Manifest
from chiedge_runtime.proposal.candidates import min_scores_by_rank
from chiedge_runtime.proposal.colour_names import colour_names

OVERHANG = 0.3  # the share of a box that may lie outside the frame, along each axis


def view_table(manifest: Manifest) -> tables.Views:
    """The views' shapes. Their weights and levels are filled in later."""
    table = np.zeros(len(manifest.views), tables.VIEW)
    table["stride"] = manifest.scan.stride
    min_scores = [min_scores_by_rank(group).min() for group in manifest.groups]
    for row, (group, view) in zip(table, manifest.views, strict=True):
        row["group"], row["min_score"] = group, min_scores[group]
        prior = manifest.groups[group].size_prior
        row["prior_step"] = round(FIXED_ONE * prior / manifest.scan.levels_per_octave)
        for name in ("columns", "rows", "box_width", "box_height", "angle"):
            row[name] = getattr(view, name)
        row["overhang_x"], row["overhang_y"] = (
            round(margin) + round(OVERHANG * cells)
            for margin, cells in zip(view.margins, view.extent, strict=True)
        )
    return table


def _bands(filters: list[tables.I8], stride: int) -> tables.I32:
    """(views, rows, 2): the bytes [start, end) that the scan reads of each row of a window's tiles.

    Outside them, both that row of the padded filter and the one `stride` above it are zero. The
    scan applies those two together, `stride` columns at a time.
    """
    bands = np.zeros((len(filters), max(map(len, filters)) - MAX_STRIDE, 2), np.int32)
    for band, padded in zip(bands, filters, strict=True):
        nonzero = np.count_nonzero(padded, axis=2) > 0
        used = nonzero[MAX_STRIDE:] | nonzero[MAX_STRIDE - stride : -stride]
        start, end = used.argmax(1) // stride * stride, used.shape[1] - used[:, ::-1].argmax(1)
        band[: len(used)] = np.column_stack([start, end * used.any(1)]) * tables.BINS
    return bands


class FilterBank(NamedTuple):
    """Each filter lies between rows of zeros, and has an even number of columns."""

    views: tables.Views
    weights: tables.I8
    bands: tables.I32  # flat; the part of each row that is not zero
    colour_names: tables.U8  # empty for filters without colour

    @classmethod
    def arrange(cls, manifest: Manifest, weights: Arrays) -> Self:
        views = view_table(manifest)
        filters = [
            np.pad(
                weights[f"filter_{index}"].clip(-MAX_FEATURE), ((MAX_STRIDE,) * 2, (0, odd), (0, 0))
            )
            for index, odd in enumerate(views["columns"] % 2)
        ]
        sizes = [padded.size for padded in filters]
        views["start"] = np.cumsum([0, *sizes[:-1]])
        views["start"] += [padded[:MAX_STRIDE].size for padded in filters]
        views["gain"] = np.rint(weights["filter_gain"].astype(np.float64) * (FIXED_ONE << 20))
        views["bias"] = np.rint(weights["filter_bias"] * FIXED_ONE)
        flat = np.concatenate(filters, None, out=aligned_empty(sum(sizes), np.int8))
        names = colour_names() if manifest.scan.filter_colour else np.empty(0, np.uint8)
        return cls(views, flat, _bands(filters, manifest.scan.stride).ravel(), names)
