"""The steps from 0.21 to 0.25."""

from __future__ import annotations

import numpy as np

from zooport.migrations.tosa.step import (
    Step,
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
from zooport_codecs.formats.tosa.types import static_shape
from zooport_codecs.graph import Array, Net, Node, Value, derived, dtypes

MAX_TAPS = 1 << 16  # in a kernel that a step enlarges

TO_0_22, TO_INLINE, TO_0_23, TO_0_24, TO_0_25 = STEPS = tuple(
    map(Step, ("0.22", "0.22-inline", "0.23", "0.24", "0.25"))
)


@TO_0_22.on("IDENTITYN")
def split_identities(node: Node) -> None:
    graph, sources = graph_of(node), inputs(node, len(node.outputs))
    graph.detach(node)
    for source, result in zip(sources, node.outputs, strict=True):
        graph.add(Node("IDENTITY", [source], [result]), at=node)


@TO_INLINE.on_net
def forget_files(net: Net, journal: Journal) -> None:
    for graph in net.walk():
        for value in graph.values():
            value.extras.pop("npy", None)


@TO_0_23.on("MATMUL")
@TO_INLINE.on("MATMUL")
def add_batch(node: Node) -> None:
    a, b = inputs(node, 2)
    if len(a.shape or ()) == 2:
        node.set_inputs([reshape(node, x, [1, *sizes(x, 2)]) for x in (a, b)])
        reshape_result(node, [1, *sizes(node.output, 2)])


@TO_0_23.on("RELUN")
def replace_relun(node: Node) -> None:
    (x,) = inputs(node, 1)
    if x.dtype != "int32":
        node.op = "CLAMP"  # its lower bounds default to 0, and the upper ones have the same names
        return
    # CLAMP has never taken int32.
    ones = [1] * len(x.shape or ())
    top, zero = (
        constant(node, role, derived.reshaped(typed([bound], "int32", role), ones))
        for role, bound in (("max", node.attrs.get("max_int", 0)), ("min", 0))
    )
    capped = Value(f"{x.name}_minimum", x.dtype, x.shape)
    graph_of(node).add(Node("MINIMUM", [x, top], [capped]), at=node)
    node.op, node.attrs = "MAXIMUM", {}
    node.set_inputs([capped, zero])


@TO_0_23.on("PAD|TABLE|TRANSPOSE")
def operand_to_attribute(node: Node) -> None:
    x, operand = inputs(node, 2)
    name = {"PAD": "padding", "TABLE": "table", "TRANSPOSE": "perms"}[node.op]
    numbers = numbers_of(operand)
    typed(numbers, "int32", name)
    node.attrs = {name: numbers, **node.attrs}
    set_inputs(node, [x])


@TO_0_23.on("PAD")
def keep_pad_value(node: Node) -> None:
    """Any type was padded with its zero point, but from here on only int8 has one."""
    dtype = node.output.dtype
    if dtype != "int8" and (fill := node.attrs.get("quant_info", {}).pop("input_zp", 0)):
        node.attrs["pad_const_fp" if dtypes.is_float(dtype) else "pad_const_int"] = fill


@TO_0_24.on("TABLE")
def narrow_table(node: Node) -> None:
    typed(node.attrs.get("table", []), "int16", "table entry")


@TO_0_24.on("RESHAPE")
def resolve_minus_one(node: Node) -> None:
    if -1 in node.attrs.get("new_shape", ()):
        set_attrs(node, new_shape=static_shape(node.output))


@TO_0_25.on("TRANSPOSE_CONV2D")
@TO_0_24.on("TRANSPOSE_CONV2D")
def complete_out_pad(node: Node) -> None:
    """[top, left] becomes [top, bottom, left, right], which must account for the result's size.

    Dilation and any rows beyond the kernel's reach become taps that add nothing.
    """
    x, weight, bias = inputs(node, 3)
    stride, dilation = vector(node, "stride", 2), vector(node, "dilation", 2)
    require(min(*stride, *dilation) >= 1, "its stride or dilation is below 1")
    has_ends = len(node.attrs.get("out_pad", ())) == 4
    if has_ends and dilation == [1, 1]:
        return
    starts = vector(node, "out_pad", 4)[::2] if has_ends else vector(node, "out_pad", 2)
    kernel, out_pad = sizes(weight, 4)[1:3], []
    for axis in (0, 1):
        kernel[axis] = (kernel[axis] - 1) * dilation[axis] + 1
        full = (sizes(x, 4)[1 + axis] - 1) * stride[axis] + kernel[axis]
        end = full - starts[axis] - sizes(node.output, 4)[1 + axis]
        kernel[axis] += max(0, -end)
        out_pad += [starts[axis], max(0, end)]
    typed(out_pad, "int32", "out_pad")
    set_attrs(node, out_pad=out_pad, dilation=[1, 1])
    if kernel != sizes(weight, 4)[1:3]:
        set_inputs(node, [x, _spread(node, weight, dilation, kernel), bias])


def _spread(node: Node, weight: Value, dilation: list[int], kernel: list[int]) -> Value:
    """The weights `dilation` apart in a larger kernel, with their zero point between them."""
    if (source := weight.const) is None:
        raise ModelError("its kernel must grow, but its weights are not a constant")
    require(kernel[0] * kernel[1] <= MAX_TAPS, f"its kernel would grow to {kernel}")
    require(source.size, "its weights are empty")
    zero_point = node.attrs.get("quant_info", {}).get("weight_zp", 0)
    zero = typed([zero_point], source.dtype, "weight_zp").numpy()
    count, height, width, channels = source.shape

    def compute(first: int, last: int) -> Array:
        slab = np.full([last - first, *kernel, channels], zero[0], zero.dtype)
        slab[:, :: dilation[0], :: dilation[1]][:, :height, :width] = derived.rows(
            source, first, last
        )
        return slab

    shape = [count, *kernel, channels]
    return constant(node, "weight", derived.by_rows(source.dtype, shape, compute))


@TO_0_25.on("TRANSPOSE_CONV2D")
def drop_dilation(node: Node) -> None:
    del node.attrs["dilation"]
