"""The visual words and the colour palette, by k-means."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.cluster import KMeans

from chiedge_calibration.matching import Floats
from chiedge_runtime.engine import Engine
from chiedge_runtime.kernels.tables import BINS, COLOUR_STEPS, FULL, SHORTLIST, SIFT_LENGTH
from chiedge_runtime.manifest import Manifest
from chiedge_runtime.weights import Arrays, expected_arrays
from chiedge_training.parallel import in_groups, run_tasks
from chiedge_training.shots import Shot, taken

IMAGES, SAMPLES = 150, 20_000
MANY = 256  # with more centres, a careful start costs more than it gains
FLAT = 7  # the root mean square below which a SIFT descriptor is noise


def blank_arrays(manifest: Manifest) -> Arrays:
    return {
        name: np.zeros(shape, kind) for name, (kind, shape) in expected_arrays(manifest).items()
    }


def dense_sift(engine: Engine, label: int, box: Floats) -> Floats:
    """(n, 128): the descriptors that the kernel sees in the patch of one box."""
    engine.describe(label, box[None].astype(np.float32))
    settings, each = engine.manifest.descriptor, engine.manifest.classes[label]
    scales = engine.workers[0].buffers["patch cells"].reshape(settings.sift_scales, -1)
    found = [np.empty((0, SIFT_LENGTH))]
    for size, cells in zip(settings.sift_sizes, scales, strict=True):
        rows, columns = (
            (count * settings.cell - size) // settings.sift_step + 1
            for count in (each.patch_rows, each.patch_columns)
        )
        apart = size // settings.sift_step
        if min(rows, columns) > 3 * apart:
            grid = cells[: rows * columns * 8].reshape(rows, columns, 8)
            blocks = sliding_window_view(grid, (3 * apart + 1, 3 * apart + 1, 8))
            found.append(blocks[:, :, 0, ::apart, ::apart].reshape(-1, SIFT_LENGTH))
    return np.concatenate(found).astype(np.float32)


def _sample(shots: Sequence[Shot], manifest: Manifest, count: int) -> tuple[Floats, Floats]:
    """SIFT descriptors and colours: half from objects, half from boxes put anywhere."""
    engine, sift, colours = Engine(manifest, blank_arrays(manifest)), [], []
    for shot, pixels, truth in taken(shots):
        engine.load(pixels)
        random, frame = shot.random(2), np.array([truth.width, truth.height])
        own = random.choice(np.flatnonzero(truth.wanted), 3)
        for index, anywhere in zip(np.repeat(own, 2), [False, True] * 3, strict=True):
            corner, sides = truth.boxes[index, :2], truth.boxes[index, 2:] - truth.boxes[index, :2]
            corner = random.random(2) * (frame - sides) if anywhere else corner
            found = dense_sift(engine, truth.labels[index], np.r_[corner, corner + sides])
            sift.append(random.permutation(found)[: count // 6 + 1])
            x, y = (corner + random.random((count // 12 + 1, 2)) * sides).clip(0, frame - 1).T
            colours.append(pixels[y.astype(int), x.astype(int)])
    return np.concatenate(sift), np.concatenate(colours).astype(np.float32)


def k_means(points: Floats, count: int, seed: int) -> Floats:
    """k-means. A little noise keeps it from meeting fewer distinct points than centres."""
    random = np.random.default_rng(seed)
    points = np.resize(points, (max(len(points), 4 * count), points.shape[1]))
    points = points + random.normal(0, 1e-3, points.shape).astype(np.float32)
    start, rounds = ("k-means++", 25) if count <= MANY else ("random", 8)
    means = KMeans(count, init=start, n_init=1, max_iter=rounds, random_state=seed)
    centres: Floats = means.fit(points).cluster_centers_
    return centres


def _unit(rows: Floats) -> Floats:
    result: Floats = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)
    return result


def fit_words(sift: Floats, words: int, seed: int) -> Arrays:
    """A coarse centre's shortlist is the words that its descriptors are most often nearest to."""
    points = _unit(sift[np.mean(sift**2, 1) > FLAT**2])
    centres = _unit(k_means(points, max(words - 1, 1), seed))
    coarse = _unit(k_means(points, SHORTLIST, seed))
    votes = np.zeros((SHORTLIST, len(centres)))
    np.add.at(votes, ((points @ coarse.T).argmax(1), (points @ centres.T).argmax(1)), 1)
    best = np.argsort(-votes, kind="stable")[:, np.arange(SHORTLIST) % len(centres)]
    vocabulary = np.r_[np.zeros((1, SIFT_LENGTH)), centres][: max(words, 1)]
    return {
        "vocabulary": np.rint(vocabulary * FULL).astype(np.int8),
        "coarse_words": np.rint(coarse * FULL).astype(np.int8),
        "shortlists": ((best + 1) * (words > 1)).astype(np.int32),
    }


def _opponent(bgr: Floats) -> Floats:
    """Brightness, and two colour differences that count for more, since light changes them less."""
    blue, green, red = np.sqrt(bgr / 255).T
    return np.stack([(blue + green + red) / 3, 2 * (red - green), red + green - 2 * blue], 1)


def fit_palette(colours: Floats, seed: int) -> Arrays:
    """Each colour is shared among the centres that are near it."""
    centres = k_means(_opponent(colours), BINS, seed)
    steps = (np.indices((COLOUR_STEPS,) * 3).reshape(3, -1).T + 0.5) * 256 / COLOUR_STEPS
    distance = np.square(_opponent(steps)[:, None] - centres).sum(2)
    shares = (distance + 0.005) ** -3.0
    return {"palette": np.rint(255 * shares / shares.sum(1, keepdims=True)).astype(np.uint8)}


def _fit(sift: Floats, colours: Floats, words: int, seed: int) -> Arrays:
    return fit_words(sift, words, seed) | fit_palette(colours, seed)


def learn_vocabulary(shots: Sequence[Shot], manifest: Manifest, seed: int) -> Arrays:
    plain = [shot for shot in shots if shot.copy == 0 and np.any(shot.sample.wanted)]
    plain = plain[:: -(-len(plain) // IMAGES)]
    words = manifest.descriptor.words
    probe = dataclasses.replace(manifest.descriptor, words=max(words, 1))
    manifest = dataclasses.replace(manifest, descriptor=probe)
    tasks = [(group, manifest, SAMPLES // len(plain)) for group in in_groups(plain)]
    found = zip(*run_tasks("sampling SIFT", _sample, tasks), strict=True)
    sift, colours = (np.concatenate(parts) for parts in found)
    [arrays] = run_tasks("learning words", _fit, [(sift, colours, words, seed)])
    return arrays
