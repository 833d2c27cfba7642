"""The rewrite engine's view of a TOSA net, including where each version keeps parameters."""

from __future__ import annotations

from typing import Any, TypeAlias

from zooport.rewrite import Dialect, Match
from zooport_codecs.formats.tosa import order
from zooport_codecs.formats.tosa.versions import since
from zooport_codecs.graph import Net, Node, Value, dtypes

_MAX_NUMBERS = 128  # two for each axis
_MAY_HAVE_EFFECTS = frozenset(
    {"CUSTOM", "COND_IF", "WHILE_LOOP", "VARIABLE", "VARIABLE_WRITE", "ASSERT_EQUAL_SHAPE"}
)


class TosaDialect(Dialect):
    copy_op = "IDENTITY"

    def __init__(self, net: Net) -> None:
        super().__init__(net)
        self._has_operands = since(net.extras["layouts"][0], "1.0")

    def domain(self, node: Node) -> str:
        """Return the domain. Nodes that use variables match no pattern, as their order matters."""
        values = filter(None, (*node.inputs, *node.outputs))
        is_stateful = any(v.extras.keys() & {"variable", "writes", "outer"} for v in values)
        return "stateful" if is_stateful else node.domain

    def is_removable(self, node: Node) -> bool:
        return bool(node.outputs) and node.op not in _MAY_HAVE_EFFECTS

    def finish(self) -> None:
        for graph in self.net.walk():
            order.forget(graph)

    def numbers(self, node: Node, name: str) -> list[Any] | None:
        """Return the attribute `name`, or the second input in versions that put the list there."""
        return self._listed(node.input(1)) if len(node.inputs) > 1 else node.attrs.get(name, [])

    def input_zero_point(self, node: Node) -> float | None:
        if self._has_operands:
            return self._scalar(node.input(3))
        return float(node.attrs.get("quant_info", node.attrs).get("input_zp", 0))

    def pad_value(self, pad: Node) -> float | None:
        if self._has_operands:
            return self._scalar(pad.input(2))
        fill = pad.attrs.get(
            "pad_const_fp" if dtypes.is_float(pad.output.dtype) else "pad_const_int", 0
        )
        zero_point: int = pad.attrs.get("quant_info", {}).get("input_zp", 0)
        return fill + zero_point if isinstance(fill, int | float) else None

    def _listed(self, value: Value | None) -> list[Any] | None:
        tensor = None if value is None else self.constant(value)
        if tensor is None or tensor.size > _MAX_NUMBERS:
            return None
        return list(tensor.numpy().ravel().tolist())

    def _scalar(self, value: Value | None) -> float | None:
        numbers = self._listed(value)
        return float(numbers[0]) if numbers and len(numbers) == 1 else None


TosaMatch: TypeAlias = Match[TosaDialect]
