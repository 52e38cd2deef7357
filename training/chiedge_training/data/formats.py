"""Recognising a set's format, and reading all of its labels."""

import os
from collections.abc import Iterator
from pathlib import Path

from chiedge_training.data.coco import is_coco, read_coco
from chiedge_training.data.documents import read_json, read_xml
from chiedge_training.data.imglab import read_imglab
from chiedge_training.data.names import fold, split_in, split_name
from chiedge_training.data.problems import DataError, Problem, UnreadableFile
from chiedge_training.data.records import Annotations, Record, Units
from chiedge_training.data.tree import Tree, with_suffix
from chiedge_training.data.voc import read_voc
from chiedge_training.data.yolo import read_yolo
from chiedge_training.data.yolo_config import YAML_SUFFIXES

LABEL_FOLDERS = {"annotation", "annotations", "label", "labels", "xml", "xmls"}


def read_annotations(path: Path) -> tuple[Tree, Annotations]:
    """The files and labels of the set at `path`: a folder, or one annotation file."""
    if not path.exists():
        raise DataError(path, "no such file or folder")
    tree = _tree_around(path if path.is_dir() else path.parent)
    config = path if with_suffix([path], *YAML_SUFFIXES) and path.is_file() else None
    if config:
        found = [read_yolo(tree, tree.files, config)]
    else:
        files = [path] if path.is_file() else tree.files
        if path.is_dir() and path != tree.root:
            files = [file for file in files if tree.folders(file)[:1] == (path.resolve().name,)]
        found = [_read_json(files, tree), *_read_xml(files, tree), read_yolo(tree, files, None)]
    formats = [annotations for annotations in found if annotations and annotations.records]
    if not formats:
        why = "" if tree.images else ", and no images"
        raise DataError(path, f"found no labels in VOC, COCO, YOLO or imglab form{why}")
    chosen = max(formats, key=lambda annotations: len(annotations.records))
    chosen.one_file = path.is_file() and not config
    for other in formats:
        if other is not chosen:
            kind = f"{other.format} labels ignored in favour of the {chosen.format} ones"
            chosen.problems.append(Problem(other.records[0].source, kind))
    return tree, chosen


def _tree_around(folder: Path) -> Tree:
    """A folder such as `annotations` that holds no images has them beside it."""
    tree = Tree(folder)
    if tree.images or fold(folder.resolve().name) not in LABEL_FOLDERS:
        return tree
    return Tree(Path(os.path.normpath(folder / "..")))


def _read_json(files: list[Path], tree: Tree) -> Annotations:
    files = with_suffix(files, ".json")
    merged = Annotations("COCO", Units.PIXELS, [])
    # COCO itself and CVAT keep keypoints and panoptic labels of the same images beside these.
    instances = [file for file in files if file.name.startswith("instances_")]
    for file in instances or files:
        if is_coco(document := read_json(file)):
            part = read_coco(file, document)
            merged.records += _in_split_of(file, part.records, tree)
            merged.class_names = [*merged.class_names, *part.class_names]
            merged.problems += part.problems
    return merged


def _read_xml(files: list[Path], tree: Tree) -> Iterator[Annotations]:
    voc, imglab = [], []
    for file in with_suffix(files, ".xml"):
        try:
            root = read_xml(file)
        except UnreadableFile as error:
            if not tree.has_image(file):
                raise  # it may hold a whole split
            voc.append(Record(file, own_file=True, fault=error.cause))
            continue
        if root.tag == "annotation":
            voc.append(read_voc(file, root))
        elif root.tag == "dataset":
            imglab += _in_split_of(file, read_imglab(file, root), tree)
    yield Annotations("PASCAL VOC", Units.VOC_PIXELS, voc)
    yield Annotations("dlib imglab", Units.PIXELS, imglab, shows_exif=False)


def _in_split_of(file: Path, records: list[Record], tree: Tree) -> list[Record]:
    """Give the records the split that their file, or its folder, is named after."""
    subset = file.stem.partition("instances_")[2]
    split = tree.split_of(file) or split_in(file.stem, alone=False) or split_name(subset) or None
    for record in records:
        record.split = split
    return records
