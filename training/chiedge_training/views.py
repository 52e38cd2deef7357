"""A group's views and the scales at which they are scanned, chosen from its labelled boxes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from chiedge_runtime.boxes import Floats, turned_extent
from chiedge_runtime.model.manifest import (
    MAX_CELLS,
    MAX_FINEST_CELL,
    MAX_VIEWS,
    ClassGroup,
    Manifest,
    Rotation,
    View,
)
from chiedge_training.settings import Settings

BOXES_PER_VIEW = 15
GOOD_SHAPE_IOU = 0.78  # between a box and a view of the same area and centre
MIN_BOX_CELLS, MIN_TURNED_BOX_CELLS = 25, 18
MAX_FINEST_WINDOWS = 0.5e6  # that a group should need at its finest scale
COSTLY_WINDOWS = 40_000  # with more, a model that is trained for speed scans two scales an octave
# While a group's finest scale has so few windows, it reaches further towards its smallest box.
CHEAP_WINDOWS, MAX_CHEAP_REACH = 9000, 0.7
SHAPE_SIZE_LEEWAY = 0.75  # a shape's views start this far below its own small boxes
MAX_ELONGATION = 12
MIN_CELLS_FOR_CONTEXT = 45  # smaller objects need the finest scales, where context costs most
OCTAVE_LEEWAY = 1.18  # cells may be this much coarser, to be scanned in an image of half the size
MAX_UNENLARGED_LOSS = 0.7  # objects this share of the smallest window are still left to the refiner
MAX_LEFT_SHARE = 0.18  # of a group's objects may be under the smallest window, to save time
VIEW_ANGLES, MAX_TURNED_SHAPES = 8, 2  # the views of a group that turns cover half a turn


def shape_iou(log_aspects: Floats, others: Floats) -> Floats:
    """(n, m) IoU of boxes with the same area and centre."""
    shared = np.exp(-np.abs(log_aspects[:, None] - others) / 2)
    result: Floats = shared / (2 - shared)
    return result


def _aspects(log_aspects: Floats, max_views: int) -> Floats:
    """The fewest log aspect ratios that suit nine boxes in ten, by k-medians."""
    for count in range(1, max(1, min(max_views, len(log_aspects) // BOXES_PER_VIEW)) + 1):
        centres = np.quantile(log_aspects, (np.arange(count) + 0.5) / count)
        for _ in range(20):
            nearest = shape_iou(log_aspects, centres).argmax(1)
            centres = np.array([np.median(log_aspects[nearest == k]) for k in np.unique(nearest)])
        if np.mean(shape_iou(log_aspects, centres).max(1) >= GOOD_SHAPE_IOU) >= 0.9:
            break
    return centres


def grid_cells(log_aspect: float, tiles: float, margin: int) -> tuple[int, int]:
    """Square cells across and down a box, so that with its margin it has `tiles` tiles or more."""
    stretch, extra = min(math.exp(abs(log_aspect)), MAX_ELONGATION), 2 * margin - 1
    sides = range(2, MAX_CELLS - 2 * margin + 1)
    grids = [(s, t) for s in sides for t in sides if s <= t and (s + extra) * (t + extra) >= tiles]

    def cost(grid: tuple[int, int]) -> float:
        spare = (grid[0] + extra) * (grid[1] + extra) / tiles
        return 2 * abs(math.log(grid[1] / grid[0] / stretch)) + math.log(spare)

    short, long = min(grids, key=cost)
    return (long, short) if log_aspect > 0 else (short, long)


def _views(
    log_aspect: float, cells_along: float, rotation: Rotation, settings: Settings
) -> list[View]:
    """One shape's views. Small objects have room for few cells along their longer side."""
    options, stretch = settings.layout, min(math.exp(abs(log_aspect)), MAX_ELONGATION)
    margin, turned = options.filter_margin, rotation != "none"
    box_cells = max(cells_along**2 / stretch, MIN_TURNED_BOX_CELLS if turned else MIN_BOX_CELLS)
    if box_cells < MIN_CELLS_FOR_CONTEXT and not turned:
        margin = min(margin, 1)
    sides = math.sqrt(box_cells * stretch), math.sqrt(box_cells / stretch)
    tiles = min(options.filter_tiles, math.prod(side + 2 * margin - 1 for side in sides))
    across, down = grid_cells(log_aspect, tiles, margin)
    if not turned:
        return [
            View(across + 2 * margin - 1, down + 2 * margin - 1, across, down)
        ] * settings.facings
    views = []
    for angle in (np.arange(VIEW_ANGLES) * np.pi / VIEW_ANGLES).round(4).tolist():
        columns, rows = (
            min(round(side) + 2 * margin - 1, MAX_CELLS)
            for side in turned_extent(across, down, angle)
        )
        views.append(View(max(columns, 1), max(rows, 1), across, down, angle))
    return views


