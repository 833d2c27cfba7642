"""Convolutions of the backward pass that read an operand from its source, without a copy."""

from __future__ import annotations

from zooport.dialects.tinyengine.dialect import TinyMatch, channel_range, sizes
from zooport.rewrite import Replacement, op, rule
from zooport_codecs.graph import Node

_CAST = op("cast", "source", name="cast")


def _require_widening(m: TinyMatch, cast: Node) -> None:
    types = [value and value.dtype for value in (cast.input(0), cast.output)]
    m.require(types == ["int8", "float32"], "the cast is not from int8 to float32")


def _require_same_shape(m: TinyMatch, reshape: Node) -> None:
    m.require(sizes(reshape.input(0)) == sizes(reshape.output), "the reshape changes the shape")


@rule(op("nn.conv2d_transpose", "gradient", _CAST))
def fuse_cast_into_transposed_conv(m: TinyMatch, cast: Node) -> Replacement:
    """Let a transposed convolution read int8 weights instead of their float copy."""
    _require_widening(m, cast)
    return m.fuse("cast_conv2d_transpose")


@rule(op("nn.conv2d", op("reshape", _CAST, name="reshape"), "gradient"))
def fuse_cast_into_conv(m: TinyMatch, cast: Node, reshape: Node) -> Replacement:
    """Let a convolution read int8 activations instead of their float copy."""
    _require_widening(m, cast)
    _require_same_shape(m, reshape)
    return m.fuse("cast_conv2d")


@rule(op("nn.conv2d", op("reshape", op("strided_slice", _CAST, name="cut"), name="reshape"), "g"))
def fuse_cast_slice_into_conv(m: TinyMatch, cast: Node, cut: Node, reshape: Node) -> Replacement:
    """Let a grouped convolution read some channels of int8 activations in place."""
    _require_widening(m, cast)
    _require_same_shape(m, reshape)
    m.require(m.root.attrs.get("groups", 1) != 1, "the convolution is not grouped")
    return m.fuse("cast_conv2d", {"channels": channel_range(m, cut)})


_TILED = op("reshape", op("tile", "gradient", name="tile"), name="reshape")


@rule(op("nn.conv2d|cast_conv2d", "x", _TILED, domain=None))
def fuse_tile_into_conv(m: TinyMatch, tile: Node, reshape: Node) -> Replacement:
    """Let a convolution read a gradient repeatedly instead of its tiled copy."""
    match tile.attrs.get("reps"), sizes(tile.output):
        case [1, int(repeats), 1, 1], [n, c, h, w]:
            m.require(sizes(reshape.output) == [n * c, 1, h, w], "the reshape makes no kernels")
            return m.fuse("tiled_conv2d", {"repeats": repeats})
    return m.decline("the tile repeats more than channels")
