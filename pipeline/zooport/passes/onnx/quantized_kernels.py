"""Grouping the graphs that `--quantize` writes for products, tables and narrow weights.

Layers with fixed scales are plain QDQ, and `quantized_operator` in `kernels.py` groups those.
"""

from __future__ import annotations

from collections.abc import Iterator

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.passes.onnx.simplify.opset_forms import freed_with, maker, only_reader
from zooport.rewrite import Replacement, const, op, rule
from zooport_codecs.graph import Node, Value

_MAX_NODES = 32  # of one group
_WIDENING = frozenset(
    {"DequantizeLinear", "Cast", "Mul", "Sub", "BitwiseAnd", "Concat", "Reshape", "Slice"}
)
_WEIGHT_TYPES = {"int8": "int8", "int4": "int4", "uint8": "int4"}  # the last holds nibbles
_ROW_ROUNDING = ["DequantizeLinear", "QuantizeLinear", "Div", "Mul"]


def _first_inputs(m: OnnxMatch, value: Value | None, *ops: str) -> Iterator[Node]:
    """Yield the producers upstream of `value` along first inputs, while they are among `ops`."""
    for _ in range(_MAX_NODES):
        node = maker(m, value, *ops)
        if node is None:
            return
        yield node
        value = node.input(0)


def _stored_type(m: OnnxMatch, value: Value | None) -> str | None:
    tensor = m.dialect.constant(value) if value else None
    return _WEIGHT_TYPES.get(tensor.dtype) if tensor else None


def _widened_type(m: OnnxMatch, value: Value | None) -> str | None:
    """Return the integer type of the constant that `value` is widened from, if there is one."""
    steps = list(_first_inputs(m, value, *_WIDENING))
    return _stored_type(m, steps[-1].input(0)) if steps else None


def _group(last: Node, source: Value | None) -> list[Node]:
    """Return `last` and the nodes that nothing else depends on, as far back as `source`."""
    return freed_with(last, _MAX_NODES, lambda node: source not in node.outputs)


def _with_bias(m: OnnxMatch, last: Node) -> Node:
    add = only_reader(m, last.output, "Add")
    is_bias = add and add.inputs[1] and m.dialect.constant(add.inputs[1]) is not None
    return add if add and is_bias else last


@rule(op("MatMul", "rows", "columns"))
def quantized_rows(m: OnnxMatch, rows: Value, columns: Value) -> Replacement:
    """Group an int8 MatMul with the nodes that round each row of its input, and scale it back."""
    rounding = list(_first_inputs(m, rows, *_ROW_ROUNDING))[: len(_ROW_ROUNDING)]
    last = only_reader(m, m.root.output, "Mul")
    if [node.op for node in rounding] != _ROW_ROUNDING or _widened_type(m, columns) != "int8":
        return None
    if last is None or last.inputs[1] is not rounding[2].inputs[1]:
        return None
    source = rounding[-1].inputs[0]
    attrs: dict[str, object] = {"weights": "int8", "activations": "int8, with a scale for each row"}
    if add := only_reader(m, last.output, "Add"):
        outliers = list(_first_inputs(m, add.inputs[1], "MatMul", "Gather"))[:2]
        if len(outliers) == 2 and outliers[1].inputs[0] is source:
            last, attrs["outliers"] = add, "float"
    return m.fuse("quantized_matmul", attrs, _group(_with_bias(m, last), source))


@rule(op("MatMul|Conv|ConvTranspose", ...))
def quantized_weights(m: OnnxMatch) -> Replacement:
    """Group a layer from `--quantize` that computes in floats with what widens its weights."""
    stored = _widened_type(m, m.root.input(1))
    if stored is None:
        return None
    last = _with_bias(m, m.root) if m.root.op == "MatMul" else m.root
    attrs = {**m.root.attrs, "weights": stored, "activations": "float"}
    return m.fuse(f"quantized_{m.root.op.lower()}", attrs, _group(last, m.root.inputs[0]))


@rule(op("Add", op("Mul", "rows", const("spread")), const("mean")))
def quantized_table(m: OnnxMatch, rows: Value) -> Replacement:
    """Group a Gather of integers with the nodes that widen the rows that it picks."""
    steps = list(_first_inputs(m, rows, *_WIDENING))
    gather = maker(m, steps[-1].input(0), "Gather") if steps else None
    if gather is None or (stored := _stored_type(m, gather.inputs[0])) is None:
        return None
    return m.fuse("quantized_gather", {"weights": stored}, _group(m.root, gather.inputs[1]))


RULES = [quantized_rows, quantized_weights, quantized_table]
