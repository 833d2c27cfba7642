"""Rewriting valid ONNX that OpenVINO gets wrong, into ONNX that computes the same."""

from __future__ import annotations

import numpy as np

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.rewrite import Editor
from zooport.translate.onnx_builder import int64
from zooport_codecs.formats.onnx.tensors import CODES
from zooport_codecs.graph import Graph, Net, Node, Value
from zooport_codecs.graph.names import make_names_unique

_FIRST_OPSET_WITH_DFT_AXIS_INPUT = 20
_FIRST_OPSET_WITH_PLAIN_SCAN = 9  # before it, Scan had a batch axis and took lengths


def apply_workarounds(net: Net) -> None:
    """Change `net` in place. Its values keep their names, by which verification pairs them."""
    onnx = OnnxDialect(net)
    nodes = [node for graph in onnx.graphs() for node in graph.nodes if not onnx.domain(node)]
    for node in nodes:
        if node.op == "DFT":
            _simplify_transform(onnx, node)
        elif node.op == "QuantizeLinear":
            _quantize_16_bits_in_floats(onnx, node)
        elif node.op == "Scan" and onnx.opset >= _FIRST_OPSET_WITH_PLAIN_SCAN:
            _carry_captured_values(onnx, node)
    make_names_unique(net.graph)


def _quantize_16_bits_in_floats(onnx: OnnxDialect, node: Node) -> None:
    """Round and saturate with arithmetic, since the CPU runtime drops a 16-bit FakeQuantize."""
    x, scale, zero_point = (node.input(index) for index in range(3))
    result, graph, dtype = node.output, node.graph, onnx.dtype(node.output)
    assert graph is not None
    if dtype not in ("int16", "uint16") or x is None or scale is None:
        return
    if onnx.dtype(x) != "float32" or onnx.shape(scale) not in ((), (1,)):
        return  # if the runtime drops it, verification fails the net

    editor = Editor(graph, f"{result.name}_in_floats", at=node)
    codes = editor.node("Round", editor.node("Div", x, scale))
    if zero_point is not None:
        offset = editor.node("Cast", zero_point, attrs={"to": CODES["float32"]})
        codes = editor.node("Add", codes, offset)
    limits = np.iinfo(dtype)
    codes = editor.node("Clip", codes, np.float32(limits.min), np.float32(limits.max))
    graph.detach(node)
    editor.add(Node("Cast", [codes], [result], {"to": CODES[dtype]}))


def _simplify_transform(onnx: OnnxDialect, node: Node) -> None:
    """Make a forward DFT two-sided, and any DFT work along axis 1.

    The converter gives a one-sided result an axis too many, and ignores the `axis` input.
    """
    signal, result, graph = node.input(0), node.output, node.graph
    assert graph is not None
    shape, axis = signal and onnx.shape(signal), _transform_axis(onnx, node)
    if not shape or axis is None:
        return  # if the converter misreads it, verification fails the net
    axis %= len(shape)
    swap = list(range(len(shape)))
    swap[1], swap[axis] = axis, 1
    attrs = {key: value for key, value in node.attrs.items() if key != "axis"}
    is_halved = not attrs.get("inverse") and attrs.get("onesided")
    if is_halved:
        del attrs["onesided"]

    editor = Editor(graph, f"{result.name}_along_1", at=node)
    operands = [editor.node("Transpose", signal, attrs={"perm": swap}), node.input(1)]
    if onnx.opset >= _FIRST_OPSET_WITH_DFT_AXIS_INPUT:
        operands.append(editor.const(int64(1)))
    spectrum = editor.node("DFT", *operands, attrs=attrs)
    if is_halved:
        length = editor.node("Shape", spectrum, attrs={"start": 1, "end": 2})
        bins = editor.node("Add", editor.node("Div", length, int64(2)), int64(1))
        spectrum = editor.node("Slice", spectrum, int64([0]), bins, int64([1]))
    graph.detach(node)
    editor.add(Node("Transpose", [spectrum], [result], {"perm": swap}))


def _transform_axis(onnx: OnnxDialect, node: Node) -> int | None:
    """Return the axis of a DFT, unless it is computed at run time."""
    if onnx.opset < _FIRST_OPSET_WITH_DFT_AXIS_INPUT:
        return int(node.attrs.get("axis", 1))
    if (stated := node.input(2)) is None:
        return -2
    tensor = onnx.facts(stated).const
    return None if tensor is None else int(tensor.numpy().item())


def _carry_captured_values(onnx: OnnxDialect, node: Node) -> None:
    """Pass the computed values that a Scan's body captures as state, which it hands on unchanged.

    The converter lets the body capture only constants.
    """
    body: Graph = node.attrs["body"]
    graph = node.graph
    assert graph is not None
    captured = [value for value in body.captures() if onnx.constant(value) is None]
    inner_graphs = set(body.walk())
    parameters, results = [], []
    for value in captured:
        facts = onnx.facts(value)
        shape = None
        if facts.shape is not None:
            shape = [size if isinstance(size, int) else None for size in facts.shape]
        parameter = Value(f"{value.name}_carried", facts.dtype, shape)
        for reader, index in list(value.uses):
            if reader.graph in inner_graphs:
                reader.set_input(index, parameter)
        parameters.append(parameter)
        results.append(Value(f"{value.name}_handed_on", facts.dtype, shape))
        body.add(Node("Identity", [parameter], [results[-1]]))
    body.inputs = [*parameters, *body.inputs]
    body.outputs = [*results, *body.outputs]

    unused = [Value(f"{value.name}_final") for value in captured]
    inputs, outputs = [*captured, *node.inputs], [*unused, *node.outputs]
    graph.detach(node)
    graph.add(Node("Scan", inputs, outputs, node.attrs, name=node.name), at=node)
