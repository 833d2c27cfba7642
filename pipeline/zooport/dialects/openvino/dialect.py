"""The rewrite engine's view of an OpenVINO net."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from zooport.rewrite import Dialect, Match
from zooport_codecs.formats.openvino.xml_layout import forget_layout
from zooport_codecs.graph import Node, Tensor, Value, derived, dtypes

FLOATS = ("float16", "float32", "float64")
_STATEFUL = ("assign", "readvalue")


class OpenVinoDialect(Dialect):
    def domain(self, node: Node) -> str:
        """Return the domain. An extension gets its own, as its operators may reuse names."""
        version = str(node.version)
        return node.domain or ("" if version.startswith("opset") else version)

    def constant(self, value: Value) -> Tensor | None:
        """Return the tensor of a Const, or of one that a Convert widens exactly to a float."""
        node = value.producer
        if node is None:
            return _stored(value)
        if node.op != "Convert" or self.domain(node) or value.dtype not in FLOATS:
            return None
        tensor = _stored(node.input(0))
        if tensor is None or tensor.dtype not in dtypes.NATIVE:
            return None
        if not np.can_cast(tensor.dtype, value.dtype):
            return None
        return derived.elementwise(np.asarray, value.dtype, tensor)

    def is_removable(self, node: Node) -> bool:
        """Return whether `node` may go. Nodes with state, and extensions, may have effects."""
        inner = [node for body in node.graphs for graph in body.walk() for node in graph.nodes]
        return bool(node.outputs) and not any(
            self.domain(each) or each.op.lower() in _STATEFUL for each in (node, *inner)
        )

    def finish(self) -> None:
        forget_layout(self.net)


def _stored(value: Value | None) -> Tensor | None:
    """Return the constant's tensor, or None if it is held only as raw bytes."""
    if value is None or value.const is None or value.const.dtype != value.dtype:
        return None
    return value.const


OpenVinoMatch: TypeAlias = Match[OpenVinoDialect]
