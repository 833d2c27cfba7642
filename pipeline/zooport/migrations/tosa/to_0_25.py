"""The steps from 0.21 to 0.25."""

from __future__ import annotations

import numpy as np

from zooport.migrations.tosa.site import STEPS, Site, typed
from zooport.rewrite import Journal
from zooport_codecs.formats.tosa.types import static_shape
from zooport_codecs.graph import Array, Net, Node, Value, derived, dtypes

MAX_TAPS = 1 << 16  # in a kernel that a step enlarges


@STEPS.on("0.22", "IDENTITYN")
def split_identities(site: Site) -> None:
    sources = site.inputs(len(site.root.outputs))
    site.graph.detach(site.root)
    for source, result in zip(sources, site.root.outputs, strict=True):
        site.add(Node("IDENTITY", [source], [result]))


def forget_files(net: Net, journal: Journal) -> None:
    """Drop the names of the .npy files, since constants are now stored inline."""
    for graph in net.walk():
        for value in graph.values():
            value.extras.pop("npy", None)


@STEPS.on("0.23", "MATMUL")
@STEPS.on("0.22-inline", "MATMUL")
def add_batch(site: Site) -> None:
    a, b = site.inputs(2)
    if len(a.shape or ()) == 2:
        site.root.set_inputs([site.reshape(x, [1, *site.sizes(x, 2)]) for x in (a, b)])
        site.reshape_result([1, *site.sizes(site.root.output, 2)])


@STEPS.on("0.23", "RELUN")
def replace_relun(site: Site) -> None:
    (x,) = site.inputs(1)
    if x.dtype != "int32":
        # CLAMP's lower bounds default to 0, and its upper ones have the same names.
        site.root.op = "CLAMP"
        return
    # CLAMP has never taken int32.
    ones = [1] * len(x.shape or ())
    top, zero = (
        site.const(derived.reshaped(typed([bound], "int32", role), ones), role=role)
        for role, bound in (("max", site.root.attrs.get("max_int", 0)), ("min", 0))
    )
    capped = site.before("MINIMUM", [x, top], x.shape)
    site.root.op, site.root.attrs = "MAXIMUM", {}
    site.root.set_inputs([capped, zero])


@STEPS.on("0.23", "PAD TABLE TRANSPOSE")
def operand_to_attribute(site: Site) -> None:
    x, operand = site.inputs(2)
    name = {"PAD": "padding", "TABLE": "table", "TRANSPOSE": "perms"}[site.root.op]
    numbers = site.numbers_of(operand)
    typed(numbers, "int32", name)
    site.root.attrs = {name: numbers, **site.root.attrs}
    site.rewire(x)


@STEPS.on("0.23", "PAD")
def keep_pad_value(site: Site) -> None:
    """Turn the zero point into the pad value, for the types other than int8, which lose theirs."""
    dtype = site.root.output.dtype
    if dtype != "int8" and (fill := site.root.attrs.get("quant_info", {}).pop("input_zp", 0)):
        site.root.attrs["pad_const_fp" if dtypes.is_float(dtype) else "pad_const_int"] = fill


@STEPS.on("0.24", "TABLE")
def narrow_table(site: Site) -> None:
    typed(site.root.attrs.get("table", []), "int16", "table entry")


@STEPS.on("0.24", "RESHAPE")
def resolve_minus_one(site: Site) -> None:
    if -1 in site.root.attrs.get("new_shape", ()):
        site.set_attrs(new_shape=static_shape(site.root.output))


@STEPS.on("0.25", "TRANSPOSE_CONV2D")
@STEPS.on("0.24", "TRANSPOSE_CONV2D")
def complete_out_pad(site: Site) -> None:
    """Extend [top, left] to [top, bottom, left, right], so that it gives the result's size.

    Dilation and any rows beyond the kernel's reach become taps that add nothing.
    """
    x, weight, bias = site.inputs(3)
    stride, dilation = site.vector("stride", 2), site.vector("dilation", 2)
    site.require(min(*stride, *dilation) >= 1, "its stride or dilation is below 1")
    has_ends = len(site.root.attrs.get("out_pad", ())) == 4
    if has_ends and dilation == [1, 1]:
        return
    starts = site.vector("out_pad", 4)[::2] if has_ends else site.vector("out_pad", 2)
    kernel, out_pad = site.sizes(weight, 4)[1:3], []
    for axis in (0, 1):
        kernel[axis] = (kernel[axis] - 1) * dilation[axis] + 1
        full = (site.sizes(x, 4)[1 + axis] - 1) * stride[axis] + kernel[axis]
        end = full - starts[axis] - site.sizes(site.root.output, 4)[1 + axis]
        kernel[axis] += max(0, -end)
        out_pad += [starts[axis], max(0, end)]
    typed(out_pad, "int32", "out_pad")
    site.set_attrs(out_pad=out_pad, dilation=[1, 1])
    if kernel != site.sizes(weight, 4)[1:3]:
        site.rewire(x, _spread(site, weight, dilation, kernel), bias)


def _spread(site: Site, weight: Value, dilation: list[int], kernel: list[int]) -> Value:
    """Return the weights `dilation` apart in a larger kernel, with their zero point between."""
    source = site.known(weight.const, "its kernel must grow, but its weights are not a constant")
    site.require(kernel[0] * kernel[1] <= MAX_TAPS, f"its kernel would grow to {kernel}")
    site.require(source.size, "its weights are empty")
    zero_point = site.root.attrs.get("quant_info", {}).get("weight_zp", 0)
    zero = typed([zero_point], source.dtype, "weight_zp").numpy()
    count, height, width, channels = source.shape

    def compute(first: int, last: int) -> Array:
        slab = np.full([last - first, *kernel, channels], zero[0], zero.dtype)
        taps = slab[:, :: dilation[0], :: dilation[1]]
        taps[:, :height, :width] = derived.rows(source, first, last)
        return slab

    shape = [count, *kernel, channels]
    return site.const(derived.by_rows(source.dtype, shape, compute), role="weight")


@STEPS.on("0.25", "TRANSPOSE_CONV2D")
def drop_dilation(site: Site) -> None:
    del site.root.attrs["dilation"]
