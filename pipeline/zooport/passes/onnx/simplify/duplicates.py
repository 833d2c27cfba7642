"""Merging equal constants and eliminating common subexpressions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.dialects.onnx.shapes.kernels import RESHAPES
from zooport.rewrite import sweep
from zooport_codecs.graph import COMPOSITE, Graph, Node, Tensor, Value
from zooport_codecs.graph.dtypes import STRING
from zooport_codecs.graph.names import is_foreign_body

SMALL_BYTES = 1024  # constants up to this size are in memory, and are compared as they are
SAMPLE_ELEMENTS = 64

_RANDOM = frozenset(
    {"Bernoulli", "Dropout", "Multinomial"}
    | {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
)
_HASHED_EXACTLY, _SEQUENCES = (int, str, bytes), (list, tuple)
_COMMUTATIVE = frozenset({"Add", "And", "Equal", "Mul", "Or", "Xor"})


def in_scope(graph: Graph, seen: dict[Any, Any]) -> Iterator[Node]:
    """Yield every node in order. What is added to `seen` in a nested graph is dropped after it.

    A foreign body starts with nothing seen, so that merging never makes it read more outer values.
    """
    for node in graph.nodes:
        if node.domain != COMPOSITE:
            for inner in node.graphs:
                yield from _in_nested_scope(inner, seen)
        yield node


def _in_nested_scope(graph: Graph, seen: dict[Any, Any]) -> Iterator[Node]:
    hidden = {}
    if is_foreign_body(graph):
        hidden = dict(seen)
        seen.clear()
    size = len(seen)
    yield from in_scope(graph, seen)
    while len(seen) > size:
        seen.popitem()
    seen.update(hidden)


def substitute(onnx: OnnxDialect, node: Node, results: list[Value | None]) -> bool:
    """Replace the outputs of `node` by `results` and remove it. Return whether that was done.

    It is not done if keeping the outputs' names would take several Identity nodes, or the same one.
    """
    graph = node.graph
    assert graph is not None
    pairs = [(old, new) for old, new in zip(node.outputs, results, strict=True) if old and new]
    copies = sum(old.is_exposed for old, _ in pairs)  # an output keeps its name behind an Identity
    if copies > 1 or (copies and node.op == "Identity"):
        return False
    # Sizes that two nodes computed separately, as NonZero does, are now known to be equal.
    onnx.inference.is_behind |= any(onnx.shape(old) != onnx.shape(new) for old, new in pairs)
    graph.remove(node)
    for old, new in pairs:
        old.redirect(new)
        if old.is_exposed:
            graph.add(Node("Identity", [new], [old]), at=node)
    return True


@sweep
def merge_equal_nodes(onnx: OnnxDialect) -> int:
    """Compute a common subexpression once, unless it is random."""
    seen: dict[Hashable, Node] = {}
    count = 0
    for node in in_scope(onnx.net.graph, seen):
        if not (node.graphs or node.op in _RANDOM or node.op == "Constant" or onnx.domain(node)):
            first = seen.setdefault(_signature(onnx, node), node)
            count += first is not node and substitute(onnx, node, first.outputs)
    return count


def _signature(onnx: OnnxDialect, node: Node) -> Hashable:
    """Return a key that is equal for nodes that compute the same results."""
    op, outputs = node.op, node.outputs
    if (op in RESHAPES or op == "Expand") and len(outputs) == 1 and outputs[0]:
        shape = onnx.shape(outputs[0])
        if shape is not None:  # whichever operator produces that shape
            return op == "Expand", node.input(0), shape
    inputs = frozenset(node.inputs) if op in _COMMUTATIVE else tuple(node.inputs)
    attrs = node.attrs and frozenset([(k, _frozen(item)) for k, item in node.attrs.items()])
    return op, inputs, attrs or None, tuple(map(bool, outputs))


def _frozen(data: Any) -> Hashable:
    if isinstance(data, _HASHED_EXACTLY):
        return data
    if isinstance(data, _SEQUENCES):
        return tuple(map(_frozen, data))
    if isinstance(data, Tensor):
        return data.digest()
    return data.hex() if isinstance(data, float) else object()


@sweep
def merge_equal_constants(onnx: OnnxDialect) -> int:
    """Keep one of the small constants that have the same type, shape and bits."""

    def key(tensor: Tensor) -> Hashable:
        is_small = tensor.nbytes <= SMALL_BYTES
        return (tensor.dtype, tensor.shape, tensor.tobytes()) if is_small else tensor

    return _merge(onnx, key)


@sweep
def merge_equal_weights(onnx: OnnxDialect) -> int:
    """Keep one of the large constants that have the same type, shape and bits."""
    values = (value for graph in onnx.graphs() for value in graph.declared if value.uses)
    tensors = [tensor for tensor in map(onnx.constant, values) if tensor]
    keys: dict[Tensor, Hashable] = {
        tensor: () for tensor in tensors if tensor.nbytes > SMALL_BYTES and tensor.dtype != STRING
    }
    for test in (_layout, _sample, Tensor.digest):  # each test runs on fewer tensors
        keys = {tensor: (key, test(tensor)) for tensor, key in keys.items()}
        counts = Counter(keys.values())
        keys = {tensor: key for tensor, key in keys.items() if counts[key] > 1}
    return _merge(onnx, lambda tensor: keys.get(tensor, tensor)) if keys else 0


def _layout(tensor: Tensor) -> Hashable:
    return tensor.dtype, tensor.shape


def _sample(tensor: Tensor) -> Hashable:
    middle = tensor.size // 2  # the first row of an embedding is often zero
    return tensor.read(middle, min(middle + SAMPLE_ELEMENTS, tensor.size)).tobytes()


def _merge(onnx: OnnxDialect, key: Callable[[Tensor], Hashable]) -> int:
    count = 0
    scopes: dict[Graph | None, dict[Hashable, Value]] = {}
    for graph in onnx.graphs():  # outer ones first
        owner = None if is_foreign_body(graph) else graph.parent
        seen = scopes[graph] = {} if owner is None else scopes[owner.graph]
        for value in graph.declared:
            if not value.uses or value.is_exposed or (tensor := onnx.constant(value)) is None:
                continue
            first = value if onnx.is_excluded(value) else seen.setdefault(key(tensor), value)
            if first is not value:
                _make_visible(first, graph)
                value.redirect(first)
                if not value.is_input:
                    graph.undeclare(value)
                count += 1
    return count


def _make_visible(constant: Value, graph: Graph) -> None:
    """Move `constant` outwards until `graph` can read it."""
    enclosing = {graph}
    while graph.parent and graph.parent.graph:
        enclosing.add(graph := graph.parent.graph)
    while (home := constant.graph) and home not in enclosing:
        assert home.parent is not None and home.parent.graph is not None
        home.undeclare(constant)
        home.parent.graph.declare(constant)
