"""A step to one version, and the edits that steps are made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from zooport.rewrite import Journal
from zooport_codecs.errors import ModelError
from zooport_codecs.formats.tosa import types
from zooport_codecs.formats.tosa.attributes import is_default
from zooport_codecs.formats.tosa.wire import MAX_VECTOR
from zooport_codecs.graph import ArrayTensor, Graph, Net, Node, Tensor, Value, dtypes

CONVOLUTIONS = "CONV2D|CONV3D|DEPTHWISE_CONV2D|TRANSPOSE_CONV2D"

NodeEdit: TypeAlias = Callable[[Node], None]
NetEdit: TypeAlias = Callable[[Net, Journal], None]


class Step:
    """Edits that run in the order of their definition, each over the whole net.

    Unlike rules they cannot be skipped or decline: an edit converts its node or raises ModelError.
    """

    def __init__(self, version: str) -> None:
        self.version = version
        self._edits: list[NetEdit] = []

    def on(self, ops: str) -> Callable[[NodeEdit], NodeEdit]:
        """Add an edit for the operators in `ops`, which is like "PAD" or "PAD|TILE"."""
        names = frozenset(ops.split("|"))

        def add(edit: NodeEdit) -> NodeEdit:
            def edit_all(net: Net, journal: Journal) -> None:
                for node in [n for graph in net.walk() for n in graph.nodes if n.op in names]:
                    label = node.label
                    try:
                        edit(node)
                    except ModelError as error:
                        raise ModelError(f"{label}: {error}") from None

            self._edits.append(edit_all)
            return edit

        return add

    def on_net(self, edit: NetEdit) -> NetEdit:
        self._edits.append(edit)
        return edit

    def edit(self, net: Net, journal: Journal) -> None:
        for edit in self._edits:
            edit(net, journal)

    def apply(self, net: Net, journal: Journal) -> None:
        try:
            self.edit(net, journal)
        except ModelError as error:
            raise ModelError(f"cannot be migrated to TOSA {self.version}: {error}") from None


def require(condition: object, reason: str) -> None:
    if not condition:
        raise ModelError(reason)


def inputs(node: Node, count: int) -> list[Value]:
    values = [value for value in node.inputs if value is not None]
    require(len(values) == count, f"it has {len(values)} inputs, not {count}")
    return values


def sizes(value: Value, rank: int) -> list[int]:
    shape = types.static_shape(value)
    require(len(shape) == rank, f"{value.name!r} has rank {len(shape)}, not {rank}")
    return shape


def vector(node: Node, name: str, length: int) -> list[Any]:
    numbers = list(node.attrs.get(name, ()))
    require(len(numbers) == length, f"its {name} has {len(numbers)} numbers, not {length}")
    return numbers


def numbers_of(value: Value) -> list[int]:
    if value.const is None:
        raise ModelError(f"{value.name!r} is not a constant")
    is_list = value.const.carrier.kind == "i" and value.const.size <= MAX_VECTOR
    require(is_list, f"{value.name!r} is not a list of integers")
    return list(value.const.read(0, value.const.size).tolist())


def set_attrs(node: Node, **attrs: Any) -> None:
    """Set attributes as the decoder would, which leaves out those at their default."""
    for name, content in attrs.items():
        if is_default(content):
            node.attrs.pop(name, None)
        else:
            node.attrs[name] = content


def typed(numbers: Sequence[float], dtype: str | None, what: str) -> Tensor:
    """`numbers` in `dtype`. Floats are rounded to it, and integers must fit."""
    if dtype is None:
        raise ModelError(f"the type of its {what} is unknown")
    if dtypes.is_float(dtype):
        with np.errstate(over="ignore"):
            return ArrayTensor(np.array(numbers, np.float32).astype(dtypes.to_numpy(dtype)))
    low, high = limits(dtype)
    for number in numbers:
        require(low <= number <= high, f"its {what} of {number} does not fit {dtype}")
    return types.converted(ArrayTensor(np.array(numbers, np.int64)), dtype, what)


def limits(dtype: str) -> tuple[int, int]:
    count = 2 if dtype == "bool" else 1 << dtypes.lookup(dtype).bits
    low = -count // 2 if dtype.startswith("int") else 0
    return low, low + count - 1


def graph_of(node: Node) -> Graph:
    assert node.graph is not None
    return node.graph


def constant(node: Node, role: str, tensor: Tensor) -> Value:
    """A new constant for `node` to read."""
    return graph_of(node).declare(Value.constant(f"{node.output.name}_{role}", tensor))


def shape_constant(node: Node, role: str, numbers: Sequence[int]) -> Value:
    value = constant(node, role, typed(numbers, "int64", role))
    value.extras["type"] = types.SHAPE_TENSOR
    return value


def set_inputs(node: Node, values: Sequence[Value]) -> None:
    """Change what `node` reads, and let go of the constants that only it needed."""
    old = list(node.inputs)
    node.set_inputs(values)
    for value in old:
        if value is not None and value.const is not None and not value.is_used:
            graph_of(node).undeclare(value)


def before(
    node: Node, op: str, source: Value, shape: Sequence[Any], dtype: str = "", **attrs: Any
) -> Value:
    """The result of a new operator on `source`, placed for `node` to read."""
    result = Value(f"{source.name}_{op.lower()}", dtype or source.dtype, shape)
    set_attrs(graph_of(node).add(Node(op, [source], [result]), at=node), **attrs)
    return result


def reshape(node: Node, source: Value, shape: list[int]) -> Value:
    return before(node, "RESHAPE", source, shape, new_shape=shape)


def reshape_result(node: Node, shape: list[int]) -> None:
    """Make `node` yield `shape`, and reshape that to the result that it had."""
    result = node.output
    inner = Value(f"{result.name}_{node.op.lower()}", result.dtype, shape)
    node.set_output(0, inner)
    attrs = {"new_shape": types.static_shape(result)}
    graph_of(node).add(Node("RESHAPE", [inner], [result], attrs), at=node)
