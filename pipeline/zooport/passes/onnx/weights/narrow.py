"""Replacing each large weight by a narrow copy and the operators that widen it again."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.options import ModelOptions, Weights
from zooport.passes.onnx.weights import rounding
from zooport.passes.onnx.weights.selection import Weight, find_weights, warn_of_unmatched_globs
from zooport.passes.onnx.weights.widening import NarrowWeight, WeightEditor, redefine
from zooport.rewrite import Journal
from zooport.rewrite.editor import Declined, undeclare_unused
from zooport.rewrite.rule import sweep_with_context
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.onnx.opsets import opset
from zooport_codecs.graph import Net, Value, derived, dtypes
from zooport_codecs.graph.names import Namer

_MAX_SHARE = 0.75  # of the original bytes; scales can eat up the gain in thin weights


class StorageType(NamedTuple):
    """The type in which a value of `--weights` stores them."""

    dtype: str
    opset: int  # the first that can widen it


STORAGE_TYPES: dict[Weights, StorageType] = {
    "fp16": StorageType("float16", 6),
    "bf16": StorageType("bfloat16", 13),
    "int8": StorageType("int8", 13),  # for a scale per channel
    "int4": StorageType("int4", 21),
}


@sweep_with_context
def narrow_weights(onnx: OnnxDialect, options: ModelOptions, journal: Journal) -> int:
    """Store the large weights of Conv, Gemm, MatMul and Gather in the type of `--weights`."""
    if options.weights is None:
        return 0
    target = STORAGE_TYPES[options.weights]
    weights = find_weights(onnx, options.weights_exclude)
    matched = {pattern for weight in weights for pattern in weight.excluded_by}
    warn_of_unmatched_globs(options.weights_exclude, matched, journal)
    if onnx.opset < target.opset and any(_can_narrow(weight, target) for weight in weights):
        raise_opset(onnx.net, target.opset, f"{options.weights} weights", options, journal)
        weights = find_weights(OnnxDialect(onnx.net), options.weights_exclude)

    tensors: dict[str, dict[str, float]] = {}
    left_alone: dict[str, str] = {}
    keys = Namer(weight.value.name for weight in weights)  # branches may use the same names
    for weight in weights:
        key = keys.claim(weight.value.name)
        try:
            rounded, tensors[key] = _round(weight, target)
        except Declined as reason:
            left_alone[key] = str(reason)
            continue
        if weight.is_table:
            _widen_after_gathers(weight, rounded)
        else:
            _widen_whole(weight, rounded)
    details = {"type": options.weights, "tensors": tensors, "left_alone": left_alone}
    journal.details["weights"] = details
    if not tensors:
        journal.warnings.append(f"no weight could be stored as {options.weights}")
    return len(tensors)


def raise_opset(net: Net, needed: int, what: str, options: ModelOptions, journal: Journal) -> None:
    """Migrate `net` to the opset `needed`, and warn that `what`, a plural noun, need it."""
    from zooport.migrations.onnx import MIGRATOR

    need, before = f"{what} need opset {needed}", opset(net.extras)
    try:
        MIGRATOR.migrate(net, str(needed), options, journal)
    except ModelError as error:
        raise ModelError(f"{need}, but {error}", kind=ErrorKind.MIGRATION) from error
    journal.warnings.append(f"{need}, so the model was raised from opset {before}")


def _can_narrow(weight: Weight, target: StorageType) -> bool:
    try:
        _round(weight, target)
    except Declined:
        return False
    return True


def _round(weight: Weight, target: StorageType) -> tuple[rounding.Rounded, dict[str, float]]:
    """Return the rounded matrix of `weight` and its errors, or decline."""
    if weight.objection:
        raise Declined(weight.objection)
    matrix, channel_axis = rounding.as_matrix(weight.tensor, weight.channel)
    with np.errstate(all="ignore"):
        if target.dtype == "int8":
            rounded = rounding.to_int8(matrix, channel_axis)
        elif target.dtype == "int4":
            rounded = rounding.to_int4(matrix, 1 - channel_axis)
        else:
            rounded = rounding.to_float(matrix, target.dtype)
    size = dtypes.packed_size(target.dtype, matrix.size)
    if size + (rounded.scale.nbytes if rounded.scale else 0) > _MAX_SHARE * matrix.nbytes:
        raise Declined("it would be little or no smaller")
    return rounded, rounding.checked_errors(matrix, rounded)


def _widen_after_gathers(weight: Weight, rounded: rounding.Rounded) -> None:
    """Have each Gather pick narrow rows, so that a call does not widen the whole table."""
    table = weight.value
    assert table.graph is not None
    narrow = NarrowWeight.of(rounded, weight.tensor.shape)
    editor = WeightEditor(table.graph, table.name)
    # The constants belong to the table's graph, since the Gathers may be in different branches.
    data = editor.const(narrow.data)
    _keep_description(table, data)
    if narrow.scale is not None:
        editor.const(narrow.scale, role="scale")
    for gather in table.consumers:
        assert gather.graph is not None
        editor.graph, editor.at = gather.graph, gather
        redefine(gather.output, editor.widen(narrow, weight.tensor.dtype, gather.inputs[1]))
    if table.producer is not None:
        table.graph.remove(table.producer)
    table.graph.inputs = [value for value in table.graph.inputs if value is not table]
    undeclare_unused([table])


def _widen_whole(weight: Weight, rounded: rounding.Rounded) -> None:
    """Make new nodes produce the weight's value, so that its readers need no change."""
    value, wide = weight.value, weight.tensor
    assert value.graph is not None
    editor = WeightEditor(value.graph, value.name)
    matrix, channel_axis = rounding.as_matrix(wide, weight.channel)
    shape, attrs = wide.shape, {"axis": weight.channel}
    if rounded.data.dtype == "int4":
        shape, attrs = matrix.shape, {"axis": 1 - channel_axis, "block_size": rounding.BLOCK}
    elif rounded.scale is not None and channel_axis == 0 and weight.channel:
        shape, attrs = matrix.shape, {"axis": 0}  # a batch of matrices has a scale for every row

    result = editor.const(derived.reshaped(rounded.data, shape))
    _keep_description(value, result)
    if rounded.scale is None:
        result = editor.cast(result, rounded.data.dtype, wide.dtype)
    else:
        scale = editor.const(rounded.scale, role="scale")
        result = editor.node("DequantizeLinear", result, scale, attrs=attrs)
        result = editor.cast(result, "float32", wide.dtype)
    if shape != wide.shape:
        result = editor.node("Reshape", result, np.array(wide.shape, np.int64))
    redefine(value, result)
    value.dtype, value.shape = wide.dtype, wide.shape


def _keep_description(weight: Value, narrow: Value) -> None:
    if description := weight.extras.get("initializer"):
        narrow.extras["initializer"] = description
