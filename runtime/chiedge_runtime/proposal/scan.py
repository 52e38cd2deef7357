"""Scanning regions of a frame with the linear filters."""

import time
from collections.abc import Sequence

import numpy as np

from chiedge_runtime.channels.base import sampling_buffers
from chiedge_runtime.channels.gradients import orientation_votes, streaming_buffers
from chiedge_runtime.kernels import BoundKernel, bind, tables
from chiedge_runtime.kernels.tables import BINS, FIXED_ONE, PADDING
from chiedge_runtime.memory import Arrays, BufferSizes, largest_sizes
from chiedge_runtime.proposal.filters import FilterBank
from chiedge_runtime.proposal.regions import Region, RegionGrid, bounds
from chiedge_runtime.proposal.scales import Scales
from chiedge_runtime.spans import Span, record

PLANNING_CHUNK = 32  # regions whose tile maps are sized at once


def _tile_planner(scales: Scales, **arguments: tables.TileMaps) -> BoundKernel:
    return bind(
        "scan.plan_tile_maps",
        octaves=scales.octaves,
        views=scales.views,
        levels=scales.levels,
        **arguments,
    )


def scanner_buffers(scales: Scales, regions: RegionGrid) -> BufferSizes:
    """Enough for any one of the regions, and for one window of any view at any level."""
    return largest_sizes(_buffers(scales, chunk) for chunk in regions.chunks(PLANNING_CHUNK))


def _buffers(scales: Scales, regions: Sequence[Region]) -> BufferSizes:
    maps, plan = (
        np.zeros((len(regions), len(scales.levels)), tables.TILE_MAP),
        _tile_planner(scales),
    )
    sizes = [plan(tile_maps=row, **area._asdict()) for row, area in zip(maps, regions, strict=True)]
    columns, rows, cells = maps["columns"], maps["rows"], scales.levels["cell"]
    left = np.where(rows > 0, maps["left"] * cells, 1 << 40).min(1, initial=1 << 40)
    right = np.where(rows > 0, (maps["left"] + columns + 1) * cells, 0).max(1, initial=0)
    views = scales.views
    widest = (views["columns"].max() + 1) * cells.max(initial=0)
    width = int((right - left).max(initial=widest)) // FIXED_ONE + 2
    sizes.append(int((views["columns"] * views["rows"]).max()) * BINS)
    # The filter reads a few rows of tiles, and one block of windows, past the last.
    overrun = (2 * int(columns.max(initial=0)) + PADDING) * BINS
    row_tiles = width + 2 * PADDING  # also enough for one window that is wider than the frame
    return (
        streaming_buffers(width)
        | sampling_buffers(1, row_tiles)
        | {
            "bands": (np.uint16, row_tiles * BINS),
            "histograms": (np.uint8, row_tiles * BINS),
            "indices": (np.uint16, row_tiles),
            "tiles": (np.uint8, max(sizes) + overrun),
            "scores": (np.int32, int(((columns + BINS) * (rows + 2)).max(initial=0))),
        }
    )


class Scanner:
    """Scans the frame that is in the pyramid. It is for one thread."""

    def __init__(
        self,
        scales: Scales,
        filters: FilterBank,
        buffers: Arrays,
        layouts: tables.PixelLayouts,
        pyramid: tables.U8,
        heaps: tables.I64,
        heap_size: int,
    ) -> None:
        self._tiles = buffers["tiles"]
        self._maps = np.zeros(len(scales.levels), tables.TILE_MAP)
        self._plan_tile_maps = _tile_planner(scales, tile_maps=self._maps)
        shared = {"octaves": scales.octaves, "levels": scales.levels, "tile_maps": self._maps}
        coloured = len(filters.colour_names) > 0
        self._map_tiles = bind(
            "tiles.map_tiles",
            pyramid=pyramid,
            layouts=layouts,
            colour_names=filters.colour_names,
            votes=orientation_votes(BINS // 2, False) if coloured else orientation_votes(),
            **shared,
            **{name: array for name, array in buffers.items() if name != "scores"},
        )
        self._scan_region = bind(
            "scan.scan_region",
            views=scales.views,
            weights=filters.weights,
            bands=filters.bands,
            tiles=self._tiles,
            scores=buffers["scores"],
            heaps=heaps,
            heap_size=heap_size,
            **shared,
        )

    def _tile_bytes(self, region: Region) -> int:
        return self._plan_tile_maps(**region._asdict())

    def scan(self, pixels: tables.U8, parts: Sequence[Region], spans: list[Span]) -> int:
        """Offer the heaps the peaks in some parts of one region. Returns their windows.

        At coarse levels, the parts' margins overlap so much that one tile map for all is less work.
        """
        if not parts:
            return 0
        whole = parts[0] if len(parts) == 1 else bounds(parts)
        if len(parts) > 1 and self._tile_bytes(whole) > sum(map(self._tile_bytes, parts)):
            return sum(self.scan(pixels, [part], spans) for part in parts)
        start = time.perf_counter()
        self._plan_tile_maps(**whole._asdict())
        self._map_tiles(pixels=pixels, first_level=whole.first_level, last_level=whole.last_level)
        mapped = time.perf_counter()
        windows = sum(self._scan_region(**part._asdict()) for part in parts)
        record(spans, ("tiles", start, mapped), ("filter", mapped, time.perf_counter()))
        return windows

    def tiles_at(
        self, pixels: tables.U8, level: int, column: int, row: int, columns: int, rows: int
    ) -> tables.U8:
        """The (rows, columns, 16) tiles that the scan sees there, until the next call.

        They may take no more room than one of its regions, or than one view's window.
        """
        self._maps[level] = column, row, columns, rows, 0, 0
        self._map_tiles(pixels=pixels, first_level=level, last_level=level + 1)
        return self._tiles[: rows * columns * BINS].reshape(rows, columns, BINS)
