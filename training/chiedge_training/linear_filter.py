"""The first stage: a linear SVM for each view, with hard-negative mining (section 3.2.2)."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chiedge_calibration.matching import Floats
from chiedge_runtime.engine import Engine
from chiedge_runtime.kernels.tables import BINS, FULL, U8
from chiedge_runtime.manifest import Manifest
from chiedge_runtime.weights import Arrays
from chiedge_training.data import Sample
from chiedge_training.facing import facing_one_way, mirrored
from chiedge_training.linear_svm import fit_linear_svm
from chiedge_training.parallel import in_groups, run_tasks
from chiedge_training.settings import Settings
from chiedge_training.shots import TRIAL, Shot, taken
from chiedge_training.vocabulary import blank_arrays
from chiedge_training.windows import best_windows, touch, wanted_boxes, windows_near

GOOD_FIT, LEAST_FIT = 0.72, 0.5  # a box trains every view that it fits well, and its best view
REALIGNED_FIT, MOST_TRIED = 0.7, 16  # the overlap that a moved positive keeps; windows tried
LUCK = 0.5  # added to a false alarm's score at most, where not all can be kept
BACKGROUND = 0.3  # a negative overlaps no object of its class by more


class Examples(NamedTuple):
    """Windows of one filter. Where there are too many, those of the highest `priority` stay."""

    tiles: U8
    fold: NDArray[np.int32]
    priority: Floats

    def best(self, count: int) -> "Examples":
        rows = np.sort(np.argsort(-self.priority, kind="stable")[:count])
        return Examples(self.tiles[rows], self.fold[rows], self.priority[rows])


def _joined(*parts: Examples) -> Examples:
    return Examples(*(np.concatenate(columns) for columns in zip(*parts, strict=True)))


class _Collector:
    """Gathers each filter's windows from the shots that pass through an engine.

    With two `facings`, views come in pairs that share a filter, and the second is its mirror image.
    """

    def __init__(self, engine: Engine, facings: int) -> None:
        self._engine, self._facings = engine, facings
        self._views = [view for _, view in engine.manifest.views[::facings]]
        self._rows: list[list[tuple[U8, int, float]]] = [[] for _ in self._views]

    def add(self, shot: Shot, view: int, place: Any, priority: float) -> None:
        tiles, (index, turned) = (
            self._engine.workers[0].window(view, *place),
            divmod(view, self._facings),
        )
        self._rows[index].append((mirrored(tiles) if turned else tiles.copy(), shot.fold, priority))

    def examples(self) -> list[Examples]:
        return [
            Examples(
                np.array([row[0] for row in rows], np.uint8).reshape(-1, v.rows, v.columns, BINS),
                np.array([row[1] for row in rows], np.int32),
                np.array([row[2] for row in rows], np.float64),
            )
            for rows, v in zip(self._rows, self._views, strict=True)
        ]


def _positives(
    engine: Engine, truth: Sample, facings: int, arrays: Arrays | None
) -> Iterator[tuple[int, Any]]:
    """The best-fitting window on each object, or given filters the best-scoring one that fits."""
    scales, worker = engine.plan.scales, engine.workers[0]
    for label in np.unique(truth.labels[truth.labels >= 0]):
        boxes = truth.boxes[wanted_boxes(truth, label)]
        views = np.flatnonzero(scales.views["label"] == label)[::facings].tolist()
        near = [windows_near(scales, view, boxes, truth, arrays is not None) for view in views]
        fit = np.array([overlap.max(1) for _, _, overlap in near])
        for index, box in np.argwhere(fit >= fit.max(0).clip(LEAST_FIT, GOOD_FIT)):
            view, places, overlap = views[index], near[index][0][box], near[index][2][box]
            if arrays is None:
                yield view, places[overlap.argmax()]
                continue
            rows = np.argsort(-overlap, kind="stable")[:MOST_TRIED]
            places = places[rows[overlap[rows] >= min(REALIGNED_FIT, overlap.max() - 0.08)]]
            weights = [arrays[f"filter_{view + turned}"].ravel() for turned in range(facings)]
            tiles = [worker.window(view, *place).ravel().astype(np.float32) for place in places]
            turned, row = divmod(int(np.inner(weights, tiles).argmax()), len(places))
            yield view + turned, places[row]


def _easy_negatives(
    engine: Engine, truth: Sample, facings: int, count: int, random: np.random.Generator
) -> Iterator[tuple[int, Any]]:
    """Windows put anywhere, and on other classes' objects."""
    frame = np.array([truth.width, truth.height])
    for view, (label, _) in list(enumerate(engine.manifest.views))[::facings]:
        each = engine.manifest.classes[label]
        low, high = sorted((each.min_size, min(each.max_size, frame.max())))
        sides = np.minimum(low * (high / low) ** random.random((count, 1)) ** 2, frame * 0.9)
        corner = random.random((count, 2)) * (frame - sides)
        others = random.permutation(truth.boxes[truth.labels != label])[: count // 2 + 1]
        boxes = np.r_[np.c_[corner, corner + sides], others]
        places, found, overlap = best_windows(engine.plan.scales, view, boxes, truth)
        for place in places[(overlap > 0) & (touch(found, truth, label) < BACKGROUND)]:
            yield view, place


def _first_examples(
    shots: Sequence[Shot], manifest: Manifest, facings: int, negatives: dict[int, int]
) -> list[Examples]:
    """Each filter's positives, then each filter's negatives: `negatives[image]` of them."""
    engine = Engine(manifest, blank_arrays(manifest))
    positive, negative = _Collector(engine, facings), _Collector(engine, facings)
    for shot, pixels, truth in taken(shots):
        engine.load(pixels)
        random = shot.random(3)
        for view, place in _positives(engine, truth, facings, None):
            positive.add(shot, view, place, random.random() - shot.copy)
        if shot.copy == 0 and shot.image in negatives:
            for view, place in _easy_negatives(
                engine, truth, facings, negatives[shot.image], random
            ):
                negative.add(shot, view, place, random.random())
    return positive.examples() + negative.examples()


def _realigned(
    shots: Sequence[Shot], manifest: Manifest, facings: int, arrays: Arrays
) -> list[Examples]:
    engine = Engine(manifest, arrays)
    positive = _Collector(engine, facings)
    for shot, pixels, truth in taken(shots):
        engine.load(pixels)
        random = shot.random(3)
        for view, place in _positives(engine, truth, facings, arrays):
            positive.add(shot, view, place, random.random() - shot.copy)
    return positive.examples()


def _hard_negatives(
    shots: Sequence[Shot], manifest: Manifest, facings: int, arrays: Arrays, count: int
) -> list[Examples]:
    """The `count` best-scoring false windows of each view in each shot."""
    engine = Engine(manifest, arrays)
    hard = _Collector(engine, facings)
    for shot, pixels, truth in taken(shots):
        engine.load(pixels)
        found, random = engine.propose(), shot.random(6)
        for label in range(len(manifest.classes)):
            rows = found.of(label)
            places, scores = found.places[rows], found.scores[rows]
            wrong = (touch(found.boxes[rows], truth, label) < BACKGROUND) & (scores > -1.1)
            for view in np.unique(places[:, 0]):
                for row in np.flatnonzero(wrong & (places[:, 0] == view))[:count]:
                    hard.add(shot, view, places[row, 1:], scores[row] + LUCK * random.random())
    return hard.examples()


def _fit_view(
    positive: Examples, negative: Examples, c: float, first_fold: int
) -> tuple[Floats, float]:
    """The weights and bias, from the examples of `first_fold` and up."""
    hits, misses = (own.tiles[own.fold >= first_fold] for own in (positive, negative))
    return fit_linear_svm(hits, misses, c)


def _quantised(shared: Sequence[tuple[Floats, float]], facings: int) -> Arrays:
    filters = [(own, bias) for one, bias in shared for own in (one, mirrored(one))[:facings]]
    steps = np.array([max(np.abs(weights).max(), 1e-9) / FULL for weights, _ in filters])
    arrays: Arrays = {
        f"filter_{index}": np.rint(weights / step).astype(np.int8, order="C")
        for index, ((weights, _), step) in enumerate(zip(filters, steps, strict=True))
    }
    arrays["filter_gain"] = (steps / FULL).astype(np.float32)
    arrays["filter_bias"] = np.array([bias for _, bias in filters], np.float32)
    return arrays


def _gather(
    title: str, function: Any, shots: Sequence[Shot], limits: Sequence[int], *arguments: Any
) -> list[Examples]:
    """The best `limits[i]` of the i-th examples that `function` finds in the shots."""
    groups = in_groups(shots)
    parts: list[list[Examples]] = [[] for _ in limits]
    for found in run_tasks(title, function, [(g, *arguments) for g in groups]):
        for own, more, limit in zip(parts, found, limits, strict=True):
            own.append(more)
            if sum(len(part.fold) for part in own) > 1.5 * limit:
                own[:] = [_joined(*own).best(limit)]
    return [_joined(*own).best(limit) for own, limit in zip(parts, limits, strict=True)]


def train_filters(shots: Sequence[Shot], manifest: Manifest, settings: Settings) -> list[Arrays]:
    """The trial filters, which have not seen the held-back folds, and the final ones."""
    facings, rounds = settings.facings, settings.filter_rounds
    views = len(manifest.views) // facings
    random = np.random.default_rng([settings.seed, 1])
    easy = settings.filter_negatives // 3
    each_round = (settings.filter_negatives - easy) // (rounds + 1)
    images = random.permutation(shots[-1].image + 1)[: easy // 3].tolist()
    counts = dict.fromkeys(images, -(-2 * easy // len(images)))
    limits = [settings.filter_positives] * views + [easy] * views
    first = _gather("cutting windows", _first_examples, shots, limits, manifest, facings, counts)
    positives, negatives = first[:views], first[views:]
    if facings > 1:
        positives = [own._replace(tiles=facing_one_way(own.tiles)) for own in positives]

    def fit(first_fold: int) -> Arrays:
        tasks = [
            (*pair, settings.filter_c, first_fold)
            for pair in zip(positives, negatives, strict=True)
        ]
        return _quantised(list(run_tasks("training filters", _fit_view, tasks)), facings)

    # No negative is ever dropped. With only the very hardest left, the positives' mean lies inside
    # their hull, and the filter collapses.
    def mined(filters: Arrays) -> list[Examples]:
        chosen = np.sort(random.permutation(len(shots))[: settings.mining_images])
        found = _gather(
            "mining hard negatives",
            _hard_negatives,
            [shots[index] for index in chosen],
            [each_round] * views,
            *(manifest, facings, blank_arrays(manifest) | filters),
            -(-4 * each_round // (len(chosen) * facings)),
        )
        return [_joined(*pair) for pair in zip(negatives, found, strict=True)]

    trial = fit(TRIAL)
    for done in range(rounds):
        if done < settings.realign_rounds:
            model = manifest, facings, blank_arrays(manifest) | trial
            positives = _gather("realigning positives", _realigned, shots, limits[:views], *model)
        negatives = mined(trial)
        trial = fit(TRIAL)
    if rounds:  # the held-back positives bring false alarms of their own
        negatives = mined(fit(0))
    return [trial, fit(0)]
