"""Deciding whether a training may build on the last one in its run folder."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from chiedge_calibration.matching import MATCH_IOU
from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.model.manifest import Manifest
from chiedge_training.data import Sample
from chiedge_training.folds import FIRST_TRIAL_FOLD, assign_folds
from chiedge_training.layout import Layout
from chiedge_training.run.cache import FILE, Cache, content_key, image_keys
from chiedge_training.run.stages import fingerprint
from chiedge_training.settings import Settings
from chiedge_training.targets import wanted_boxes
from chiedge_training.views import shape_iou, view_aspects

# Images added, relabelled or deleted since the last full training, as a share of that one's.
MAX_CHANGED_SHARE = 0.5
# Of a class's boxes, beyond those that a new layout would not fit either.
MAX_UNFIT_SHARE = 0.08


class Retraining:
    """`samples` are the layout's, and then the empty scenes. `groups` are their near copies.

    Attributes:
        manifest: the last training's layout, at the photos' own size. None for a full training.
        varied: whether the set is a varied one. A full training sets it.
        folds: each image's fold.
    """

    def __init__(
        self,
        layout: Layout,
        samples: Sequence[Sample],
        groups: Sequence[int],
        settings: Settings,
        assignments: Sequence[str] = (),
    ) -> None:
        self._layout, self._samples, self._groups = layout, samples, groups
        self._settings, self._assignments = settings, sorted(assignments)
        self._contents = [content_key(sample) for sample in samples]
        self.cache = Cache(image_keys(samples, self._contents))
        self.manifest: Manifest | None = None
        self.varied = False
        self.folds = assign_folds(samples, len(layout.class_names), settings.seed, groups)
        self._header: dict[str, Any] = {"folds": {}, "changed": 0, "full": len(samples)}

    def reuse(self, folder: Path, reduction: int) -> None:
        """Take up the folder's cache if that does no harm, and say which it is."""
        manifest = self._layout.manifest
        if manifest is None:
            return
        rotations = [manifest.groups[entry.group].rotation for entry in manifest.classes]
        self._header["recipe"] = fingerprint(
            (), self._layout.class_names, self._settings, self._assignments, rotations, reduction
        )
        if not (folder / FILE).exists():
            return
        if obstacle := self._take_up(folder, manifest):
            print(f"training afresh: {obstacle}", file=sys.stderr)
        else:
            counts = f"{len(self.cache.known)} of {len(self._samples)}"
            print(f"reusing the last solution and the examples of {counts} images", file=sys.stderr)

    def _take_up(self, folder: Path, new_layout: Manifest) -> str | None:
        """Returns what stands in the way, if anything does."""
        cache = Cache(self.cache.keys)
        try:
            header = cache.read(folder)
        except ChiedgeError:
            return f"{FILE} is damaged"
        if header["recipe"] != self._header["recipe"]:
            return "the classes, the settings or chiedge itself changed"
        header["changed"] += max(len(cache.keys), len(header["keys"])) - len(cache.known)
        if header["changed"] > MAX_CHANGED_SHARE * header["full"]:
            return "the set has changed by more than half since the last full training"
        manifest = Manifest.from_json(header["layout"])
        unfit = _unfit_shares(manifest, self._layout) - _unfit_shares(new_layout, self._layout)
        if not cache.unchanged and np.any(unfit > header["unfit"] + np.array(MAX_UNFIT_SHARE)):
            return "new boxes have sizes or shapes that the last windows do not fit"

        # A fold goes by content alone, so that a relabelled image keeps it. Images that turn out
        # to be near copies all take the highest of their folds: none that was learnt is held back.
        stored = [header["folds"].get(content, -1) for content in self._contents]
        highest = np.full(max(self._groups) + 1, -1)
        np.maximum.at(highest, list(self._groups), stored)
        earlier = [int(fold) if fold >= 0 else None for fold in highest[list(self._groups)]]
        cache.forget({image for image, fold in enumerate(stored) if fold != earlier[image]})
        classes, seed = len(self._layout.class_names), self._settings.seed
        folds = assign_folds(self._samples, classes, seed, self._groups, earlier)
        if not cache.unchanged and (0 not in folds or max(folds) < FIRST_TRIAL_FOLD):
            return "too few of the last images are left"
        self.cache, self.manifest, self.folds, self._header = cache, manifest, folds, header
        self.varied = header["varied"]
        return None

    def save(self, folder: Path, manifest: Manifest) -> None:
        """`manifest` is the layout that was trained, at the photos' own size."""
        if not {"trial", "calibrated"} <= self.cache.current.keys():  # resumed past those stages
            (folder / FILE).unlink(missing_ok=True)
            return
        header: dict[str, Any] = self._header | {
            "layout": manifest.to_json(),
            "varied": self.varied,
        }
        header["folds"] |= dict(zip(self._contents, self.folds, strict=True))
        if self.manifest is None and self._layout.manifest:
            unfit = _unfit_shares(manifest, self._layout)
            unfit -= _unfit_shares(self._layout.manifest, self._layout)
            header["unfit"] = unfit.clip(0).tolist()
        self.cache.write(folder, header)


def _unfit_shares(manifest: Manifest, layout: Layout) -> Any:
    """For each class, the share of its boxes with a size or shape that no window has."""
    shares = []
    for class_id, entry in enumerate(manifest.classes):
        group = manifest.groups[entry.group]
        sides = np.concatenate(
            [sample.truth.sides[wanted_boxes(sample.truth, class_id)] for sample in layout.samples]
        )
        sizes = sides.max(1)
        fits = shape_iou(np.log(sides[:, 0] / sides[:, 1]), view_aspects(group)).max(1) >= MATCH_IOU
        shares.append(1 - np.mean(fits & (sizes >= group.min_size) & (sizes <= group.max_size)))
    return np.array(shares)