def _smallest(sizes: Floats, class_ids: Any, share: float) -> float:
    """Where the scan starts. The fewer the boxes, the further that is below their sizes."""
    small = min(np.quantile(sizes[class_ids == class_id], share) for class_id in set(class_ids))
    return max(1.0, float(small) * (1 - 1 / math.sqrt(len(sizes) + 4)))


def choose_views(
    log_aspects: Floats,
    sizes: Floats,
    class_ids: Any,
    rotation: Rotation,
    frame_size: float,
    settings: Settings,
) -> tuple[tuple[View, ...], float]:
    """A group's views and its smallest size.

    Many views of a large frame are costly, so there the cells are coarser, and a few more of the
    smallest objects are left to the refiners.
    """
    options = settings.layout
    per_shape = settings.facings if rotation == "none" else VIEW_ANGLES
    aspects = _aspects(
        log_aspects,
        min(options.views, MAX_VIEWS // per_shape if rotation == "none" else MAX_TURNED_SHAPES),
    )
    cheap_cell = frame_size * math.sqrt(len(aspects) * per_shape / MAX_FINEST_WINDOWS)
    cell = max(options.min_cell_pixels, cheap_cell)
    nearest, shapes = shape_iou(log_aspects, aspects).argmax(1), dict[tuple[View, ...], float]()
    overall = _smallest(sizes, class_ids, options.small_share)
    for index, aspect in enumerate(aspects):
        of_shape = sizes[nearest == index] if np.any(nearest == index) else sizes
        smallest = max(
            overall, SHAPE_SIZE_LEEWAY * float(np.quantile(of_shape, options.small_share))
        )
        views = tuple(_views(aspect, smallest / cell, rotation, settings))
        affordable = min(
            cheap_cell * max(views[0].box_cells), float(np.quantile(of_shape, MAX_LEFT_SHARE))
        )
        shapes[views] = min(max(smallest, affordable), shapes.get(views, math.inf))
    smallest = min(shapes.values())
    windows = sum(
        (frame_size * max(view.box_cells) / size) ** 2
        for views, size in shapes.items()
        for view in views
    )
    cheap = max(math.sqrt(windows / CHEAP_WINDOWS), MAX_CHEAP_REACH, float(sizes.min()) / smallest)
    return tuple(
        view.replace(size_factor=round(min(size / smallest, 100), 2))
        for views, size in shapes.items()
        for view in views
    ), smallest * min(cheap, 1)


def with_scales(manifest: Manifest, small_sizes: Sequence[float], low: float) -> Manifest:
    """Start the finest octave at the first level, so that no larger image is scanned.

    A frame is enlarged only if a group's `small_sizes` would otherwise be far too small. Where the
    finest octave has room for smaller objects than the labelled ones, the scan takes them in.
    A cell has at least `low` pixels of its octave.
    """
    longest = [
        max(max(view.box_cells) / view.size_factor for view in group.views)
        for group in manifest.groups
    ]
    cell = min(
        group.min_size / cells for group, cells in zip(manifest.groups, longest, strict=True)
    )
    if min(np.divide(small_sizes, longest)) > low * MAX_UNENLARGED_LOSS:
        cell = max(cell, low)
    zoom = 2 ** math.floor(math.log2(OCTAVE_LEEWAY * cell / low))
    finest = round(min(max(cell / zoom, low), MAX_FINEST_CELL), 2)
    sizes = [
        round(max(group.min_size, finest * zoom * cells), 1)
        for group, cells in zip(manifest.groups, longest, strict=True)
    ]
    return manifest.with_group_fields(min_size=sizes).replace(finest_cell=finest)


def finest_windows(manifest: Manifest) -> float:
    """How many windows all views have at their finest scales."""
    return sum(
        (
            manifest.frame_size
            * max(view.box_cells)
            / view.size_factor
            / manifest.groups[group].min_size
        )
        ** 2
        for group, view in manifest.views
    )


def view_aspects(group: ClassGroup) -> Floats:
    """The log aspect ratio of each view's box."""
    return np.log([view.box_width / view.box_height for view in group.views])
