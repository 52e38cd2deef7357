"""ONNX graphs for the filter and the scorers, through skl2onnx with converters of ours.

They use only standard operators of opset 17, so they load in onnxruntime 1.17 and later.
"""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto
from skl2onnx import convert_sklearn, update_registered_converter
from skl2onnx.common import data_types
from sklearn.base import BaseEstimator

from chiedge_runtime.graphs import DESCRIPTORS, TILES
from chiedge_runtime.kernels.tables import BINS
from chiedge_runtime.weights import Arrays
from chiedge_training.feature_map import LARGEST_EXPONENT, Chi2Map, LinearSvm

OPSET, IR_VERSION = 17, 8
TENSOR_TYPES = {
    "int8": data_types.Int8TensorType,
    "uint8": data_types.UInt8TensorType,
    "int32": data_types.Int32TensorType,
    "float32": data_types.FloatTensorType,
}


class _Nodes:
    """`nodes("Mul", "x", array)` adds a node, and returns the name of its output."""

    def __init__(self, scope: Any, container: Any) -> None:
        self._scope, self._container = scope, container

    def constant(self, value: Any) -> str:
        array, name = np.asarray(value), self._scope.get_unique_variable_name("weights")
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        self._container.add_initializer(name, kind, None, onnx.numpy_helper.from_array(array, name))
        return str(name)

    def __call__(self, operator: str, *inputs: Any, out: str = "", **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        out = out or self._scope.get_unique_variable_name(operator.lower())
        node = self._scope.get_unique_operator_name(operator)
        self._container.add_node(operator, names, [out], name=node, op_version=OPSET, **attributes)
        return out

    def floats(self, value: Any) -> str:
        return self("Cast", value, to=TensorProto.FLOAT)

    def columns(self, value: str, start: int, end: int) -> str:
        return self("Slice", value, *np.array([[start], [end], [1]], np.int64))


def _convert_map(scope: Any, operator: Any, container: Any) -> None:
    """The steps of `Chi2Map.transform`."""
    node, fitted = _Nodes(scope, container), operator.raw_operator
    descriptors, rank = operator.inputs[0].full_name, len(fitted.landmarks_)
    # The weights go on the left: on the right, onnxruntime would pad their two columns to sixteen.
    power = values = node.floats(descriptors)
    sums = node("Gemm", fitted.polynomial_[0].T, power, fitted.constant_[:, None], transB=1)
    for coefficients in fitted.polynomial_[1:]:
        power = node("Mul", power, values)
        sums = node("Gemm", coefficients.T, power, sums, transB=1)
    sums = node("Transpose", sums)
    scale = node("Exp", node("Min", node.columns(sums, 0, 1), LARGEST_EXPONENT))

    low = node.floats(node("MatMulInteger", descriptors, fitted.projection_))
    low = node("Add", node("Mul", low, fitted.projection_step_), fitted.projection_bias_)
    landmarks = node("Mul", node.floats(fitted.landmarks_), fitted.landmark_step_)
    t = node("Min", node("MatMul", node.columns(low, 0, rank), landmarks), LARGEST_EXPONENT)
    remainders = node("Sub", node("Sub", node("Exp", t), 1.0), t)
    scaled = [node("Mul", part, scale) for part in (node.columns(sums, 1, 2), remainders)]
    shifts = node.columns(low, rank, rank + 4)
    node("Concat", scale, *scaled, shifts, axis=1, out=operator.outputs[0].full_name)


def _convert_svm(scope: Any, operator: Any, container: Any) -> None:
    node, svm, features = (
        _Nodes(scope, container),
        operator.raw_operator,
        operator.inputs[0].full_name,
    )
    count = len(svm.weights)
    scores = node("Gemm", node.columns(features, 0, count), svm.weights[:, None], [svm.bias])
    shifts = node.columns(features, count, count + 4)
    node("Concat", scores, shifts, axis=1, out=operator.outputs[0].full_name)


class FilterBank(BaseEstimator):  # type: ignore[misc]
    """A (rows, columns, 16) tile map -> each view's score map, and every array as it is."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays


def _filter_outputs(scope: Any, bank: FilterBank, inputs: Any, custom_parsers: Any = None) -> Any:
    operator = scope.declare_local_operator("FilterBank", bank)
    operator.inputs = inputs
    kinds = {name: TENSOR_TYPES[a.dtype.name](list(a.shape)) for name, a in bank.arrays.items()}
    for view in range(len(bank.arrays["filter_gain"])):
        kinds[f"scores_{view}"] = data_types.FloatTensorType([None, None])
    for name, kind in kinds.items():
        operator.outputs.append(scope.declare_local_variable(name, kind))
    return operator.outputs


def _convert_filters(scope: Any, operator: Any, container: Any) -> None:
    node, arrays = _Nodes(scope, container), operator.raw_operator.arrays
    for name, array in arrays.items():
        node("Identity", array, out=name)

    def planes(value: str) -> str:
        return node(
            "Unsqueeze", node("Transpose", node.floats(value), perm=[2, 0, 1]), np.array([0])
        )

    tiles = planes(TILES)
    for view in range(len(arrays["filter_gain"])):
        dots = node("Squeeze", node("Conv", tiles, planes(f"filter_{view}")), np.array([0, 1]))
        gain, bias = (node("Gather", f"filter_{part}", np.int64(view)) for part in ("gain", "bias"))
        node("Add", node("Mul", dots, gain), bias, out=f"scores_{view}")


def _outputs(columns: Any) -> Any:
    def set_shape(operator: Any) -> None:
        operator.outputs[0].type = data_types.FloatTensorType(
            [None, columns(operator.raw_operator)]
        )

    return set_shape


update_registered_converter(
    Chi2Map, "Chi2Map", _outputs(lambda m: len(m.weights_) + 4), _convert_map
)
update_registered_converter(LinearSvm, "LinearSvm", _outputs(lambda _: 5), _convert_svm)
update_registered_converter(
    FilterBank, "FilterBank", lambda _: None, _convert_filters, parser=_filter_outputs
)


def _graph(estimator: Any, name: str, source: str, shape: list[int | None], **options: Any) -> Any:
    inputs = [(source, data_types.UInt8TensorType(shape))]
    graph = convert_sklearn(estimator, name, inputs, target_opset=OPSET, **options)
    graph.ir_version = IR_VERSION
    del graph.opset_import[:]
    graph.opset_import.append(onnx.helper.make_opsetid("", OPSET))
    onnx.checker.check_model(graph, full_check=True)
    return graph


def filter_graph(arrays: Arrays) -> bytes:
    graph = _graph(FilterBank(arrays), "filter", TILES, [None, None, BINS])
    return bytes(graph.SerializeToString())


def scorer_graph(pipeline: Any) -> bytes:
    fitted = pipeline["map"]
    terms, length, _ = fitted.polynomial_.shape
    outputs = [("outputs", data_types.FloatTensorType([None, 5]))]
    graph = _graph(pipeline, "scorer", DESCRIPTORS, [None, length], final_types=outputs)
    # The floats that are alive together: up to three powers of the descriptor, or copies of t.
    alive = min(terms, 3) * length + 4 * len(fitted.weights_)
    onnx.helper.set_model_props(graph, {"bytes_per_box": str(4 * alive)})
    return bytes(graph.SerializeToString())
