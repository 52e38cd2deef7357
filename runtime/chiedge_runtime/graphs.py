"""The model's ONNX graphs, in onnxruntime."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.kernels import tables
from chiedge_runtime.manifest import Manifest
from chiedge_runtime.plan import Footprint
from chiedge_runtime.weights import Arrays, check_arrays, expected_arrays

TILES, DESCRIPTORS = "tiles", "descriptors"  # the inputs of the filter and of a scorer
SESSION_BYTES = 300_000  # what onnxruntime keeps for a scorer apart from its weights


def open_graph(graph: bytes) -> Any:
    """A session that runs on the caller's thread and keeps no buffers between runs."""
    # A tensor that is kept in another file has this key, and chiedge's graphs never do.
    if b"location" in graph:
        raise ChiedgeError("a graph points at data outside the file")
    import onnxruntime  # here, so that `chiedge doctor` still starts where this import crashes

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def read_arrays(graph: bytes, manifest: Manifest) -> Arrays:
    """The filters, vocabulary and palette, which the filter graph has among its outputs."""
    rows = max(view.rows for _, view in manifest.views)
    columns = max(view.columns for _, view in manifest.views)
    names, tiles = list(expected_arrays(manifest)), np.zeros((rows, columns, tables.BINS), np.uint8)
    outputs = open_graph(graph).run(names, {TILES: tiles})
    arrays = {name: np.array(output) for name, output in zip(names, outputs, strict=True)}
    check_arrays(manifest, arrays)
    return arrays


class GraphScorer:
    """Each class's feature map and linear SVM."""

    def __init__(self, graphs: Sequence[bytes], manifest: Manifest) -> None:
        self._sessions = [open_graph(graph) for graph in graphs]
        per_box = 0
        for label, session in enumerate(self._sessions):
            blank = np.zeros((2, manifest.descriptor_length(label)), np.uint8)
            [output] = session.run(None, {DESCRIPTORS: blank})
            if output.shape != (2, 5) or not np.isfinite(output).all():
                raise ChiedgeError(f"the scorer of {manifest.class_names[label]!r} gives no scores")
            recorded = session.get_modelmeta().custom_metadata_map["bytes_per_box"]
            per_box = max(per_box, int(recorded))
        # onnxruntime keeps the graph's bytes, its weights, and the weights packed for its kernels.
        weights = sum(3 * len(graph) + SESSION_BYTES for graph in graphs)
        self.footprint = Footprint({"scorer weights": weights}, per_box)

    def score(self, label: int, descriptors: tables.U8, out: tables.F32) -> None:
        out[:] = self._sessions[label].run(None, {DESCRIPTORS: descriptors})[0]
