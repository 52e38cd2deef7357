"""`model.chiedge`: a zip of a manifest, the ONNX graphs and the validation summary.

docs/formats.md describes it. It holds no pickle and no machine code.
"""

import hashlib
import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.manifest import Manifest
from chiedge_runtime.model import Model

FORMAT = 1
FEATURES = 1  # rises whenever the kernels would compute other values from the same pixels
MOST_UNPACKED, MOST_JSON = 512 << 20, 16 << 20


def check_versions(header: dict[str, Any], newest: int) -> None:
    if header["format"] > newest or header["features"] > FEATURES:
        raise ChiedgeError("it was written by a newer chiedge: upgrade this one")
    if (header["format"], header["features"]) != (newest, FEATURES):
        raise ChiedgeError("no chiedge writes that version")


@contextmanager
def refusing(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a damaged file makes a library raise into one line about `path`."""
    try:
        yield
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise ChiedgeError(f"{path}: {error.strerror}") from error
    except ChiedgeError as error:
        raise ChiedgeError(f"{path}: cannot use this {kind}: {error}") from error
    except ImportError:
        raise
    except Exception as error:  # onnxruntime's errors share no narrower base
        cause = (str(error).splitlines() or [""])[0][:160]
        raise ChiedgeError(f"{path}: not a chiedge {kind}, or a damaged one ({cause})") from error


@dataclass(frozen=True, eq=False)
class ModelFile:
    """The contents of a model file, before onnxruntime sees them."""

    manifest: Manifest
    filter_graph: bytes
    scorer_graphs: tuple[bytes, ...]
    validation: dict[str, Any]

    def to_bytes(self) -> bytes:
        members = {"filter.onnx": self.filter_graph}
        members |= {f"scorer-{i}.onnx": graph for i, graph in enumerate(self.scorer_graphs)}
        members["validation.json"] = json.dumps(self.validation, indent=1).encode()
        header = {
            "format": FORMAT,
            "features": FEATURES,
            "detector": self.manifest.to_json(),
            "sha256": {name: hashlib.sha256(data).hexdigest() for name, data in members.items()},
        }
        members = {"manifest.json": json.dumps(header, indent=1).encode(), **members}
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, data in members.items():  # ZipInfo's fixed date keeps the bytes repeatable
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
        return packed.getvalue()

    @classmethod
    def read(cls, source: Path | io.BytesIO) -> Self:
        with zipfile.ZipFile(source) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED:
                raise ChiedgeError(f"it unpacks to more than {MOST_UNPACKED >> 20} MiB")

            def unpack(name: str) -> bytes:
                size = archive.getinfo(name).file_size
                if name.endswith(".json") and size > MOST_JSON:
                    raise ChiedgeError(f"its {name} is over {MOST_JSON >> 20} MiB")
                with archive.open(name) as member:
                    return member.read(size + 1)

            def checked(name: str) -> bytes:
                if hashlib.sha256(data := unpack(name)).hexdigest() != header["sha256"][name]:
                    raise ChiedgeError(f"its {name} has been altered")
                return data

            header = json.loads(unpack("manifest.json"))
            check_versions(header, FORMAT)
            manifest = Manifest.from_json(header["detector"])
            scorers = tuple(checked(f"scorer-{i}.onnx") for i in range(len(manifest.classes)))
            if len(header["sha256"]) != len(scorers) + 2:
                raise ChiedgeError("its manifest and its scorers disagree on the classes")
            validation = json.loads(checked("validation.json"))
            return cls(manifest, checked("filter.onnx"), scorers, validation)

    def load(self) -> Model:
        from chiedge_runtime.graphs import GraphScorer, read_arrays

        arrays = read_arrays(self.filter_graph, self.manifest)
        return Model(self.manifest, arrays, GraphScorer(self.scorer_graphs, self.manifest))


def read_model(path: Path) -> Model:
    with refusing(path, "model"):
        return ModelFile.read(path).load()
