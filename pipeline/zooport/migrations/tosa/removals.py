"""The first half of the step to 1.0: replacing what 1.0 no longer has."""

from __future__ import annotations

import operator

from zooport.migrations.tosa import to_0_90
from zooport.migrations.tosa.site import CONVOLUTIONS, STEPS, Site, typed
from zooport.rewrite import Journal
from zooport.rewrite.editor import Declined
from zooport_codecs.formats.tosa import types
from zooport_codecs.graph import Net, derived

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


def make_signed(net: Net, journal: Journal) -> None:
    """Make unsigned tensors signed, with the same bits. RESCALE's flags say how to read them."""
    for graph in net.walk():
        for node in graph.nodes:
            if node.op == "RESCALE":
                to_0_90.flag_unsigned(Site(node))  # up to 0.90 the type alone was enough
    for graph in net.walk():
        for value in [value for value in graph.values() if value.dtype in _SIGNED]:
            for node in filter(None, (value.producer, *value.consumers)):
                if node.op not in _SIGN_BLIND:
                    raise Declined(f"{node.label}: it works on {value.dtype}")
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


@STEPS.on("1.0", "DIM CONCAT_SHAPE ADD_SHAPE SUB_SHAPE MUL_SHAPE DIV_SHAPE")
def fold_shape(site: Site) -> None:
    if site.root.op == "DIM":
        shape, axis = site.inputs(1)[0].shape or (), site.root.attrs.get("axis", 0)
        numbers = [size for size in shape[axis : axis + 1] if isinstance(size, int)]
        site.require(numbers and axis >= 0, f"the size of axis {axis} is not known")
    elif site.root.op == "CONCAT_SHAPE":
        numbers = [size for value in site.root.inputs if value for size in site.numbers_of(value)]
        site.require(site.root.output.shape == (len(numbers),), "its result has another length")
    else:
        a, b = map(site.numbers_of, site.inputs(2))
        site.require(len(a) == len(b) and min(a + b, default=0) >= 0, "its shapes are not known")
        site.require(site.root.op != "DIV_SHAPE" or all(b), "it divides by zero")
        numbers = list(map(_SHAPE_ARITHMETIC[site.root.op], a, b))
    result = site.root.output
    site.require(
        len(site.root.outputs) == 1 and not result.extras.get("writes"), "it is not one constant"
    )
    site.rewire()
    site.graph.remove(site.root)
    result.const = typed(numbers, "int64", "result")
    result.dtype, result.shape = result.const.dtype, result.const.shape
    result.extras = {"type": types.SHAPE_TENSOR}
    site.declare(result)


@STEPS.on("1.0", "FULLY_CONNECTED")
def fully_connected_to_convolution(site: Site) -> None:
    x, weight, bias = site.inputs(3)
    (batch, depth), (channels, _) = site.sizes(x, 2), site.sizes(weight, 2)
    shape = [channels, 1, 1, site.sizes(weight, 2)[1]]
    if weight.dtype != "int4":
        kernel = site.reshape(weight, shape)  # as an operator, so that stored weights stay shared
    elif weight.const is not None:
        kernel = site.const(derived.reshaped(weight.const, shape), role="weight")
    else:
        site.decline("its int4 weights are not a constant, and RESHAPE does not take int4")
    site.rewire(site.reshape(x, [batch, 1, 1, depth]), kernel, bias)
    site.root.op = "CONV2D"
    site.root.attrs = {"pad": [0, 0, 0, 0], "stride": [1, 1], "dilation": [1, 1], **site.root.attrs}
    site.reshape_result([batch, 1, 1, channels])


@STEPS.on("1.0", CONVOLUTIONS)
def widen_half_operands(site: Site) -> None:
    """Cast 16-bit operands to float32, since a convolution now yields the type of its input."""
    x, weight, bias = site.inputs(3)
    if x.dtype in ("float16", "bfloat16") and site.root.output.dtype == "float32":
        wide = [site.before("CAST", [v], v.shape or (), "float32") for v in (x, weight)]
        site.root.set_inputs([*wide, bias])


@STEPS.on("1.0", "CONV2D CONV3D DEPTHWISE_CONV2D AVG_POOL2D MAX_POOL2D")
def trim_unread_edges(site: Site) -> None:
    """Cut off the edges that no window reads, since the last must now end with the padded input."""
    is_pool = "POOL" in site.root.op
    axes = 3 if site.root.op == "CONV3D" else 2
    x, *others = site.inputs(1 if is_pool else 3)
    if any(v.shape is None or None in v.shape for v in (x, *others[:1], site.root.output)):
        return
    first = 0 if site.root.op == "DEPTHWISE_CONV2D" else 1
    kernel = site.vector("kernel", 2) if is_pool else site.sizes(others[0], axes + 2)[first:]
    dilation = [1, 1] if is_pool else site.vector("dilation", axes)
    pad, stride = site.vector("pad", 2 * axes), site.vector("stride", axes)
    shape, result = site.sizes(x, axes + 2), site.sizes(site.root.output, axes + 2)
    for axis in range(axes):
        read = (result[1 + axis] - 1) * stride[axis] + (kernel[axis] - 1) * dilation[axis] + 1
        unread = shape[1 + axis] + pad[2 * axis] + pad[2 * axis + 1] - read
        from_pad = min(unread, pad[2 * axis + 1])
        pad[2 * axis + 1] -= from_pad
        shape[1 + axis] -= unread - from_pad
        site.require(
            0 <= unread < stride[axis] and shape[1 + axis] > 0,
            f"its windows do not give the size {result[1 + axis]} that axis {1 + axis} declares",
        )
    site.set_attrs(pad=pad)
    if tuple(shape) != x.shape:
        site.root.set_input(0, site.before("SLICE", [x], shape, start=[0] * len(shape), size=shape))
