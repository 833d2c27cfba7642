"""The rewrite engine's view of a TFLite net: its state, and which constants are plain arrays."""

from __future__ import annotations

from zooport.rewrite import Dialect
from zooport_codecs.graph import Net, Node, Tensor, Value

# These run other subgraphs, which may assign to variables; draw from a generator; or are unknown.
_EFFECTS = ("CALL", "IF", "WHILE", "STABLEHLO_", "RANDOM_", "MULTINOMIAL", "DELEGATE", "BUILTIN_")
_METADATA_BY_NUMBER = (
    "OfflineMemoryAllocation",
    "COMPRESSION_METADATA",
    "model_control_dependencies",
)


def _obstacle(net: Net) -> str:
    """Return why the nodes and tensors of `net` must not be moved or removed, or ""."""
    for entry in net.extras.get("metadata") or ():
        if entry.get("name") in _METADATA_BY_NUMBER:
            return f"the metadata {entry['name']} names tensors or operators by number"
    if any("overwrites" in value.extras for graph in net.walk() for value in graph.values()):
        return "an operator overwrites a tensor that is in use"
    return ""


def _has_state(node: Node) -> bool:
    return any(node.extras.get("mutating_variable_inputs", ())) or any(
        value.extras.get("is_variable") or value.dtype in ("resource", "variant")
        for value in filter(None, [*node.inputs, *node.outputs])
    )


class TfliteDialect(Dialect):
    def __init__(self, net: Net) -> None:
        super().__init__(net)
        self.obstacle = _obstacle(net)

    def domain(self, node: Node) -> str:
        """Return the domain. Nodes that use state match no pattern, as rewrites reorder nodes."""
        is_free = node.outputs and all(node.outputs) and not (self.obstacle or _has_state(node))
        return node.domain if is_free else "fixed"

    def constant(self, value: Value) -> Tensor | None:
        tensor = super().constant(value)
        if tensor is None or value.extras.get("is_variable") or "sparsity" in value.extras:
            return None
        return tensor if (tensor.dtype, tensor.shape) == (value.dtype, value.shape) else None

    def is_removable(self, node: Node) -> bool:
        return not (self.domain(node) or node.op.startswith(_EFFECTS))
