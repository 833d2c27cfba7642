"""The editor that TOSA's steps get, and their registry."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from zooport.migrations.steps import NodeEditor, Steps
from zooport.rewrite.editor import Declined
from zooport_codecs.formats.tosa import types
from zooport_codecs.formats.tosa.attributes import is_default
from zooport_codecs.formats.tosa.wire import MAX_VECTOR
from zooport_codecs.graph import ArrayTensor, Node, Tensor, Value, dtypes

CONVOLUTIONS = "CONV2D CONV3D DEPTHWISE_CONV2D TRANSPOSE_CONV2D"


class Site(NodeEditor):
    """An editor for one TOSA operator. Every value that it adds has a type and a shape."""

    def inputs(self, count: int) -> list[Value]:
        values = [value for value in self.root.inputs if value is not None]
        self.require(len(values) == count, f"it has {len(values)} inputs, not {count}")
        return values

    def sizes(self, value: Value, rank: int) -> list[int]:
        shape = types.static_shape(value)
        self.require(len(shape) == rank, f"{value.name!r} has rank {len(shape)}, not {rank}")
        return shape

    def vector(self, name: str, length: int) -> list[Any]:
        numbers = list(self.root.attrs.get(name, ()))
        self.require(len(numbers) == length, f"its {name} has {len(numbers)} numbers, not {length}")
        return numbers

    def numbers_of(self, value: Value) -> list[int]:
        tensor = self.known(value.const, f"{value.name!r} is not a constant")
        is_list = tensor.carrier.kind == "i" and tensor.size <= MAX_VECTOR
        self.require(is_list, f"{value.name!r} is not a list of integers")
        return list(tensor.read(0, tensor.size).tolist())

    def set_attrs(self, **attrs: Any) -> None:
        """Set attributes as the decoder would, which leaves out those at their default."""
        for name, content in attrs.items():
            if is_default(content):
                self.root.attrs.pop(name, None)
            else:
                self.root.attrs[name] = content

    def shape_const(self, role: str, numbers: Sequence[int]) -> Value:
        value = self.const(typed(numbers, "int64", role), role=role)
        value.extras["type"] = types.SHAPE_TENSOR
        return value

    def before(
        self,
        op: str,
        inputs: list[Value],
        shape: Sequence[Any] | None,
        dtype: str = "",
        **attrs: Any,
    ) -> Value:
        """Add an operator for the root to read. Its result is named after its first input."""
        result = Value(f"{inputs[0].name}_{op.lower()}", dtype or inputs[0].dtype, shape)
        given = {name: content for name, content in attrs.items() if not is_default(content)}
        return self.add(Node(op, inputs, [result], given)).output

    def reshape(self, source: Value, shape: list[int]) -> Value:
        return self.before("RESHAPE", [source], shape, new_shape=shape)

    def reshape_result(self, shape: list[int]) -> None:
        """Make the root yield `shape`, and reshape that to the result that it had."""
        result = self.root.output
        inner = Value(self.name_for(self.root.op.lower()), result.dtype, shape)
        self.root.set_output(0, inner)
        self.add(Node("RESHAPE", [inner], [result], {"new_shape": types.static_shape(result)}))


# A step is registered under the version that it leads to.
STEPS = Steps[str, Site]()


def typed(numbers: Sequence[float], dtype: str | None, what: str) -> Tensor:
    """Return `numbers` in `dtype`. Floats are rounded to it, and integers must fit."""
    if dtype is None:
        raise Declined(f"the type of its {what} is unknown")
    if dtypes.is_float(dtype):
        with np.errstate(over="ignore"):
            return ArrayTensor(np.array(numbers, np.float32).astype(dtypes.to_numpy(dtype)))
    low, high = limits(dtype)
    for number in numbers:
        if not low <= number <= high:
            raise Declined(f"its {what} of {number} does not fit {dtype}")
    return types.converted(ArrayTensor(np.array(numbers, np.int64)), dtype, what)


def limits(dtype: str) -> tuple[int, int]:
    """Return the least and the greatest number of an integer or boolean type."""
    count = 2 if dtype == "bool" else 1 << dtypes.lookup(dtype).bits
    low = -count // 2 if dtype.startswith("int") else 0
    return low, low + count - 1
