"""Loading some splits of a labelled set."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from chiedge_training.data.dataset import Dataset, Sample
from chiedge_training.data.formats import read_annotations
from chiedge_training.data.headers import Header, read_header
from chiedge_training.data.names import distinct, fold
from chiedge_training.data.orientation import drawn_upright
from chiedge_training.data.pairing import pair
from chiedge_training.data.problems import (
    DataError,
    Problem,
    UnreadableFile,
    excerpt,
    summarise_problems,
)
from chiedge_training.data.records import Annotations, Record
from chiedge_training.data.repair import make_sample
from chiedge_training.data.splits import ALL, Split, Splits


def load_dataset(path: Path, split: Sequence[str] | None = None) -> Dataset:
    """Read the labels and image headers of a set in VOC, COCO, YOLO or imglab form.

    Args:
        path: a folder or an annotation file.
        split: names of splits, or files that list images. By default the training split, or the
            whole set where it has none.

    Raises:
        ChiedgeError: the set is unreadable, ambiguous or past a limit, or has no usable box.
    """
    dataset = LabelledSet(Path(path)).load([split] if isinstance(split, str) else split)
    require_positives(dataset, path)
    return dataset


def require_positives(dataset: Dataset, path: Path) -> None:
    """Refuse a set that has nothing to learn or to find, and say why."""
    if any(not sample.ignore.all() for sample in dataset.samples):
        return
    if any(len(sample.boxes) for sample in dataset.samples):
        causes = ["every box is marked difficult, ignore or crowd"]
    elif dataset.samples:
        causes = [f"the labels of all {len(dataset.samples):,} usable images are empty"]
    else:
        causes = [] if dataset.problems else ["it has no images"]
    causes += summarise_problems(dataset.problems)[:2]
    where = "" if dataset.splits == (ALL,) else f" in {', '.join(dataset.splits)}"
    raise DataError(path, f"no usable boxes{where}: {'; '.join(causes)}")


class LabelledSet:
    """A set whose labels have all been read, so that its classes are the same for every split."""

    def __init__(self, path: Path) -> None:
        try:
            self._tree, self._annotations = read_annotations(path)
        except OSError as error:
            raise DataError(error.filename or path, str(error.strerror)) from error
        self._pairing = pair(self._tree, self._annotations.records)
        self.splits = Splits(self._tree, self._annotations, self._pairing)
        self.class_names = _class_names(self._annotations)

    def load(self, split: Sequence[str] | None = None) -> Dataset:
        chosen = self.splits.choose(split or [self.splits.default()])
        problems = [*self._annotations.problems, *self._split_problems(chosen)]
        wanted = set[Path]().union(*(split.images for split in chosen.values()))
        labelled = []
        for image in filter(wanted.__contains__, self._tree.images):
            record = self._record_of(image, chosen)
            if isinstance(record, Problem):
                problems.append(record)
                continue
            try:
                labelled.append((image, read_header(image), record))
            except UnreadableFile as error:
                problems.append(Problem(image, "unreadable image, left out", error.cause))
        samples = tuple(self._samples(labelled, problems))
        problems += self._respellings([record for _, _, record in labelled])
        found = tuple(dict.fromkeys(problems))
        return Dataset(self.class_names, samples, self._annotations.format, tuple(chosen), found)

    def _record_of(self, image: Path, chosen: dict[str, Split]) -> Record | Problem:
        """The image's labels, or why it has none that can be used."""
        records = self._pairing.records.get(image)
        if not records:
            return Problem(image, "image has no labels, left out")
        record, *others = [record for record in records if record.split in chosen] or records
        if record.fault:
            return record.problem("unreadable labels, image left out", record.fault)
        for other in others:
            if other.fault or set(other.boxes) != set(record.boxes):
                sources = f"{record.source} and {other.source}"
                return Problem(image, "image is labelled twice, differently, left out", sources)
        return record

    def _samples(
        self, labelled: list[tuple[Path, Header, Record]], problems: list[Problem]
    ) -> Iterator[Sample]:
        units = self._annotations.units
        class_ids = {fold(name): index for index, name in enumerate(self.class_names)}
        evidence = [drawn_upright(record, header, units) for _, header, record in labelled]
        # One tool labelled the set, so the photos that show its habit speak for those that cannot.
        habits = set(evidence) - {None}
        usual = bool(*habits) if len(habits) == 1 else self._annotations.shows_exif
        for (image, header, record), upright in zip(labelled, evidence, strict=True):
            if upright is None and header.orientation != 1 and record.boxes and len(habits) != 1:
                side = "after" if usual else "before"
                kind = f"photo has an EXIF rotation, assumed to be labelled {side} rotating"
                problems.append(Problem(image, kind))
            if not record.boxes and not record.own_file:
                problems.append(record.problem("listed with no boxes, used as background"))
            upright = usual if upright is None else upright
            sample, repairs = make_sample(image, header, record, units, upright, class_ids)
            problems += record.problems + repairs
            if sample:
                yield sample

    def _split_problems(self, chosen: dict[str, Split]) -> Iterator[Problem]:
        """What concerns these splits, leaving out what is known to belong to others."""
        named = self.splits.named
        for split in chosen.values():
            yield from split.problems
        for record, problem in self._pairing.orphans:
            name = record.split or self._tree.split_of(record.source)
            if ALL in chosen or name in chosen or name not in named:
                yield problem
        if named and (ALL in chosen or self.splits.default() in chosen):
            placed = set[Path]().union(*(split.images for split in named.values()))
            for image in self._pairing.records:
                if image not in placed and self.splits.default() != ALL:
                    yield Problem(image, "labelled image is in no split, so not trained on")
        if "train" in named:
            for name in ("val", "test"):
                if name in named and chosen.keys() & {ALL, "train", name}:
                    for image in sorted(named["train"].images & named[name].images):
                        yield Problem(image, f"image is in both train and {name}")

    def _respellings(self, records: list[Record]) -> Iterator[Problem]:
        spelling = {fold(name): name for name in self.class_names}
        for record in records:
            for name in dict.fromkeys(box.name.strip() for box in record.boxes if box.name):
                if name != spelling[fold(name)]:
                    detail = f"{excerpt(name)} is {excerpt(spelling[fold(name)])}"
                    yield Problem(record.source, "class name differs only in case, merged", detail)


def _class_names(annotations: Annotations) -> tuple[str, ...]:
    """The declared classes in their order, or else the used ones in the alphabet's."""
    uses = Counter(box.name.strip() for r in annotations.records for box in r.boxes if box.name)
    commonest_first = sorted(uses, key=lambda name: (fold(name), -uses[name], name.swapcase()))
    return distinct([*annotations.class_names, *commonest_first])
