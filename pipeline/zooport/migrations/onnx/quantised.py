"""Keeping int8 models loadable from opset 21 on. `dialects.onnx.int8` describes the fault."""

from __future__ import annotations

import numpy as np

from zooport.dialects.onnx import int8
from zooport.migrations.onnx.facts import NetFacts
from zooport.migrations.onnx.fold import contents
from zooport.migrations.onnx.site import Site
from zooport_codecs.formats.onnx.tensors import CODES
from zooport_codecs.graph import Array, Node, Value

AFFECTED = frozenset({*int8.MOVING, "MatMul"})
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}


def keep_loadable(site: Site) -> bool:
    """Leave the optimiser no int8 zero point to carry past the root, which is one of `AFFECTED`.

    Return whether anything had to change.
    """
    if not _invites_quantisation(site):
        return False
    source = _dequantisation(site.input(0), site.facts)
    if source is None or (numbers := _int8_parameters(source, site.facts)) is None:
        return False
    scale, zero = numbers
    editor = Site(source, site.schema, site.opset, site.target, site.facts, site.namer)
    quantise = editor.input(0).producer
    is_pair = quantise is not None and quantise.op == "QuantizeLinear"
    if site.root.op in int8.MOVING and (is_pair or zero.any()):
        _quantise_again(site, scale, zero)
    elif zero.any():
        _make_unsigned(editor, zero)
    else:
        editor.set_input(2, None)
    return True


def _invites_quantisation(site: Site) -> bool:
    """Return whether the optimiser would quantise a value that is moved at the root."""
    result = site.root.output
    readers = {reader.op for reader in result.consumers}
    if site.root.op in int8.MOVING:
        return result.is_output or bool(readers - {"QuantizeLinear"})
    # Where all sizes are fixed, the optimiser makes a Reshape and a Gemm of a MatMul and an Add.
    if readers != {"Add"} or _dequantisation(site.input(0), site.facts) is None:
        return False
    shape = site.shape() or ()
    return len(shape) != 2 and not any(isinstance(size, str) for size in shape)


def _int8_parameters(node: Node, facts: NetFacts) -> tuple[Array, Array] | None:
    """Return the scale and zero point of `node`, if they are single constants for int8."""
    given_scale, given_zero = node.input(1), node.input(2)
    if given_scale is None or given_zero is None or facts.dtype(given_zero) != "int8":
        return None
    if facts.shape(given_zero) not in ((), (1,)):
        return None
    scale, zero = contents(given_scale, facts), contents(given_zero, facts)
    if scale is None or zero is None or not (np.isfinite(scale).all() and scale.all()):
        return None
    return scale, zero


def _quantise_again(site: Site, scale: Array, zero: Array) -> None:
    """Add the pair that the optimiser would. The numbers lie on its grid, so none changes."""
    result = site.root.output
    operands = site.const(scale, role="scale"), site.const(zero, role="zero_point")
    site.root.set_output(0, site.value(site.root.op))
    quantised = site.emit("QuantizeLinear", site.root.output, *operands)
    site.add(Node("DequantizeLinear", [quantised, *operands], [result]))


def _make_unsigned(site: Site, zero: Array) -> None:
    """Make a DequantizeLinear read uint8, by adding 128 to its data and its zero point."""
    data = site.input(0)
    unsigned = site.const(int8.unsigned_zero_point(zero), role="zero_point")
    node = data.producer
    is_only_reader = len(data.uses) == 1 and not data.is_output
    own = _int8_parameters(node, site.facts) if node and node.op == "QuantizeLinear" else None
    if node and own and own[1] == zero and is_only_reader:
        node.attrs.pop("output_dtype", None)
        site.set_inputs(node, [*node.inputs[:2], unsigned])
        shifted = site.value("unsigned")
        node.set_output(0, shifted)
    else:
        shifted = int8.unsigned_codes(site, data)
    site.rewire(shifted, site.input(1), unsigned)


def _dequantisation(value: Value, facts: NetFacts) -> Node | None:
    """Return the DequantizeLinear that yields `value`, past nodes that the optimiser removes."""
    while True:
        node, origins = value.producer, facts.aliases(value)
        if len(origins) == 1:
            value = origins[0]
        elif node is None or node not in facts.opsets:
            return None
        elif node.op == "DequantizeLinear":
            return node
        elif (operand := _unchanged_operand(node, facts)) is not None:
            value = operand
        else:
            return None


def _unchanged_operand(node: Node, facts: NetFacts) -> Value | None:
    """Return the input that `node` hands on as it is, if it does."""
    first, second = node.input(0), node.input(1)
    if node.op == "Identity" or (node.op == "Dropout" and node.input(2) is None):
        return first
    if first and node.op == "Cast" and node.attrs.get("to") == CODES.get(facts.dtype(first) or ""):
        return first
    if first and node.op == "Expand" and _keeps_its_shape(first, node.output, facts):
        return first
    if first and second and node.op in _NEUTRAL:
        if _is_number(second, _NEUTRAL[node.op], facts):
            return first
        if node.op in ("Add", "Mul") and _is_number(first, _NEUTRAL[node.op], facts):
            return second
    return None


def _keeps_its_shape(operand: Value, result: Value, facts: NetFacts) -> bool:
    shape = facts.shape(operand)
    return shape is not None and shape == facts.shape(result)


def _is_number(value: Value, number: int, facts: NetFacts) -> bool:
    tensor = facts.constant(value)
    return tensor is not None and tensor.size == 1 and tensor.numpy().item() == number
