"""Removing operators that return their input unchanged."""

from __future__ import annotations

from itertools import islice

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.dialects.onnx.shapes.facts import Call
from zooport.dialects.onnx.shapes.kernels import MOVES, RESHAPES
from zooport.dialects.onnx.shapes.layout import cuts, margins
from zooport.passes.onnx.simplify.opset_forms import maker, read
from zooport.passes.onnx.simplify.uniform import is_all
from zooport.rewrite import Replacement, op, rule
from zooport_codecs.graph import Value
from zooport_codecs.graph.dtypes import is_float

MAX_SIGN_STEPS = 16  # how many values after x + 0 are searched for a division

_KEEP_ZEROS = frozenset({*MOVES, *RESHAPES, "Cast", "Div", "Mul", "Neg", "Sqrt", "Where"})
_NEUTRAL = {"Add": 0, "Sub": 0, "Or": 0, "Xor": 0, "Mul": 1, "Div": 1, "Pow": 1, "And": 1}


def keeps_shape(m: OnnxMatch, x: Value) -> bool:
    shape = m.dialect.shape(x)
    return shape is not None and shape == m.dialect.shape(m.root.output)


def _if_not_enlarged(m: OnnxMatch, x: Value, *others: Value) -> Value:
    are_scalars = all(m.dialect.shape(other) == () for other in others)
    m.require(are_scalars or keeps_shape(m, x), "broadcasting may enlarge the result")
    return x


@rule(op("Identity", "x"))
def remove_identity(m: OnnxMatch, x: Value) -> Replacement:
    """Read an Identity's input instead of its output."""
    return x


@rule(op("Dropout", "x", ...))
def remove_dropout(m: OnnxMatch, x: Value) -> Replacement:
    """Remove a Dropout that is not in training mode."""
    training = m.root.input(2)
    m.require(training is None or is_all(m.dialect, training, 0), "it may be training")
    return x


@rule(op("|".join(_NEUTRAL), "a", "b"))
def remove_neutral_operand(m: OnnxMatch, a: Value, b: Value) -> Replacement:
    """Remove x + 0, x - 0, x * 1, x / 1, x ** 1 and their logical counterparts."""
    neutral = _NEUTRAL[m.root.op]
    if not is_all(m.dialect, b, neutral):
        if m.root.op in ("Sub", "Div", "Pow") or not is_all(m.dialect, a, neutral):
            return None
        a, b = b, a
    if m.root.op in ("Add", "Sub") and is_float(m.dialect.dtype(b)):
        m.require(not _is_divided_by(m.root.output), "the sign of a zero may matter")
    return _if_not_enlarged(m, a, b)


def _is_divided_by(value: Value) -> bool:
    """Return whether a division downstream depends on the sign of the zeros in `value`.

    Adding 0 turns -0 into +0, so such an addition must stay.
    """
    values = [value]
    for last in islice(values, MAX_SIGN_STEPS):  # the loop appends to `values`
        for node, index in islice(last.uses, MAX_SIGN_STEPS):
            if (node.op, index) in (("Div", 1), ("Reciprocal", 0), ("Pow", 0)):
                return True
            if node.op in _KEEP_ZEROS:
                values += filter(None, node.outputs)
    return False


@rule(op("Where", "condition", "a", "b"))
def decide_where(m: OnnxMatch, condition: Value, a: Value, b: Value) -> Replacement:
    """Replace a Where that always takes the same side by that side."""
    if a is b or is_all(m.dialect, condition, 1):
        return _if_not_enlarged(m, a, b, condition)
    return _if_not_enlarged(m, b, a, condition) if is_all(m.dialect, condition, 0) else None


@rule(op("Concat|Max|Mean|Min|Split|Sum", "x", ...))
def remove_single_operand(m: OnnxMatch, x: Value) -> Replacement:
    """Remove a Concat, Sum, Mean, Min or Max of one tensor, and a Split into one."""
    operands = m.root.outputs if m.root.op == "Split" else m.root.inputs
    return x if len(operands) == 1 else None


def _takes_everything(c: Call) -> bool:
    """Return whether a Slice, Pad, Gather or pool copies its input, given that the shapes agree."""
    if c.node.op == "Slice":
        return all(cut.step > 0 for cut in cuts(c))
    if c.node.op == "Pad":
        return all(pair == (0, 0) for pair in margins(c))
    if c.node.op == "Gather":
        return len(c.shape(1)) == 1 and c.ints(1) == list(range(len(c.ints(1))))
    window = (*c.attrs.get("kernel_shape", ()), *c.attrs.get("strides", ()))
    return all(size == 1 for size in window) and not any(c.attrs.get("pads", ()))


@rule(op("AveragePool|Gather|MaxPool|Pad|Slice|Tile", "x", ...))
def remove_whole_copy(m: OnnxMatch, x: Value) -> Replacement:
    """Remove a Slice, Pad, Tile, Gather or pool that copies its input as it is."""
    return x if keeps_shape(m, x) and read(m, m.root, _takes_everything) else None


@rule(op("Abs|Ceil|Floor|Neg|Not|Relu|Round|Sign", "x"))
def remove_repeated_operator(m: OnnxMatch, x: Value) -> Replacement:
    """Cancel two Not or Neg, and apply Relu, Abs or a rounding once instead of twice."""
    if (inner := maker(m, x, m.root.op)) is None:
        return None
    return inner.input(0) if inner.op in ("Neg", "Not") else x


RULES = [
    remove_identity,
    remove_dropout,
    remove_neutral_operand,
    decide_where,
    remove_single_operand,
    remove_whole_copy,
    remove_repeated_operator,
]
