"""The first half of the step to 1.0: replacing what 1.0 no longer has."""

from __future__ import annotations

import operator

from zooport.migrations.tosa import regions, to_0_90
from zooport.migrations.tosa.step import (
    CONVOLUTIONS,
    Step,
    before,
    constant,
    graph_of,
    inputs,
    numbers_of,
    require,
    reshape,
    reshape_result,
    set_attrs,
    set_inputs,
    sizes,
    typed,
    vector,
)
from zooport.rewrite import Journal
from zooport_codecs.errors import ModelError
from zooport_codecs.formats.tosa import types
from zooport_codecs.graph import Net, Node, derived

_SIGNED = {"uint8": "int8", "uint16": "int16"}
# What these do with an element does not depend on its sign, or is told by a flag.
_SIGN_BLIND = frozenset(
    {"CONST", "IDENTITY", "RESCALE", "COND_IF", "WHILE_LOOP", "CONCAT", "RESHAPE", "REVERSE"}
    | {"SLICE", "TILE", "TRANSPOSE"}
)
_SHAPE_ARITHMETIC = {
    "ADD_SHAPE": operator.add,
    "SUB_SHAPE": operator.sub,
    "MUL_SHAPE": operator.mul,
    "DIV_SHAPE": operator.floordiv,
}

REMOVALS = Step("1.0")

REMOVALS.on_net(regions.separate_blocks)
REMOVALS.on("RESCALE")(to_0_90.flag_unsigned)  # up to 0.90 the type alone was enough


@REMOVALS.on_net
def make_signed(net: Net, journal: Journal) -> None:
    """Unsigned tensors keep their bits, and RESCALE's flags say how to read them."""
    for graph in net.walk():
        for value in [value for value in graph.values() if value.dtype in _SIGNED]:
            for node in filter(None, (value.producer, *value.consumers)):
                require(node.op in _SIGN_BLIND, f"{node.label}: it works on {value.dtype}")
            old, value.dtype = value.dtype, _SIGNED[value.dtype or ""]
            if value.const is not None:
                value.const = types.reinterpreted(value.const, value.dtype)
            if "data" in value.extras:
                value.extras["data"] = types.reinterpreted(value.extras["data"], value.dtype)
            if graph is net.graph and (value.is_input or value.is_output):
                journal.warnings.append(
                    f"TOSA 1.0 has no {old}, "
                    f"so {value.name!r} is now {value.dtype} with the same bits"
                )


@REMOVALS.on("|".join(("DIM", "CONCAT_SHAPE", *_SHAPE_ARITHMETIC)))
def fold_shape(node: Node) -> None:
    if node.op == "DIM":
        shape, axis = inputs(node, 1)[0].shape or (), node.attrs.get("axis", 0)
        numbers = [size for size in shape[axis : axis + 1] if isinstance(size, int)]
        require(numbers and axis >= 0, f"the size of axis {axis} is not known")
    elif node.op == "CONCAT_SHAPE":
        numbers = [size for value in node.inputs if value for size in numbers_of(value)]
        require(node.output.shape == (len(numbers),), "its result has another length")
    else:
        a, b = map(numbers_of, inputs(node, 2))
        require(len(a) == len(b) and min(a + b, default=0) >= 0, "its shapes are not known")
        require(node.op != "DIV_SHAPE" or all(b), "it divides by zero")
        numbers = list(map(_SHAPE_ARITHMETIC[node.op], a, b))
    graph, result = graph_of(node), node.output
    require(len(node.outputs) == 1 and not result.extras.get("writes"), "it is not one constant")
    set_inputs(node, [])
    graph.remove(node)
    result.const = typed(numbers, "int64", "result")
    result.dtype, result.shape = result.const.dtype, result.const.shape
    result.extras = {"type": types.SHAPE_TENSOR}
    graph.declare(result)


@REMOVALS.on("FULLY_CONNECTED")
def fully_connected_to_convolution(node: Node) -> None:
    x, weight, bias = inputs(node, 3)
    (batch, depth), (channels, _) = sizes(x, 2), sizes(weight, 2)
    shape = [channels, 1, 1, sizes(weight, 2)[1]]
    if weight.dtype != "int4":
        kernel = reshape(node, weight, shape)  # as an operator, so that stored weights stay shared
    elif weight.const is not None:
        kernel = constant(node, "weight", derived.reshaped(weight.const, shape))
    else:
        raise ModelError("its int4 weights are not a constant, and RESHAPE does not take int4")
    set_inputs(node, [reshape(node, x, [batch, 1, 1, depth]), kernel, bias])
    node.op = "CONV2D"
    node.attrs = {"pad": [0, 0, 0, 0], "stride": [1, 1], "dilation": [1, 1], **node.attrs}
    reshape_result(node, [batch, 1, 1, channels])


@REMOVALS.on(CONVOLUTIONS)
def widen_half_operands(node: Node) -> None:
    """A float convolution's result now has the type of its input."""
    x, weight, bias = inputs(node, 3)
    if x.dtype in ("float16", "bfloat16") and node.output.dtype == "float32":
        wide = [before(node, "CAST", v, v.shape or (), "float32") for v in (x, weight)]
        node.set_inputs([*wide, bias])


@REMOVALS.on("CONV2D|CONV3D|DEPTHWISE_CONV2D|AVG_POOL2D|MAX_POOL2D")
def trim_unread_edges(node: Node) -> None:
    """The last window must now end where the padded input does, so what none reads is cut off."""
    is_pool, axes = "POOL" in node.op, 3 if node.op == "CONV3D" else 2
    x, *others = inputs(node, 1 if is_pool else 3)
    if any(v.shape is None or None in v.shape for v in (x, *others[:1], node.output)):
        return
    first = 0 if node.op == "DEPTHWISE_CONV2D" else 1
    kernel = vector(node, "kernel", 2) if is_pool else sizes(others[0], axes + 2)[first:]
    dilation = [1, 1] if is_pool else vector(node, "dilation", axes)
    pad, stride = vector(node, "pad", 2 * axes), vector(node, "stride", axes)
    shape, result = sizes(x, axes + 2), sizes(node.output, axes + 2)
    for axis in range(axes):
        read = (result[1 + axis] - 1) * stride[axis] + (kernel[axis] - 1) * dilation[axis] + 1
        unread = shape[1 + axis] + pad[2 * axis] + pad[2 * axis + 1] - read
        from_pad = min(unread, pad[2 * axis + 1])
        pad[2 * axis + 1] -= from_pad
        shape[1 + axis] -= unread - from_pad
        require(
            0 <= unread < stride[axis] and shape[1 + axis] > 0,
            f"its windows do not give the size {result[1 + axis]} that axis {1 + axis} declares",
        )
    set_attrs(node, pad=pad)
    if tuple(shape) != x.shape:
        node.set_input(0, before(node, "SLICE", x, shape, start=[0] * len(shape), size=shape))
