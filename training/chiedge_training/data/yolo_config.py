"""What a YOLO set says about itself, in `data.yaml`, `classes.txt` or Darknet's `obj.names`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chiedge_training.data.documents import read_lines, read_yaml
from chiedge_training.data.names import KIND_WORDS, SPLIT_WORDS, fold, split_in, split_name
from chiedge_training.data.problems import DataError, excerpt
from chiedge_training.data.tree import Tree, path_parts, with_suffix

YAML_SUFFIXES = ".yaml", ".yml"


@dataclass(frozen=True)
class Config:
    path: Path
    names: tuple[str, ...] = ()
    split_paths: dict[str, list[Path]] = field(default_factory=dict)
    has_keypoints: bool = False


def is_names_file(file: Path) -> bool:
    name = file.name.lower()
    return name in ("classes.txt", "_classes.txt") or name.endswith((".names", "darknet.labels"))


def read_config(tree: Tree, chosen: Path | None) -> Config:
    """The chosen file, or else the set's own files, which must agree about the classes."""
    if chosen:
        config = _from_yaml(chosen, tree)
        if config is None:
            raise DataError(chosen, "'names' is missing, so this is not a YOLO configuration")
        return config
    files, folder = tree.files, tree.root.resolve()
    # The user may have named one split's folder, below the configuration.
    while not (configs := _configs(files, tree)):
        if not (split_in(folder.name) or fold(folder.name) in KIND_WORDS):
            return Config(tree.root)
        folder = folder.parent
        files = sorted(file for file in folder.glob("[!.]*") if file.is_file())
    # LabelImg appends to classes.txt, so an earlier folder may know fewer classes.
    fullest = max(configs, key=lambda config: len(config.names))
    for other in configs:
        if any(fold(a) != fold(b) for a, b in zip(fullest.names, other.names, strict=False)):
            raise DataError(
                other.path, f"its classes differ from those in {fullest.path}; remove the wrong one"
            )
    return fullest


def _configs(files: list[Path], tree: Tree) -> list[Config]:
    from_yaml = (_from_yaml(file, tree) for file in with_suffix(files, *YAML_SUFFIXES))
    return [*filter(None, from_yaml), *(_from_lines(file) for file in files if is_names_file(file))]


def _from_lines(path: Path) -> Config:
    lines = read_lines(path)
    return Config(path, tuple(name for _, name in lines))


def _from_yaml(path: Path, tree: Tree) -> Config | None:
    document = read_yaml(path)
    if not isinstance(document, dict) or "names" not in document:
        return None
    split_paths = {
        split_name(key): [_locate(entry, path, tree) for entry in _texts(value, path, key)]
        for key, value in document.items()
        if fold(key) in SPLIT_WORDS and value not in ("", "null", "~")
    }
    return Config(path, _names(document["names"], path), split_paths, "kpt_shape" in document)


def _names(names: Any, path: Path) -> tuple[str, ...]:
    if isinstance(names, dict):
        if names.keys() != {str(index) for index in range(len(names))}:
            raise DataError(path, "the keys of 'names' must count from 0, without gaps")
        names = [names[str(index)] for index in range(len(names))]
    if not isinstance(names, list):
        raise DataError(path, "'names' must be a list, or a map from numbers to names")
    return tuple(_texts(names, path, "names"))


def _texts(value: Any, path: Path, key: str) -> list[str]:
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(text, str) and text.strip() for text in values):
        raise DataError(path, f"every entry of {excerpt(key)} must be plain text, and not empty")
    return values


def _locate(entry: str, config: Path, tree: Tree) -> Path:
    """Where a path from another computer is here: its longest ending that exists."""
    parts = [part for part in path_parts(entry) if part != ".."]
    known = {
        tree.root,
        *tree.files,
        *(p for f in {f.parent for f in tree.files} for p in [f, *f.parents]),
    }
    endings = (
        base.joinpath(*parts[start:])
        for start in range(len(parts) or 1)
        for base in (config.parent, tree.root)
    )
    return next((ending for ending in endings if ending in known), config.parent / entry)
