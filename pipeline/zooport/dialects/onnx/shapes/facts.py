"""The inferred facts about a value, and about the operands of a node."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from zooport.dialects.onnx.shapes.sizes import Size, Sizes, unknown
from zooport_codecs.graph import Array, ArrayTensor, Node, Tensor
from zooport_codecs.graph.dtypes import NATIVE

MAX_ITEMS = 64  # integer tensors up to this size are followed element by element
MAX_FILL_ELEMENTS = 1 << 16  # larger constants are not read to see if they repeat one number
SYMBOLIC_TYPES = ("int64", "int32", "bool")

F = TypeVar("F", bound=Callable[..., object])


class Unknown(ValueError):
    """Too little is known to go on."""


class Members(NamedTuple):
    """The type and shape that every tensor of a sequence has."""

    dtype: str
    shape: tuple[int | None, ...]


NO_MEMBERS = Members("", ())


class Facts:
    """The type, shape and contents that a value has in every run. `const` may be a lazy tensor."""

    __slots__ = ("_fill", "_items", "const", "dtype", "members", "shape")

    def __init__(
        self,
        dtype: str | None = None,
        shape: Sizes | None = None,
        const: Tensor | None = None,
        items: Sizes | None = None,
        members: Members | None = None,
    ) -> None:
        self.dtype, self.shape, self.const, self._items = dtype, shape, const, items
        self.members = members
        self._fill: Tensor | Literal[False] | None = False  # until it is looked for

    @classmethod
    def of(cls, tensor: Tensor) -> Facts:
        return cls(tensor.dtype, tensor.shape, tensor)

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        shape: Any = self.shape
        for size in shape or ():
            if type(size) is not int:
                return None
        return shape  # type: ignore[no-any-return]

    @property
    def items(self) -> Sizes | None:
        """The elements of a small integer or boolean tensor, in row-major order."""
        if self._items is None and self.dtype in SYMBOLIC_TYPES:
            shape = self.static_shape
            if shape is None or (count := math.prod(shape)) > MAX_ITEMS:
                return None
            if self.const is not None:
                self._items = tuple(map(int, self.const.read(0, count).tolist()))
            else:
                self._items = tuple(unknown_item(self.dtype) for _ in range(count))
        return self._items

    @property
    def fill(self) -> Tensor | None:
        """The one scalar that a constant repeats bit for bit, or None."""
        if self._fill is False:
            tensor, self._fill = self.const, None
            if tensor and tensor.dtype in NATIVE and 0 < tensor.size <= MAX_FILL_ELEMENTS:
                flat = tensor.read(0, tensor.size)
                if flat.tobytes() == flat[:1].tobytes() * tensor.size:
                    self._fill = ArrayTensor(flat[0])
        return self._fill

    def array(self) -> Array:
        """Return the items, in the value's shape."""
        if self.items is None:
            raise Unknown
        return np.array(self.items, object).reshape(self.static_shape)


def unknown_item(dtype: str | None) -> Size:
    return unknown(0, 1) if dtype == "bool" else unknown(-math.inf, math.inf)


class Call:
    """A node with the facts of its inputs. Asking for what is not known raises Unknown."""

    __slots__ = ("attrs", "inputs", "node", "opset")

    def __init__(self, node: Node, inputs: list[Facts | None], opset: int) -> None:
        self.node, self.attrs, self.inputs, self.opset = node, node.attrs, inputs, opset

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def input(self, index: int) -> Facts:
        facts = self.inputs[index] if index < len(self.inputs) else None
        if facts is None:
            raise Unknown
        return facts

    def shape(self, index: int = 0) -> Sizes:
        if (shape := self.input(index).shape) is None:
            raise Unknown
        return shape

    def const(self, index: int) -> Tensor:
        if (tensor := self.input(index).const) is None:
            raise Unknown
        return tensor

    def items(self, index: int, attribute: str = "") -> Sizes:
        """Return the integers in input `index`, or in an older opset's `attribute`, or ()."""
        if attribute in self.attrs:
            return tuple(self.attrs[attribute])
        if not self.has(index):
            return ()
        if (items := self.input(index).items) is None:
            raise Unknown
        return items

    def ints(self, index: int, attribute: str = "") -> list[int]:
        """Return `items` as plain integers. Raise Unknown if one is symbolic."""
        items = self.items(index, attribute)
        numbers = [item for item in items if isinstance(item, int)]
        if len(numbers) < len(items):
            raise Unknown
        return numbers

    def axis(self, default: int = 0) -> int:
        """Return the `axis` attribute, counted from the front of the first input."""
        return normalise([self.attrs.get("axis", default)], len(self.shape()))[0]


def normalise(axes: Sequence[int], rank: int) -> list[int]:
    """Return `axes`, counted from the front."""
    result = [axis % rank for axis in axes if -rank <= axis < rank]
    if len(set(result)) != len(axes):
        raise ValueError("an axis is repeated or out of range")
    return result


def for_ops(table: dict[str, Any], ops: str) -> Callable[[F], F]:
    """Return a decorator that registers a function in `table` for the space-separated `ops`."""

    def register(function: F) -> F:
        table.update(dict.fromkeys(ops.split(), function))
        return function

    return register


# Gives the shape of every output, or a list with one for each.
ShapeRule: TypeAlias = Callable[[Call], Sizes | list[Sizes]]

# What the rules raise when too little is known, or a node is invalid, as in a branch never taken.
NOT_INFERRED = (ValueError, LookupError, TypeError, ArithmeticError)
