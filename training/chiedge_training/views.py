"""Window shapes and the range of scales, chosen from the labelled boxes."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from chiedge_calibration.matching import Floats
from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.manifest import MAX_CELLS, MAX_CLASSES, MAX_VIEWS, Manifest, ObjectClass, View
from chiedge_runtime.scales import shrinkage, smallest_findable
from chiedge_training.data import Dataset, Sample, find_class
from chiedge_training.settings import Settings

LEAST_BOXES, LEAST_IMAGES = 5, 3
BOXES_PER_VIEW = 15
WELL_SHAPED = 0.78  # IoU between a box and a view of the same area and centre
FEWEST_BOX_CELLS = 36
MOST_ELONGATED = 12
FINEST_CELLS = 2.75, 3.5  # in pixels of an octave; the more, the more accurate
FINEST_ENLARGED = 2.25
SAME_OBJECT = 0.75  # IoU; however slowly boxes fade, two that overlap more are one
USUAL = 0.2, 0.95  # the quantiles of size outside which a box may lose confidence
SIZE_HEADROOM = 1.8  # how much larger than any labelled object the scan goes


@dataclass(frozen=True)
class Coverage:
    """How well a class's windows suit its boxes. `str` gives the line that users see."""

    name: str
    boxes: int
    views: int
    smallest: float
    too_small: float
    misshapen: float

    def __str__(self) -> str:
        return (
            f"{self.name}: {self.boxes} boxes, {self.views} view{'s' * (self.views > 1)}; finds "
            f"objects from {self.smallest:.0f} px (longer side); {self.too_small:.0%} of the boxes "
            f"are smaller, and {self.misshapen:.0%} fit no view's shape"
        )


@dataclass(frozen=True, eq=False)
class Layout:
    """What is to be trained.

    Attributes:
        manifest: the untrained detector's; None for a set whose labels are whole images.
        samples: with labels that index `class_names`. Other classes' are -1.
    """

    class_names: tuple[str, ...]
    manifest: Manifest | None
    samples: tuple[Sample, ...]
    coverage: list[Coverage]
    skipped: list[str]


def relabel(dataset: Dataset, names: Sequence[str]) -> tuple[Sample, ...]:
    """The samples with labels that index `names`. Objects of other classes get -1."""
    places = (find_class(name, names) for name in dataset.class_names)
    table = np.array([-1 if place is None else place for place in places], np.int32)
    return tuple(dataclasses.replace(each, labels=table[each.labels]) for each in dataset.samples)


def shape_overlap(log_aspects: Floats, others: Floats) -> Floats:
    """(n, m) IoU of boxes with the same area and centre."""
    shared = np.exp(-np.abs(log_aspects[:, None] - others) / 2)
    result: Floats = shared / (2 - shared)
    return result


