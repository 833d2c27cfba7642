"""The rewrite engine's view of a TinyEngine graph."""

from __future__ import annotations

from typing import TypeAlias

from zooport.rewrite import Dialect, Match
from zooport_codecs.formats.tinyengine.ops import var_type
from zooport_codecs.formats.tinyengine.training import parameter_values, scales_of
from zooport_codecs.graph import Net, Node, Tensor, Value


class TinyEngineDialect(Dialect):
    def __init__(self, net: Net) -> None:
        super().__init__(net)
        self.parameters = parameter_values(net)
        self.scales = scales_of(net)

    def constant(self, value: Value) -> Tensor | None:
        """Return an inline constant's tensor. Params do not count, as training changes them."""
        return value.const if var_type(value) == "constant" else None


TinyMatch: TypeAlias = Match[TinyEngineDialect]


def is_scalar(tensor: Tensor) -> bool:
    return tensor.size == 1


def sizes(value: Value | None) -> list[int]:
    """Return the shape, which in this format is always known."""
    return [size for size in (value and value.shape) or () if type(size) is int]


def channel_range(m: TinyMatch, cut: Node) -> list[int]:
    """Return the channel range that a `strided_slice` keeps. Decline if it cuts anything else."""
    before, after, begin = sizes(cut.input(0)), sizes(cut.output), cut.attrs.get("begin")
    match before, after, begin:
        case [n, _, h, w], [_, count, _, _], [0, int(first), 0, 0] if after == [n, count, h, w]:
            m.require(is_plain_slice(cut) and first >= 0, "the slice is not a plain range")
            return [first, first + count]
    return m.decline("the slice cuts more than channels")


def is_plain_slice(cut: Node) -> bool:
    return cut.attrs.get("strides") in ([1], [1] * 4, None) and cut.attrs.get("axes") is None
