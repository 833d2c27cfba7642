"""Operators that are written out here, because ONNX's function bodies for them are wrong.

Each of these replaces its node with older operators, and computes what ONNX Runtime's kernel does.
"""

from __future__ import annotations

import numpy as np

from zooport.migrations.onnx.expand import has_trusted_body, inline_body
from zooport.migrations.onnx.site import Site, ints
from zooport.migrations.onnx.steps.attention import (
    ATTENTION_WITHOUT_KERNEL,
    mask_as_the_kernel_does,
)
from zooport_codecs.formats.onnx.tensors import CODES
from zooport_codecs.graph import Value

WRITTEN_FOR = 11  # the opset of the nodes that are added here


def can_write_out(site: Site) -> bool:
    return site.root.op in _DEFINITIONS or has_trusted_body(site.schema)


def write_out(site: Site) -> None:
    """Replace the node with our definition of its operator, or else with ONNX's."""
    _DEFINITIONS.get(site.root.op, inline_body)(site)


def _layer_normalization(site: Site) -> None:
    """Write out LayerNormalization.

    ONNX's body takes the variance as E[x²] - E[x]², and flattens a scale that should broadcast.
    """
    site.opset = WRITTEN_FOR
    dtype = site.known(site.dtype(0) or site.dtype(1), "its type is unknown")
    precise = "float64" if dtype == "float64" else "float32"
    axis = site.attr("axis")
    axes = list(range(axis, 0 if axis < 0 else site.rank()))

    def cast(value: Value, source: str, target: str) -> Value:
        return value if source == target else site.emit("Cast", value, to=CODES[target])

    def mean_of(value: Value) -> Value:
        return site.emit("ReduceMean", value, axes=list(axes))

    x = cast(site.input(0), dtype, precise)
    mean = mean_of(x)
    # The mean is rounded, and a small variance would magnify its error, so that is taken off too.
    nearly_centred = site.emit("Sub", x, mean)
    centred = site.emit("Sub", nearly_centred, mean_of(nearly_centred))
    variance = mean_of(site.emit("Pow", centred, np.array(2, precise)))
    epsilon = np.array(np.float32(site.attr("epsilon")), precise)
    deviation = site.emit("Sqrt", site.emit("Add", variance, epsilon))
    y = site.emit("Mul", site.emit("Div", centred, deviation), cast(site.input(1), dtype, precise))
    if bias := site.root.input(2):
        y = site.emit("Add", y, cast(bias, dtype, precise))

    results: list[Value | None] = [cast(y, precise, dtype), None, None]
    if site.has_output(1):
        results[1] = site.emit("Cast", mean, to=site.attr("stash_type"))
    if site.has_output(2):
        inverse = site.emit("Reciprocal", deviation)
        results[2] = site.emit("Cast", inverse, to=site.attr("stash_type"))
    site.replace(*results)


def _celu(site: Site) -> None:
    """Write out Celu. ONNX's body holds only for a positive alpha."""
    site.opset = WRITTEN_FOR
    x = site.input(0)
    alpha = site.const_like(np.array(site.attr("alpha"), np.float32), "alpha")
    one = site.const_like(np.ones((), np.float32), "one")
    below_zero = site.emit("Neg", site.emit("Relu", site.emit("Neg", x)))
    curve = site.emit("Sub", site.emit("Exp", site.emit("Div", below_zero, alpha)), one)
    site.replace(site.emit("Add", site.emit("Relu", x), site.emit("Mul", curve, alpha)))


def _affine_grid(site: Site) -> None:
    """Write out AffineGrid. ONNX's body loses a batch of 1, and divides by 0 on a side of 1."""
    site.opset = WRITTEN_FOR
    theta, length = site.input(0), site.size(0, index=1)
    count = length - 2 if length else site.size(1)
    count = site.known(count, "it is unknown whether its grid has two axes or three")
    site.require(count in (2, 3), f"its grid has {count} axes")
    spread = site.emit("Unsqueeze", theta, axes=list(range(1, count + 1)))

    def column(index: int) -> Value:
        return site.emit("Gather", spread, ints(index), axis=count + 2)

    grid = column(count)
    for index in range(count):  # theta's first column is for the last axis
        side = site.emit("Gather", site.input(1), ints(count + 1 - index))
        along = site.emit("Unsqueeze", _coordinates(site, side), axes=list(range(1, index + 2)))
        grid = site.emit("Add", grid, site.emit("Mul", along, column(index)))
    site.replace(grid)


def _coordinates(site: Site, side: Value) -> Value:
    """Return the positions from -1 to 1 of the pixels along a side of a grid."""
    code = CODES[site.known(site.dtype(), "its type is unknown")]
    last = site.emit("Sub", side, ints(1))
    doubled = site.emit("Range", site.emit("Neg", last), side, ints(2))
    if site.attr("align_corners"):
        # A single pixel lies at 1, as in the runtime.
        is_single = site.emit("Equal", side, ints(1))
        doubled = site.emit("Where", is_single, side, doubled)
        side = site.emit("Where", is_single, side, last)
    return site.emit("Div", site.emit("Cast", doubled, to=code), site.emit("Cast", side, to=code))


def _rotary_embedding(site: Site) -> None:
    """Write out RotaryEmbedding. ONNX's body fails on an empty batch or sequence."""
    site.opset = WRITTEN_FOR
    x, has_head_axis = site.input(0), site.rank() == 4
    heads = 1 if has_head_axis else site.attr("num_heads")
    site.require(heads, "it has no 'num_heads'")
    rotated, width, angles = site.attr("rotary_embedding_dim"), site.size(-1), site.size(-1, 1)
    if width is None and angles and not rotated:
        width = 2 * angles * heads
    head_size = site.known(width, "the size of its heads is unknown") // heads
    half = (rotated or head_size) // 2
    site.require(0 < 2 * half <= head_size, f"it cannot rotate heads of size {head_size}")

    # For each element of a head: its pair, its partner in the pair, and the sign of its sine.
    place = np.arange(head_size)
    is_rotated = place < 2 * half
    if site.attr("interleaved"):
        pair, is_first, distance = place // 2, place % 2 == 0, 1
    else:
        pair, is_first, distance = place % half, place < half, half
    offset = np.where(is_first, distance, -distance) * is_rotated
    partners = ints(np.arange(heads * head_size) + np.tile(offset, heads))
    signs = site.const_like(np.tile(np.where(is_first, -1, 1), heads), "signs")

    def spread(cache: Value) -> Value:
        if positions := site.root.input(3):
            cache = site.emit("Gather", cache, positions)
        cache = site.emit("Gather", cache, ints(np.tile(pair * is_rotated, heads)), axis=2)
        return site.emit("Unsqueeze", cache, axes=[1]) if has_head_axis else cache

    cos, sin = spread(site.input(1)), site.emit("Mul", spread(site.input(2)), signs)
    swapped = site.emit("Gather", x, partners, axis=-1)
    y = site.emit("Add", site.emit("Mul", x, cos), site.emit("Mul", swapped, sin))
    if not is_rotated.all():
        y = site.emit("Where", np.tile(is_rotated, heads), y, x)
    site.replace(y)


def _attention(site: Site) -> None:
    """Write out Attention with ONNX's body, after adapting the mask to how that body reads it."""
    if site.schema.since < ATTENTION_WITHOUT_KERNEL:
        mask_as_the_kernel_does(site)
    inline_body(site)


_DEFINITIONS = {
    "AffineGrid": _affine_grid,
    "Attention": _attention,
    "Celu": _celu,
    "LayerNormalization": _layer_normalization,
    "RotaryEmbedding": _rotary_embedding,
}
