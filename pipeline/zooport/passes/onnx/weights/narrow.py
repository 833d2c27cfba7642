"""Putting a narrow copy of each large weight behind the operator that widens it again."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.options import ModelOptions, Weights
from zooport.passes.onnx.weights import rounding
from zooport.passes.onnx.weights.selection import Weight, find_weights
from zooport.rewrite import Journal
from zooport_codecs.errors import ModelError
from zooport_codecs.formats.onnx.tensors import CODES
from zooport_codecs.graph import ArrayTensor, Net, Node, Tensor, Value, derived, dtypes
from zooport_codecs.graph.names import Namer

# Rounding to a float type costs a tenth of this at most, unless the weights are below its range.
_UNDERFLOW = 0.05
_MAX_SHARE = 0.75  # of the original bytes; scales can eat up the gain in thin weights


class Target(NamedTuple):
    dtype: str
    opset: int  # the first that can widen it


TARGETS: dict[Weights, Target] = {
    "fp16": Target("float16", 6),
    "bf16": Target("bfloat16", 13),
    "int8": Target("int8", 13),  # for a scale per channel
    "int4": Target("int4", 21),
}


class _Narrowed(NamedTuple):
    data: Tensor
    scale: Tensor | None
    attrs: dict[str, int]
    errors: dict[str, float]


def narrow(net: Net, options: ModelOptions, journal: Journal) -> int:
    if options.weights is None:
        return 0
    target, onnx = TARGETS[options.weights], OnnxDialect(net)
    weights = find_weights(onnx, options.weights_exclude)
    matched = {pattern for weight in weights for pattern in weight.excluded_by}
    journal.warnings += [
        f"weights_exclude: {pattern!r} matches no large weight or layer"
        for pattern in options.weights_exclude
        if pattern not in matched
    ]
    if onnx.opset < target.opset and any(_is_wanted(weight, target) for weight in weights):
        _raise_opset(onnx, options, target, journal)
        weights = find_weights(OnnxDialect(net), options.weights_exclude)
    tensors: dict[str, dict[str, float]] = {}
    left_alone: dict[str, str] = {}
    keys = Namer(weight.value.name for weight in weights)  # branches may use the same names
    for weight in weights:
        with np.errstate(all="ignore"):
            outcome = weight.objection or _round(weight, target)
        if isinstance(outcome, str):
            left_alone[keys.claim(weight.value.name)] = outcome
        else:
            tensors[keys.claim(weight.value.name)] = outcome.errors
            _install(weight, outcome)
    details = {"type": options.weights, "tensors": tensors, "left_alone": left_alone}
    journal.details["weights"] = details
    if not tensors:
        journal.warnings.append(f"no weight could be stored as {options.weights}")
    return len(tensors)


def _is_wanted(weight: Weight, target: Target) -> bool:
    """Whether `weight` will be narrowed. The first that is ends the search, so this is cheap."""
    with np.errstate(all="ignore"):
        return not isinstance(weight.objection or _round(weight, target), str)


def _raise_opset(
    onnx: OnnxDialect, options: ModelOptions, target: Target, journal: Journal
) -> None:
    from zooport.migrations.onnx import MIGRATOR

    need, before = f"{options.weights} weights need opset {target.opset}", onnx.opset
    try:
        MIGRATOR.migrate(onnx.net, str(target.opset), options, journal)
    except ModelError as error:
        raise ModelError(f"{need}, but {error}") from error
    journal.warnings.append(f"{need}, so the model was raised from opset {before}")


def _round(weight: Weight, target: Target) -> _Narrowed | str:
    """The narrow form of `weight`, or the reason to leave it alone."""
    shape = weight.tensor.shape
    # As a matrix whose channels are its columns if they were last, and else its rows.
    axis = int(weight.channel == len(shape) - 1)
    height = math.prod(shape[: weight.channel + 1 - axis])
    matrix = derived.reshaped(weight.tensor, (height, weight.tensor.size // height))
    attrs, stored_shape = {}, shape
    if target.dtype == "int8":
        rounded, attrs = rounding.to_int8(matrix, axis), {"axis": weight.channel}
        if not axis and weight.channel:
            attrs, stored_shape = {"axis": 0}, matrix.shape
    elif target.dtype == "int4":
        rounded, stored_shape = rounding.to_int4(matrix, 1 - axis), matrix.shape
        attrs = {"axis": 1 - axis, "block_size": rounding.BLOCK}
    else:
        rounded = rounding.to_float(matrix, target.dtype)
    size = dtypes.packed_size(target.dtype, matrix.size)
    if size + (rounded.scale.nbytes if rounded.scale else 0) > _MAX_SHARE * matrix.nbytes:
        return "it would be little or no smaller"
    errors = rounding.errors(matrix, rounded)
    if errors is None:
        finite = all(np.isfinite(slab).all() for _, slab in rounding.slabs(matrix))
        return f"it would overflow {target.dtype}" if finite else "it holds NaN or infinity"
    if rounded.scale is None and errors["relative"] > _UNDERFLOW:
        return f"it would underflow {target.dtype}"
    return _Narrowed(derived.reshaped(rounded.data, stored_shape), rounded.scale, attrs, errors)


def _install(weight: Weight, narrowed: _Narrowed) -> None:
    """Have nodes compute the weight's own value, so that its readers stay as they are."""
    value, wide, graph = weight.value, weight.tensor, weight.value.graph
    assert graph is not None

    def constant(suffix: str, tensor: Tensor) -> Value:
        return graph.declare(Value.constant(f"{value.name}_{suffix}", tensor))

    steps: list[tuple[str, list[Value], dict[str, Any]]] = []
    current = constant(narrowed.data.dtype, narrowed.data)
    if narrowed.scale is not None:
        steps.append(("DequantizeLinear", [constant("scale", narrowed.scale)], narrowed.attrs))
    if narrowed.scale is None or wide.dtype != "float32":
        steps.append(("Cast", [], {"to": CODES[wide.dtype]}))
    if narrowed.data.shape != wide.shape:
        steps.append(("Reshape", [constant("shape", ArrayTensor(np.array(wide.shape)))], {}))

    if value.producer is not None:
        graph.remove(value.producer)
    if value.is_input:  # as every weight is before IR version 4
        graph.inputs = [other for other in graph.inputs if other is not value]
    graph.undeclare(value)
    value.const, value.dtype, value.shape = None, wide.dtype, wide.shape
    value.extras.pop("unlisted", None)
    if described := value.extras.pop("initializer", None):
        current.extras["initializer"] = described
    for count, (op, operands, attrs) in enumerate(steps, start=1):
        result = value if count == len(steps) else Value(f"{value.name}_{op}")
        graph.add(Node(op, [current, *operands], [result], attrs))
        current = result
