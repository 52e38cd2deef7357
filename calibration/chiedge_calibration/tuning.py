"""Fitting probabilities, suppression and thresholds to the scores of unseen images."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np

from chiedge_calibration.average_precision import Curve, curves, mean_ap, shrunk_ap
from chiedge_calibration.matching import IGNORED, LabelledImage, match
from chiedge_calibration.probability import WEIGHT_PRIORS, fit_class_slopes, fit_probability
from chiedge_runtime.boxes import Detections, GroundTruth
from chiedge_runtime.kernels.tables import F32, I32, SCORER_OUTPUTS
from chiedge_runtime.model.manifest import Manifest
from chiedge_runtime.postprocess.classes import ClassAssigner
from chiedge_runtime.postprocess.decode import Objects, Postprocessor
from chiedge_runtime.proposal.candidates import Candidates, reaches_scorer

MIN_AP_GAIN = 0.003  # a smaller difference in AP counts as none
# Probabilities are fitted only to detections that soft NMS left this share of their confidence.
MIN_CONFIDENCE_KEPT = 0.9
# The values tried for each NMS setting. The first stays unless another is clearly better, and for
# a group's setting the first is the value that the manifest came with.
GROUP_CHOICES = {"max_iou": (0.4,), "max_containment": (0.7,)}
SHARED_CHOICES = {"vote_iou": (0.6, 1.0), "cross_group_iou": (0.7, 1.0, 0.5)}
OBJECTS_FOR_OWN_THRESHOLD = 30  # with this many, a class's threshold is half its own


@dataclass(frozen=True, eq=False)
class ScoredCandidates(Candidates):
    """The candidates of many images, in the order of the images, with the second stage's outputs.

    Attributes:
        image: (n,) the index of each one's image.
        rank: (n,) by filter score, among the image's candidates of the group.
        outputs, expert_scores: the scorer's and the expert's, padded with zeros to the widest.
    """

    image: I32
    rank: I32
    outputs: F32
    expert_scores: F32

    @classmethod
    def of(
        cls,
        candidates: Candidates,
        manifest: Manifest,
        image: Any,
        rank: Any,
        outputs: Any,
        expert_scores: Any = None,
    ) -> Self:
        width = max(map(manifest.scorer_outputs, range(len(manifest.groups))))
        expert_scores = outputs[:, :0] if expert_scores is None else expert_scores
        return cls(
            **{field.name: getattr(candidates, field.name) for field in fields(Candidates)},
            image=np.asarray(image, np.int32),
            rank=np.asarray(rank, np.int32),
            outputs=_padded(outputs, width),
            expert_scores=_padded(expert_scores, width - SCORER_OUTPUTS),
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rows of one or more parts, sorted by image."""
        joined = cls.concatenate(parts)
        return joined[np.argsort(joined.image, kind="stable")]

    def decode(
        self, postprocessor: Postprocessor, images: Sequence[LabelledImage]
    ) -> tuple[Objects, F32]:
        """Each one's corrected box and confidence before NMS, and its size penalty."""
        sizes = np.array([(image.width, image.height) for image in images], np.float32)
        return postprocessor.decode_boxes(self, self.outputs, sizes[self.image])


def _padded(scores: Any, width: int) -> F32:
    return np.pad(scores, ((0, 0), (0, width - scores.shape[1]))).astype(np.float32)


class _GroupTruth(NamedTuple):
    """A labelled image whose class ids are those of the groups."""

    width: int
    height: int
    truth: GroundTruth


def _by_group(manifest: Manifest, images: Sequence[LabelledImage]) -> list[_GroupTruth]:
    groups = np.array([*(entry.group for entry in manifest.classes), -1], np.int32)
    return [
        _GroupTruth(
            image.width, image.height, image.truth.replace(class_id=groups[image.truth.class_id])
        )
        for image in images
    ]


def _chosen(manifest: Manifest, scored: ScoredCandidates) -> ScoredCandidates:
    chosen = np.zeros(len(scored), bool)
    for index, group in enumerate(manifest.groups):
        rows = scored.group == index
        chosen[rows] = reaches_scorer(group, scored[rows], scored.rank[rows])
    return scored[chosen]


def _suppress(
    manifest: Manifest, scored: ScoredCandidates, images: Sequence[LabelledImage]
) -> Iterator[tuple[Objects, Any]]:
    """Each image's objects, and their rows of `scored`."""
    postprocessor = Postprocessor(manifest)
    decoded, _ = scored.decode(postprocessor, images)
    for start, end in itertools.pairwise(np.searchsorted(scored.image, np.arange(len(images) + 1))):
        objects, rows = postprocessor.suppress(decoded[start:end])
        yield objects, start + rows


def _group_detections(
    manifest: Manifest, scored: ScoredCandidates, images: Sequence[LabelledImage]
) -> tuple[list[Detections], Any]:
    """Each image's objects with their groups as classes, and all their rows of `scored`."""
    assigner, detections, sources = ClassAssigner(manifest), [], []
    for image, (objects, rows) in zip(images, _suppress(manifest, scored, images), strict=True):
        detections.append(
            assigner.placed(objects, objects.confidence, objects.group, (image.width, image.height))
        )
        sources.append(rows)
    return detections, np.concatenate(sources)


