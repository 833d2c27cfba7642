"""Merging and cancelling Transposes."""

from __future__ import annotations

from collections.abc import Sequence

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.dialects.onnx.shapes.layout import permutation
from zooport.dialects.onnx.shapes.operators import BROADCASTING, UNARY
from zooport.passes.onnx.simplify.opset_forms import freed_with, maker, read, shape_of
from zooport.rewrite import Replacement, op, rule
from zooport_codecs.graph import Node, Tensor, Value, derived

MAX_REGION = 16  # the operators that a Transpose is moved across at once
MAX_COPIED_BYTES = 1 << 20  # the largest shared constant that is kept a second time, transposed

_POINTWISE = frozenset([*UNARY.split(), *BROADCASTING.split(), "PRelu"])
_ALONG_AXIS = frozenset({"Concat", "LogSoftmax", "Softmax"})


def _perm(m: OnnxMatch, value: Value) -> list[int] | None:
    """Return the permutation of the Transpose that produces `value`, or None if none does."""
    node = maker(m, value, "Transpose")
    return read(m, node, permutation) if node else None


def _transposed(m: OnnxMatch, x: Value, perm: Sequence[int]) -> Value:
    """Return `x` transposed by `perm`, merged with any Transpose that produces `x`."""
    if x.producer and (inner := _perm(m, x)) is not None:
        m.require(len(inner) == len(perm), "the ranks differ")
        x, perm = m.known(x.producer.input(0), "no input"), [inner[axis] for axis in perm]
    return x if list(perm) == sorted(perm) else m.node("Transpose", x, attrs={"perm": list(perm)})


@rule(op("Transpose", "x"))
def merge_transposes(m: OnnxMatch, x: Value) -> Replacement:
    """Make one Transpose, or none, of two."""
    perm, inner = read(m, m.root, permutation), _perm(m, x)
    if inner is None:
        return x if perm == sorted(perm) else None
    return _transposed(m, x, perm)


def _commutes(m: OnnxMatch, node: Node) -> bool:
    is_movable = node.op in _POINTWISE or node.op in _ALONG_AXIS
    if not is_movable or m.dialect.domain(node) or len(node.outputs) != 1:
        return False
    return not node.op.endswith("Softmax") or m.dialect.opset >= 13  # older ones flatten


def _moved(m: OnnxMatch, node: Node, inputs: Sequence[Value | None], perm: list[int]) -> Value:
    """Build a copy of `node` for `inputs` that are transposed by `perm`."""
    attrs = dict(node.attrs)
    if node.op in _ALONG_AXIS:
        attrs["axis"] = perm.index(attrs.get("axis", -1) % len(perm))
    return m.node(node.op, *inputs, attrs=attrs, like=node)


def _operand(m: OnnxMatch, x: Value, perm: list[int]) -> Value:
    """Return the operand `x` of a broadcasting operator, transposed by `perm`."""
    shape = shape_of(m, x)
    m.require(len(shape) <= len(perm), "an operand has more axes")
    if all(size == 1 for size in shape):
        return x
    tensor: Tensor | None = m.dialect.constant(x)
    if tensor is None:
        m.require(len(shape) == len(perm), "an operand has fewer axes")
        return _transposed(m, x, perm)
    m.require(len(x.uses) == 1 or tensor.nbytes <= MAX_COPIED_BYTES, "a large constant is shared")
    full = derived.reshaped(tensor, (1,) * (len(perm) - len(shape)) + tensor.shape)
    return m.const(derived.transposed(full, perm))


def _new_transposes(m: OnnxMatch) -> int:
    return sum(node.op == "Transpose" for node in m.new_nodes)


@rule(op("Transpose", "x"))
def cancel_transposes(m: OnnxMatch, x: Value) -> Replacement:
    """Move a Transpose up through elementwise operators, to where others cancel it."""
    if x.producer is None or not _commutes(m, x.producer):
        return None
    perm = read(m, m.root, permutation)
    freed = freed_with(
        m.root, MAX_REGION, lambda node: node.op == "Transpose" or _commutes(m, node)
    )
    # The region is what lies between the root and the nearest Transposes.
    region, wanted = [], {x}
    for node in freed[1:]:
        if node.op != "Transpose" and node.output in wanted:
            region.append(node)
            wanted.update(filter(None, node.inputs))
    twins: dict[Value, Value] = {}
    for node in reversed(region):
        inputs = [value for value in node.inputs if value]
        if any(value in twins or _perm(m, value) for value in inputs):
            for value in inputs:
                twins[value] = twins.get(value) or _operand(m, value, perm)
            twins[node.output] = _moved(m, node, [v and twins[v] for v in node.inputs], perm)
    gone = [node for node in freed if node.op == "Transpose" and _serves(node, twins)]
    m.require(x in twins and _new_transposes(m) < 1 + len(gone), "nothing would be saved")
    return twins[x]


def _serves(node: Node, twins: dict[Value, Value]) -> bool:
    """Return whether only nodes that have been moved read the result of `node`."""
    readers = node.output.consumers
    return all(reader.op != "Transpose" and reader.output in twins for reader in readers)


@rule(
    op(
        "|".join([*BROADCASTING.split(), "Concat"]),
        op("Transpose", "_", name="first"),
        op("Transpose", "__"),
        ...,
    )
)
def transpose_once(m: OnnxMatch, first: Node) -> Replacement:
    """Transpose the result of an operator instead of each of its operands."""
    perm = read(m, first, permutation)
    back = [perm.index(axis) for axis in range(len(perm))]
    m.require(m.root.inputs[0] is not m.root.inputs[1], "there is only one")
    result = _moved(m, m.root, [x and _operand(m, x, back) for x in m.root.inputs], back)
    m.require(not _new_transposes(m), "the operands are not transposed alike")
    return m.node("Transpose", result, attrs={"perm": perm})


RULES = [merge_transposes, cancel_transposes, transpose_once]
