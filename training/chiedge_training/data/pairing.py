"""Which image each record labels."""

from dataclasses import dataclass, field
from pathlib import Path

from chiedge_training.data.problems import Problem, excerpt
from chiedge_training.data.records import Record
from chiedge_training.data.tree import Match, Tree, path_parts


@dataclass
class Pairing:
    """The records of each image, and those that have no image, each with the reason."""

    records: dict[Path, list[Record]] = field(default_factory=dict)
    orphans: list[tuple[Record, Problem]] = field(default_factory=list)


def pair(tree: Tree, records: list[Record]) -> Pairing:
    """Where records claim the same image, a worse fit means a namesake whose image is missing."""
    matches = {record: _match(tree, record) for record in records}
    best: dict[Path, tuple[int, ...]] = {}
    for images, rank in matches.values():
        if len(images) == 1:
            best[images[0]] = max(best.get(images[0], rank), rank)
    pairing = Pairing()
    for record, (images, rank) in matches.items():
        if len(images) > 1:
            kind = "labels fit more than one image, left out"
            pairing.orphans.append((record, record.problem(kind, f"{images[0]} and {images[1]}")))
        elif images and rank == best[images[0]]:
            pairing.records.setdefault(images[0], []).append(record)
        else:
            pairing.orphans.append((record, record.problem("image not found, labels left out")))
    return pairing


def _match(tree: Tree, record: Record) -> Match:
    """A label file's own name counts first: renaming a pair leaves the name inside it stale."""
    if not record.own_file:
        return tree.find(record.image_name, record.source, record.split)
    by_file = tree.find(record.source.stem, record.source)
    base = (path_parts(record.image_name) or [""])[-1]
    if len(by_file.images) == 1 and base.rpartition(".")[0] in ("", record.source.stem):
        return Match(by_file.images, (1, *by_file.rank))
    by_name = tree.find(record.image_name, record.source)
    if not by_file.images:
        return Match(by_name.images, (0, *by_name.rank))
    both = [image for image in by_file.images if image in by_name.images]
    if by_name.images and not both:
        kind = "the filename inside is another image's, so the file's own name was used"
        record.problems.append(record.problem(kind, excerpt(record.image_name)))
    return Match(both or by_file.images, (1, *by_file.rank))