def _aspects(log_aspects: Floats, most: int) -> Floats:
    """The fewest log aspect ratios that suit nine boxes in ten, by k-medians."""
    for count in range(1, max(1, min(most, len(log_aspects) // BOXES_PER_VIEW)) + 1):
        centres = np.quantile(log_aspects, (np.arange(count) + 0.5) / count)
        for _ in range(20):
            nearest = shape_overlap(log_aspects, centres).argmax(1)
            centres = np.array([np.median(log_aspects[nearest == k]) for k in np.unique(nearest)])
        if np.mean(shape_overlap(log_aspects, centres).max(1) >= WELL_SHAPED) >= 0.9:
            break
    return centres


def grid_cells(log_aspect: float, tiles: float, margin: int) -> tuple[int, int]:
    """Square cells across and down a box, so that with its margin it has `tiles` tiles or more."""
    stretch, extra = min(math.exp(abs(log_aspect)), MOST_ELONGATED), 2 * margin - 1
    sides = range(2, MAX_CELLS - 2 * margin + 1)
    grids = [(s, t) for s in sides for t in sides if s <= t and (s + extra) * (t + extra) >= tiles]

    def fault(grid: tuple[int, int]) -> float:
        spare = (grid[0] + extra) * (grid[1] + extra) / tiles
        return 2 * abs(math.log(grid[1] / grid[0] / stretch)) + math.log(spare)

    short, long = min(grids, key=fault)
    return (long, short) if log_aspect > 0 else (short, long)


def _view(log_aspect: float, smallest: float, settings: Settings) -> View:
    """Small objects get fewer cells: those under `least_cell` pixels show nothing new."""
    margin = settings.filter_margin
    stretch = math.exp(abs(log_aspect))
    box_cells = max((smallest / settings.least_cell) ** 2 / stretch, FEWEST_BOX_CELLS)
    sides = math.sqrt(box_cells * stretch), math.sqrt(box_cells / stretch)
    tiles = min(settings.filter_tiles, math.prod(side + 2 * margin - 1 for side in sides))
    across, down = grid_cells(log_aspect, tiles, margin)
    return View(across + 2 * margin - 1, down + 2 * margin - 1, margin)


def _object_class(name: str, sides: Floats, zoom: Floats, settings: Settings) -> ObjectClass:
    log_aspects, sizes = np.log(sides[:, 0] / sides[:, 1]), sides.max(1)
    # Few boxes say little about how small the next one may be.
    caution = 1 - 1 / math.sqrt(len(sides) + 4)
    smallest = max(1, caution * float(np.quantile(sizes / shrinkage(zoom), settings.small_share)))
    largest = max(smallest, float(np.max(sizes / zoom.clip(1)))) * SIZE_HEADROOM
    aspects = _aspects(log_aspects, min(settings.views, MAX_VIEWS // settings.facings))
    shapes = dict.fromkeys(_view(aspect, smallest, settings) for aspect in aspects)

    descriptor = settings.descriptor
    aspect = float(np.median(log_aspects)) if settings.grid == "adapted" else 0.0
    tiles = settings.tiles * (1 if descriptor.overlap else 4)
    columns, rows = (
        cells + 2 * descriptor.margin for cells in grid_cells(aspect, tiles, descriptor.margin)
    )
    return ObjectClass(
        name,
        tuple(view for view in shapes for _ in range(settings.facings)),
        columns,
        rows,
        round(smallest, 1),
        round(largest, 1),
        candidates=settings.candidates,
        sure=1e3,
        overlap=SAME_OBJECT if settings.fade else ObjectClass.overlap,
        fade=settings.fade,
        usual_sizes=tuple(np.quantile(sizes, USUAL).clip(1).round(1).tolist()),
    )


def _finest_cell(classes: Sequence[ObjectClass]) -> float:
    """Where it costs little accuracy, start an octave at the first level, to skip a larger one."""
    least, most = FINEST_CELLS
    cell = min(each.min_size / max(view.box_cells) for each in classes for view in each.views)
    if cell < least / 2:  # to enlarge a frame four times costs much, and shows nothing new
        least = FINEST_ENLARGED
    cell /= 2 ** math.floor(math.log2(cell / least))
    return round(min(cell, most), 2)


def choose_layout(dataset: Dataset, settings: Settings, classes: Sequence[str] = ()) -> Layout:
    """Lay out a model for the named classes, or for all that have enough boxes."""
    labels = [find_class(name, dataset.class_names) for name in classes]
    if None in labels:
        raise ChiedgeError(
            f"the set has no class {classes[labels.index(None)]!r}; "
            f"it has {', '.join(dataset.class_names)}"
        )
    samples = dataset.samples
    image_sizes = np.sqrt([each.width * each.height for each in samples])
    frame_size = float(np.median(image_sizes))
    image = np.repeat(np.arange(len(samples)), [len(each.boxes) for each in samples])
    boxes = np.concatenate([each.boxes for each in samples])
    owner = np.concatenate([np.where(each.ignore, -1, each.labels) for each in samples])
    sides, zoom = boxes[:, 2:] - boxes[:, :2], image_sizes[image] / frame_size

    usable, skipped = {}, []
    for label in dict.fromkeys(labels) or range(len(dataset.class_names)):
        assert label is not None
        name, rows = dataset.class_names[label], np.flatnonzero(owner == label)
        images = len(set(image[rows]))
        if len(rows) >= LEAST_BOXES and images >= LEAST_IMAGES:
            usable[name] = rows
        elif dataset.whole_images:
            skipped.append(f"class {name!r} has {images} usable image(s), and needs {LEAST_BOXES}")
        else:
            skipped.append(
                f"class {name!r} has {len(rows)} usable box(es) in {images} image(s), "
                f"and needs {LEAST_BOXES} in {LEAST_IMAGES}"
            )
    if not usable:
        raise ChiedgeError(
            f"nothing to train on: {'; '.join(skipped[:3]) or 'the set has no boxes'}"
        )
    if len(usable) > MAX_CLASSES:
        raise ChiedgeError(f"a model holds {MAX_CLASSES} classes at most: choose with --classes")
    names = tuple(usable)
    if dataset.whole_images:
        return Layout(names, None, relabel(dataset, names), [], skipped)
    chosen = {_object_class(name, sides[r], zoom[r], settings): r for name, r in usable.items()}
    manifest = Manifest(
        tuple(chosen),
        settings.descriptor,
        round(frame_size, 1),
        levels_per_octave=settings.levels_per_octave,
        stride=settings.stride,
        finest_cell=_finest_cell(list(chosen)),
        candidate_overlap=settings.candidate_overlap,
    )
    coverage = [_coverage(manifest, each, sides[rows], zoom[rows]) for each, rows in chosen.items()]
    return Layout(names, manifest, relabel(dataset, names), coverage, skipped)


def view_aspects(each: ObjectClass) -> Floats:
    return np.log([across / down for across, down in (view.box_cells for view in each.views)])


def _coverage(manifest: Manifest, each: ObjectClass, sides: Floats, zoom: Floats) -> Coverage:
    least = smallest_findable(manifest, each)
    fit = shape_overlap(np.log(sides[:, 0] / sides[:, 1]), view_aspects(each)).max(1)
    return Coverage(
        each.name,
        len(sides),
        len(each.views),
        smallest=max(each.min_size, least),
        too_small=float(np.mean(sides.max(1) < (each.min_size * shrinkage(zoom)).clip(least))),
        misshapen=float(np.mean(fit < 0.6)),
    )
