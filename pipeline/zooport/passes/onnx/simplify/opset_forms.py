"""Reading and writing nodes whose form depends on the opset."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.dialects.onnx.shapes.facts import NOT_INFERRED, Call
from zooport.dialects.onnx.shapes.sizes import Size, Sizes
from zooport_codecs.graph import Array, Node, Value

T = TypeVar("T")


def read(m: OnnxMatch, node: Node, reader: Callable[[Call], T]) -> T:
    """Return `reader` applied to the facts of `node`. Decline if too little is known."""
    try:
        return reader(m.dialect.call(node))
    except NOT_INFERRED:
        m.decline("a parameter or a shape is unknown")


def shape_of(m: OnnxMatch, value: Value | None, rank: int | None = None) -> Sizes:
    shape = m.known(m.dialect.shape(value) if value else None, "a rank is unknown")
    m.require(rank in (None, len(shape)), "a tensor has another rank")
    return shape


def maker(m: OnnxMatch, value: Value | None, *ops: str) -> Node | None:
    """Return the producer of `value`, if it is one of these standard operators."""
    node = value and value.producer
    return node if node and node.op in ops and not m.dialect.domain(node) else None


def only_reader(m: OnnxMatch, value: Value, *ops: str) -> Node | None:
    """Return the only reader of `value`, if it is in the same graph and is one of `ops`."""
    if not has_one_reader(value):
        return None
    node, _ = next(iter(value.uses))
    fits = node.op in ops and node.graph is value.graph and not m.dialect.domain(node)
    return node if fits else None


def int64(numbers: Sequence[Size]) -> Array:
    return np.array(numbers, np.int64)


def with_axes(m: OnnxMatch, op: str, x: Value, axes: Sequence[int]) -> Value:
    """Build a Squeeze or an Unsqueeze in the form that the model's opset requires."""
    if m.dialect.opset < 13:
        return m.node(op, x, attrs={"axes": list(axes)})
    return m.node(op, x, int64(axes))


def split(m: OnnxMatch, x: Value, axis: int, lengths: Sequence[int]) -> list[Value]:
    if m.dialect.opset < 13:
        return m.multi("Split", x, outputs=len(lengths), attrs={"axis": axis, "split": [*lengths]})
    return m.multi("Split", x, int64(lengths), outputs=len(lengths), attrs={"axis": axis})


def has_one_reader(value: Value) -> bool:
    return len(value.uses) == 1 and not value.is_exposed


def freed_with(node: Node, limit: int, through: Callable[[Node], bool] | None = None) -> list[Node]:
    """Return `node` and up to about `limit` nodes that would be unused without it.

    Each comes before the nodes that it reads. Only nodes for which `through` holds are included.
    """
    freed = [node]
    reads: dict[Node, int] = {}
    for reader in freed:  # the loop appends to `freed`
        if len(freed) > limit:
            break
        for value in reader.inputs:
            producer = value.producer if value else None
            if producer is None or producer.graph is not node.graph:
                continue
            reads[producer] = reads.get(producer, 0) + 1
            results = [result for result in producer.outputs if result]
            is_last = reads[producer] == sum(len(x.uses) + x.is_exposed for x in results)
            if is_last and (through is None or through(producer)):
                freed.append(producer)
    return freed
