"""Training the filters and the refiners, which share their passes over the images."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from chiedge_runtime.memory import Arrays, trim_heap
from chiedge_runtime.model.manifest import Manifest
from chiedge_training.augmentation import AugmentedSample
from chiedge_training.filter.bank import FiltersInTraining
from chiedge_training.folds import FIRST_TRIAL_FOLD
from chiedge_training.linear_examples import filters_of, first_examples, gather, hard_negatives
from chiedge_training.refiner.bank import RefinersInTraining
from chiedge_training.run.cache import Cache
from chiedge_training.settings import Settings
from chiedge_training.targets import sampling_rates

MAX_MINING_PIXELS = 50e6  # scanned in one round
SURPLUS = 1.6  # false alarms that are gathered, for each that is kept


def train_linear_stages(
    samples: Sequence[AugmentedSample],
    manifest: Manifest,
    weights: Arrays,
    settings: Settings,
    cache: Cache,
) -> list[Arrays]:
    """`weights` with the trial filters and refiners, which have not seen the held-back folds; and
    with the final ones, which start from those and learn from all.

    Only images that the cache does not know are described and mined. Its trial model stays, so
    that the candidates which that model found earlier are like those that it finds now.
    """
    if cache.unchanged:
        cache.current |= cache.earlier
        return [cache.earlier["trial"], cache.earlier["final"]]
    added, options = [copy for copy in samples if copy.image not in cache.known], settings.filter
    easy, rates = options.negatives // 3, sampling_rates(samples, manifest, 1)
    arguments = manifest, weights, settings, rates, easy / len(samples)
    examples = gather("cutting examples", first_examples, added, *arguments)
    filters = FiltersInTraining(
        manifest, filters_of(manifest, settings), options.c, cache, examples
    )
    refiners = RefinersInTraining(manifest, cache, examples)
    trim_heap()

    random = np.random.default_rng([settings.seed, 1])
    rounds = max(options.rounds, manifest.refine_stages > 0)
    images = min(options.mining_images, max(int(MAX_MINING_PIXELS / manifest.frame_size**2), 16))

    def mine(model: Arrays, share: float, last: bool) -> None:
        """`share` is of one round's images and negatives."""
        rows = np.sort(random.permutation(len(added))[: math.ceil(images * share)])
        count = math.ceil((options.negatives - easy) / rounds * share)
        for_refiners = math.ceil(settings.refiner.negatives * min(share, 1)) * last
        per_image = (math.ceil(SURPLUS * n / max(len(rows), 1)) for n in (count, for_refiners))
        arguments: Any = manifest, model, settings, *per_image
        mined = gather(
            "mining hard negatives", hard_negatives, [added[i] for i in rows], *arguments
        )
        if options.rounds:
            filters.add_negatives(mined, count)
        refiners.add_negatives(mined, for_refiners)

    if cache.earlier:
        trial = cache.earlier["trial"]
        if rounds:
            mine(
                weights | trial | refiners.weights(scores=False),
                rounds * len(added) / len(samples),
                True,
            )
    else:
        filters.fit(FIRST_TRIAL_FOLD)
        refiners.fit_edges(FIRST_TRIAL_FOLD)
        for done in range(rounds):
            mine(
                weights | filters.weights() | refiners.weights(scores=False), 1, done == rounds - 1
            )
            filters.fit(FIRST_TRIAL_FOLD, realign=done < options.realign_rounds)
        refiners.fit_scores(FIRST_TRIAL_FOLD)
        if settings.candidates.fewer_candidates:
            refiners.choose_early_thresholds()
        trial = weights | filters.weights() | refiners.weights()
    filters.fit(0, realign=bool(cache.earlier and options.realign_rounds))
    refiners.fit_edges(0)
    refiners.fit_scores(0)
    filters.store(cache)
    refiners.store(cache)
    final = weights | filters.weights() | refiners.weights()
    cache.current |= {"trial": trial, "final": final}
    return [trial, final]
