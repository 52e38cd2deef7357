"""From augmented copies of the labelled images to a calibrated detector with its exact kernels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from chiedge_calibration.tuning import ScoredCandidates, calibrate
from chiedge_runtime.boxes import Detections
from chiedge_runtime.memory import Arrays
from chiedge_runtime.model.manifest import ClassGroup, Manifest
from chiedge_runtime.model.weights import weight_shapes
from chiedge_training.augmentation import AugmentedSample
from chiedge_training.candidate_limits import for_training, with_limits, within_budget
from chiedge_training.folds import FIRST_TRIAL_FOLD
from chiedge_training.kernel_map.chi2_kernel import Chi2Svm
from chiedge_training.linear_stages import train_linear_stages
from chiedge_training.run.cache import Cache
from chiedge_training.run.folder import TrainedDetector
from chiedge_training.run.stages import Stages
from chiedge_training.scorer.candidates import LabelledCandidates, calibration_images, find_examples
from chiedge_training.scorer.channel_weights import learn_channel_weights
from chiedge_training.scorer.expert import needs_expert, train_expert
from chiedge_training.scorer.train import TrainedScorer, train_scorer
from chiedge_training.settings import Settings


class DetectorResult(NamedTuple):
    """Attributes:
    held_back, detections: images that no stage of the trial model saw, and what it found there.
    unmirrored: the classes for which mirror images did harm, and were left out.
    """

    detector: TrainedDetector
    held_back: list[AugmentedSample]
    detections: list[Detections]
    unmirrored: list[str]


def train_detector(
    samples: Sequence[AugmentedSample],
    manifest: Manifest,
    settings: Settings,
    stages: Stages,
    cache: Cache,
) -> DetectorResult:
    fewer, groups = settings.candidates.fewer_candidates, range(len(manifest.groups))
    search = for_training(manifest, samples, fewer)
    [weights] = stages.keep(
        "channels",
        lambda: [
            cache.earlier.get("channels") or learn_channel_weights(samples, manifest, settings.seed)
        ],
    )
    cache.current["channels"] = weights
    trial, final = stages.keep(
        "filters", lambda: train_linear_stages(samples, search, weights, settings, cache)
    )

    def train_scorers() -> Iterator[Arrays]:
        examples = find_examples(samples, search, trial, settings, cache)
        for group in groups:
            candidates, descriptors = examples.pop(0)
            entries = list(manifest.groups)
            entries[group] = _limited(manifest, group, candidates, settings)
            limits = manifest.replace(groups=tuple(entries))
            scorer = train_scorer(candidates, descriptors, limits, group, settings)
            yield from (candidates.columns, scorer.svm.to_arrays(), scorer.candidates.columns)
            yield {"outputs": scorer.outputs, "mirror": np.array(scorer.mirror)}

    stored, scorers, limited = stages.keep("scorers", train_scorers), [], []
    for group in groups:
        found, svm, candidates, rest = stored[4 * group : 4 * group + 4]
        limited.append(_limited(manifest, group, LabelledCandidates(**found), settings))
        scorers.append(
            TrainedScorer(
                Chi2Svm.from_arrays(svm),
                LabelledCandidates(**candidates),
                rest["outputs"],
                bool(rest["mirror"]),
            )
        )
    manifest = manifest.replace(groups=tuple(limited))

    originals = [copy for copy in samples if copy.copy == 0]
    doubtful = [
        group
        for group in groups
        if settings.expert.examples and needs_expert(scorers[group], manifest.members(group))
    ]
    experts = {}
    if doubtful:
        with_experts = _with_experts(manifest, doubtful)
        final = learn_channel_weights(samples, with_experts, settings.seed, final)
        trained = {
            group: train_expert(originals, with_experts, final, group, scorers[group], settings)
            for group in doubtful
        }
        experts = {group: expert for group, expert in trained.items() if expert}
        manifest = _with_experts(manifest, list(experts))
        aligns = [group in experts and experts[group].aligns for group in groups]
        manifest = manifest.with_group_fields(expert_aligns=aligns)
        final = {name: final[name] for name in weight_shapes(manifest)}

    images = calibration_images(samples)
    numbers = [original.image for original in images]
    scored = ScoredCandidates.join(
        [
            ScoredCandidates.of(
                scorer.candidates,
                manifest,
                np.searchsorted(numbers, scorer.candidates.image),
                scorer.candidates.rank,
                scorer.outputs,
                experts[group].scores if group in experts else None,
            )
            for group, scorer in enumerate(scorers)
        ]
    )
    manifest, detections = calibrate(manifest, scored, [original.sample for original in images])
    unseen = [index for index, original in enumerate(images) if original.fold < FIRST_TRIAL_FOLD]
    detector = TrainedDetector(
        manifest,
        final,
        [scorer.svm for scorer in scorers],
        {group: expert.svm for group, expert in experts.items()},
    )
    unmirrored = [entry.name for entry in manifest.classes if not scorers[entry.group].mirror]
    return DetectorResult(
        detector,
        [images[index] for index in unseen],
        [detections[index] for index in unseen],
        unmirrored,
    )


def _limited(
    manifest: Manifest, group: int, candidates: LabelledCandidates, settings: Settings
) -> ClassGroup:
    options, refined = settings.candidates, manifest.refine_stages > 0
    entry = with_limits(manifest.groups[group], candidates, refined, options.fewer_candidates)
    if not options.budget:
        return entry
    return within_budget(entry, candidates, options.budget / len(manifest.groups), options.count)


def _with_experts(manifest: Manifest, groups: Sequence[int]) -> Manifest:
    slopes = [(1.0, float(group in groups)) for group in range(len(manifest.groups))]
    return manifest.with_group_fields(expert_slopes=slopes)
