"""Matching weights against `weights_exclude`. The default passes preserve the names that match."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from zooport_codecs.graph import Node, Tensor, Value

MIN_ELEMENTS = 1024
_FLOATS = ("float16", "bfloat16", "float32", "float64")


def is_large_weight(tensor: Tensor) -> bool:
    """Return whether `--weights` would narrow `tensor`, if a layer reads it."""
    return tensor.dtype in _FLOATS and tensor.size >= MIN_ELEMENTS and len(tensor.shape) > 1


def excluding(patterns: Sequence[str], weight: Value, layers: Iterable[Node] = ()) -> list[str]:
    """Return the patterns that match `weight`, a node that reads it, or one of `layers`."""
    nodes = [*(node for node, _ in weight.uses), *layers]
    names = [weight.name, *(node.name or node.output.name for node in nodes if node.outputs)]
    return [pattern for pattern in patterns if any(fnmatchcase(name, pattern) for name in names)]
