"""RotaryEmbedding."""

from __future__ import annotations

import numpy as np

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.passes.onnx.fusions.patterns import (
    add,
    fits_into,
    from_opset,
    mul,
    scalar_of,
    setting,
    size_of,
)
from zooport.passes.onnx.simplify.opset_forms import int64, maker, shape_of
from zooport.passes.scaling import row_blocks
from zooport.rewrite import Pattern, Replacement, either, op, rule
from zooport_codecs.graph import Node, Tensor, Value, derived

_MAX_STEPS = 12  # how far upstream to search for proof that a table's halves are equal


def _half(name: str, index: int) -> Pattern:
    return either(op("Slice", "x", ...), op("Split", "x", ..., output=index), name=name)


_LOW, _HIGH = _half("low", 0), _half("high", 1)
_TURNED = op("Concat", op("Neg", _HIGH), _LOW, name="join")


@rule(from_opset(23, add(mul(_TURNED, "sin"), mul("x", "cos"))))
def fuse_rotary_embedding(
    m: OnnxMatch, x: Value, low: Value, high: Value, join: Node, cos: Value, sin: Value
) -> Replacement:
    """Turn x * cos + rotate_half(x) * sin into RotaryEmbedding (opset 23)."""
    half = _half_width(m, x, low, high, join)
    tables = []
    for table in cos, sin:
        m.require(shape_of(m, table)[-1:] == (2 * half,), "the angles do not span a head")
        m.require(_has_equal_halves(m, table), "the halves may turn by different angles")
        bounds = (int64([number]) for number in (0, half, -1))
        tables.append(_cache(m, m.node("Slice", table, *bounds), table, x))
    return m.node("RotaryEmbedding", x, *tables)


_NEW_LOW = op("Sub", mul(_LOW, "cos"), mul(_HIGH, "sin"))
_NEW_HIGH = add(mul("high", "cos"), mul("low", "sin"))


@rule(from_opset(23, op("Concat", _NEW_LOW, _NEW_HIGH)), name="fuse_rotary_embedding")
def _fuse_by_halves(
    m: OnnxMatch, x: Value, low: Value, high: Value, cos: Value, sin: Value
) -> Replacement:
    """Turn x * cos + rotate_half(x) * sin into RotaryEmbedding (opset 23)."""
    half = _half_width(m, x, low, high, m.root)
    widths = shape_of(m, cos)[-1:], shape_of(m, sin)[-1:]
    m.require(widths == ((half,), (half,)), "the angles do not span a head")
    return m.node("RotaryEmbedding", x, _cache(m, cos, cos, x), _cache(m, sin, sin, x))


def _half_width(m: OnnxMatch, x: Value, low: Value, high: Value, join: Node) -> int:
    """Return half the head size. Decline unless `low` and `high` are the halves of each head."""
    m.require(m.dialect.dtype(x) in ("float16", "float32"), "the type is not float16 or float32")
    width = shape_of(m, x, 4)[-1]
    if not isinstance(width, int) or width % 2 or not width:
        m.decline("the heads have no fixed, even size")
    m.require(join.attrs.get("axis") in (-1, 3), "the halves are joined on another axis")
    half = width // 2
    for part, wanted in (low, range(half)), (high, range(half, width)):
        m.require(shape_of(m, part)[-1] == half, "the parts are not the halves of a head")
        if cut := maker(m, part, "Slice"):
            starts, ends, axes, steps = (setting(m, cut, "bounds", i) for i in range(1, 5))
            m.require(axes in ([-1], [3]) and steps in (None, [1]), "another axis is sliced")
            taken = starts and ends and range(width)[starts[0] : ends[0]]
            m.require(taken == wanted, "the parts are not the halves of a head")
    return half


def _has_equal_halves(m: OnnxMatch, table: Value) -> bool:
    """Return whether the second half of the last axis provably repeats the first."""
    for _ in range(_MAX_STEPS):
        if tensor := m.dialect.constant(table):
            return _repeats(tensor)
        shape = shape_of(m, table)
        if node := maker(m, table, "Concat"):
            twice = len(node.inputs) == 2 and node.inputs[0] is node.inputs[1]
            return twice and node.attrs.get("axis") in (-1, len(shape) - 1)
        source = _with_same_columns(m, table)
        if source is None or shape_of(m, source)[-1:] != shape[-1:]:
            return False
        table = source
    return False


def _with_same_columns(m: OnnxMatch, table: Value) -> Value | None:
    """Return the operand whose columns map one to one to those of `table`, given equal widths."""
    if node := maker(m, table, "Cos", "Sin", "Cast", "Unsqueeze", "Squeeze", "Reshape", "Expand"):
        return node.input(0)
    if node := maker(m, table, "Mul"):
        varying = [value for value in node.inputs if scalar_of(m, value) is None]
        return varying[0] if len(varying) == 1 else None
    if node := maker(m, table, "Gather"):
        rank = len(shape_of(m, node.input(0)))
        return node.input(0) if node.attrs.get("axis", 0) not in (-1, rank - 1) else None
    if node := maker(m, table, "Slice"):
        steps = setting(m, node, "steps", 4) or ()
        return node.input(0) if set(steps) <= {1} else None
    return None


def _repeats(tensor: Tensor) -> bool:
    """Return whether the second half of the last axis of `tensor` equals the first."""
    if not tensor.size:
        return False
    pairs = derived.reshaped(tensor, [tensor.size // tensor.shape[-1], 2, tensor.shape[-1] // 2])
    return all(np.array_equal(block[:, 0], block[:, 1]) for _, block in row_blocks(pairs))


def _cache(m: OnnxMatch, angles: Value, like: Value, x: Value) -> Value:
    """Return `angles`, whose leading axes are those of `like`, as [batch, tokens, half a head]."""
    batch, _, tokens, _ = shape_of(m, x)
    shape = shape_of(m, like)
    m.require(fits_into(shape[:-1], (batch, 1, tokens)), "the angles vary by head, or enlarge x")
    if len(shape) == 4:
        angles = m.node("Squeeze", angles, int64([1]))
        if shape[0] == batch and shape[2] == tokens:
            return angles
    # RotaryEmbedding does not broadcast its caches, not even over the batch.
    sizes = size_of(m, x, 0), size_of(m, x, 2), int64([1])
    return m.node("Expand", angles, m.node("Concat", *sizes, attrs={"axis": 0}))


RULES = [fuse_rotary_embedding, _fuse_by_halves]
