"""Detections as PASCAL VOC files, to correct in a labelling tool and then train on."""

import filecmp
import shutil
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from chiedge_runtime.detections import Detections
from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.files import replacing
from chiedge_runtime.images import IMAGE_SUFFIXES

LABEL_SUFFIXES = (".xml", ".XML", ".txt", ".json")
"""VOC, YOLO and LabelMe all keep an image's labels under its own name."""


def save_prelabels(
    folder: Path,
    image: Path,
    shape: tuple[int, ...],
    found: Detections,
    class_names: tuple[str, ...],
) -> Path | None:
    """Write `folder/NAME.xml`, with a copy of the image beside it, so that `folder` is a data set.

    Args:
        shape: of the array that `found` came from.

    Returns:
        The new file, or None if the image already has labels there. Those are left as they are.
    """
    labels, copy = folder / f"{image.stem}.xml", folder / image.name
    namesakes = {copy, *(copy.with_suffix(suffix) for suffix in IMAGE_SUFFIXES)}
    if any(file.exists() and not filecmp.cmp(image, file, shallow=False) for file in namesakes):
        raise ChiedgeError(f"{image}: {folder} holds another image of this name; rename one")
    if any(labels.with_suffix(suffix).exists() for suffix in LABEL_SUFFIXES):
        return None
    if not copy.exists():
        with image.open("rb") as original, replacing(copy) as file:
            shutil.copyfileobj(original, file)
    with replacing(labels) as file:
        file.write(tostring(_annotation(copy, shape, found, class_names), encoding="utf-8"))
    return labels


def _annotation(
    image: Path, shape: tuple[int, ...], found: Detections, class_names: tuple[str, ...]
) -> Element:
    height, width = shape[:2]
    root = Element("annotation")
    _add(root, folder=image.resolve().parent.name, filename=image.name)
    _add(SubElement(root, "size"), width=width, height=height, depth=3)
    _add(root, segmented=0)
    boxes = np.rint(found.xyxy).clip(0, [width, height] * 2).astype(int).tolist()
    for (left, top, right, bottom), class_id in zip(boxes, found.class_id, strict=True):
        if left < right and top < bottom:
            entry = SubElement(root, "object")
            _add(entry, name=class_names[class_id], pose="Unspecified", truncated=0, difficult=0)
            # VOC counts pixels from 1, and includes the far edge.
            _add(SubElement(entry, "bndbox"), xmin=left + 1, ymin=top + 1, xmax=right, ymax=bottom)
    indent(root)
    return root


def _add(parent: Element, **children: object) -> None:
    for tag, value in children.items():
        SubElement(parent, tag).text = str(value)