def detect(
    manifest: Manifest, scored: ScoredCandidates, images: Sequence[LabelledImage]
) -> list[Detections]:
    """What a detector with this manifest would report in each image."""
    assigner, scored, detections = ClassAssigner(manifest), _chosen(manifest, scored), []
    for image, (objects, rows) in zip(images, _suppress(manifest, scored, images), strict=True):

        def expert(group: int, doubtful: Any, rows: Any = rows) -> Any:
            return scored.expert_scores[rows[doubtful], : len(manifest.members(group))]

        detections.append(
            assigner.assign(objects, scored.outputs[rows], expert, (image.width, image.height))
        )
    return detections


def evaluate(
    manifest: Manifest, scored: ScoredCandidates, images: Sequence[LabelledImage]
) -> list[Curve]:
    return curves(
        detect(manifest, scored, images),
        images,
        len(manifest.classes),
        oriented=_is_oriented(manifest),
    )


def _is_oriented(manifest: Manifest) -> bool:
    return any(group.rotation == "labelled" for group in manifest.groups)


def _with_probabilities(
    manifest: Manifest, scored: ScoredCandidates, images: Sequence[LabelledImage]
) -> Manifest:
    grouped = _by_group(manifest, images)
    detections, sources = _group_detections(manifest, scored, grouped)
    outcomes = [
        match(boxes, image.truth, oriented=_is_oriented(manifest))
        for boxes, image in zip(detections, grouped, strict=True)
    ]
    outcome, kept = np.concatenate(outcomes), scored[sources]
    true_class = np.concatenate(
        [
            np.r_[image.truth.class_id, -1, -1][found]
            for image, found in zip(images, outcomes, strict=True)
        ]
    )
    before_nms, size_penalty = kept.decode(Postprocessor(manifest), images)
    counted = Detections.join(detections).confidence >= MIN_CONFIDENCE_KEPT * before_nms.confidence
    counted &= outcome != IGNORED
    from_scan = not manifest.refine_stages  # a box that refiners placed owes nothing to its view
    features = np.c_[kept.outputs[:, 0], kept.filter_score, kept.refiner_score, -size_penalty]
    groups, first_view = [], 0
    for index, group in enumerate(manifest.groups):
        rows, view_count = (kept.group == index) & counted, len(group.views) if from_scan else 1
        view_index = (kept.window["view"][rows] - first_view) % view_count
        weights, offsets = fit_probability(
            features[rows],
            view_index,
            view_count,
            outcome[rows] >= 0,
            filter_counts=manifest.filter_counts(index),
        )
        views = tuple(
            view.replace(offset=round(float(offsets[place % view_count]), 4))
            for place, view in enumerate(group.views)
        )
        group = group.replace(
            views=views, **dict(zip(WEIGHT_PRIORS, weights.round(4).tolist(), strict=True))
        )
        if len(members := manifest.members(index)) > 1:
            hits = (kept.group == index) & (outcome >= 0)
            scores, right = (
                kept.outputs[hits, SCORER_OUTPUTS:][:, : len(members)],
                np.searchsorted(members, true_class[hits]),
            )
            group = group.replace(class_slope=fit_class_slopes([scores], right)[0])
            if group.has_expert:
                group = group.replace(
                    expert_slopes=tuple(
                        fit_class_slopes([scores, kept.expert_scores[hits, : len(members)]], right)
                    )
                )
        groups.append(group)
        first_view += len(group.views)
    return manifest.replace(groups=tuple(groups))


def _with_suppression(
    manifest: Manifest, scored: ScoredCandidates, images: Sequence[LabelledImage]
) -> Manifest:
    count, grouped = len(manifest.groups), _by_group(manifest, images)

    def trial(option: Manifest) -> list[Curve]:
        return curves(
            _group_detections(option, scored, grouped)[0],
            grouped,
            count,
            oriented=_is_oriented(manifest),
        )

    objects = sum(int(image.truth.wanted.sum()) for image in images)
    significant = max(
        MIN_AP_GAIN, 3 / max(objects, 1)
    )  # more than three objects could give by chance
    for name, others in GROUP_CHOICES.items():
        choices = list(dict.fromkeys([getattr(manifest.groups[0], name), *others]))
        ap = shrunk_ap(
            [trial(manifest.with_group_fields(**{name: [value] * count})) for value in choices]
        )
        ap[0] += significant
        manifest = manifest.with_group_fields(**{name: [choices[best] for best in ap.argmax(0)]})
    for name, values in SHARED_CHOICES.items():
        options = [manifest.replace(**{name: value}) for value in values]
        if name == "cross_group_iou" and count == 1:
            continue
        scores = np.array([mean_ap(trial(option)) for option in options])
        scores[0] += significant / 2
        manifest = options[scores.argmax()]
    return manifest


def calibrate(
    manifest: Manifest, scored: ScoredCandidates, images: Sequence[LabelledImage]
) -> tuple[Manifest, list[Detections]]:
    """The manifest with every decision fitted, and what it then detects in each image.

    `scored` must come from SVMs that did not see the image that they scored.
    """
    scored = _chosen(manifest, scored)
    manifest = _with_probabilities(manifest, scored, images)
    manifest = _with_suppression(manifest, scored, images)
    manifest = _with_probabilities(manifest, scored, images)
    detections = detect(manifest, scored, images)
    by_class = curves(detections, images, len(manifest.classes), oriented=_is_oriented(manifest))
    thresholds = np.array([curve.threshold() for curve in by_class])
    objects = np.array([curve.objects.sum() for curve in by_class])
    trust = objects / (objects + OBJECTS_FOR_OWN_THRESHOLD)
    shrunk = trust * thresholds + (1 - trust) * np.average(thresholds, weights=objects + 1e-9)
    return manifest.with_class_fields(threshold=shrunk.round(3).tolist()), detections
