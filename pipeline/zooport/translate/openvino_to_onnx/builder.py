"""The builder that every OpenVINO operator's translation is given.

OpenVINO's runtime infers types and shapes itself, and the ports of a file may misstate them. So the
builder answers such questions from the ONNX graph that it has built so far.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from zooport.dialects.onnx.shapes.inference import Inference
from zooport.migrations.openvino import opsets
from zooport.translate.builder import FIX_SIZES
from zooport.translate.layouts import Layout
from zooport.translate.onnx_builder import OPSET, WIDE_QDQ_OPSET, Indices, OnnxBuilder, int64
from zooport.translate.openvino_to_onnx.weights import Weights, storable
from zooport.translate.table import Table
from zooport_codecs.formats.openvino.types import dtype_of
from zooport_codecs.graph import Array, Graph, Net, Node, Tensor, Value, derived, dtypes

TABLE: Table[FromOpenVino] = Table()

# Numbers of these types are held as float32, which is what OpenVINO's CPU runtime computes in.
HALF_FLOATS = ("float16", "bfloat16")
MAX_READ_ELEMENTS = 1 << 22  # of a constant that is not a weight, such as a range or a shape


class FromOpenVino(OnnxBuilder):
    """Translates one graph of an IR into an ONNX graph."""

    # Walking the source

    def key(self, node: Node) -> str:
        """Return the table's name in any case, as the runtime does, or mark an extension."""
        if opsets.opset_number(node.version) is None:
            return f"{node.version}:{node.op}"
        return self._by_lower_case.get(node.op.lower(), node.op)

    @cached_property
    def _by_lower_case(self) -> dict[str, str]:
        return {op.lower(): op for op in self.table.entries}

    def check(self, node: Node) -> None:
        is_known = (opsets.opset_number(node.version) or 0) <= opsets.NEWEST
        self.require(is_known, f"{node.version} is newer than any that zooport knows")
        rule = self.text(node, "auto_broadcast", "numpy")
        self.require(rule in ("numpy", "none", "explicit"), f"{rule} broadcasting")

    def translate(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            try:
                super().translate([node])
            except (ValueError, IndexError, ZeroDivisionError) as error:
                # Nothing has validated the layer, as the runtime would on loading it.
                self.obstacles.add(self.key(node), f"{node.label} is malformed: {error}")
                for output in filter(None, node.outputs):
                    self.put(output, Value(output.name, output.dtype))

    def version(self, node: Node) -> int:
        """Return the first operator set that has the definition which `node` follows."""
        tagged = opsets.opset_number(node.version) or 1
        return opsets.selected(node.op, tagged) or opsets.definitions(node.op)[0]

    def operands(self, node: Node, count: int | None = None) -> list[Value]:
        """Return the counterparts of the first `count` inputs, or of all."""
        return [self.get(source) for source in self.inputs(node, count)]

    def put(self, source: Value, result: Value, layout: Layout = None) -> None:
        super().put(source, result, layout)
        if source.shape:  # a port without sizes is a scalar or of unknown rank
            self._stated_shapes[result] = [n if isinstance(n, int) else None for n in source.shape]

    def get(self, source: Value, layout: Layout = None) -> Value:
        if source.const is not None and not self._made.get(source):
            is_readable = source.const.dtype == source.dtype
            self.require(is_readable, f"constants of type {source.dtype}")
            self.put(source, self.add_weights(Weights(storable(source.const), source.name)))
        return super().get(source)

    def forget(self, source: Value) -> None:
        """Note that the counterpart of `source` now holds something else, after a fusion."""
        del self._made[source]

    def finish(self) -> Net:
        _remove_unused(self.graph)
        return super().finish()

    # Attributes, which are all text

    def text(self, node: Node, key: str, default: str | None = None) -> str:
        text = self.known(node.attrs.get(key, default), f"it has no {key}")
        return str(text).strip().lower()

    def flag(self, node: Node, key: str, default: bool = False) -> bool:
        return self.text(node, key, str(default)) in ("true", "1")

    def floats(self, node: Node, key: str) -> list[float]:
        return [float(item) for item in self.text(node, key, "").split(",") if item.strip()]

    def ints(self, node: Node, key: str) -> list[int]:
        numbers = self.floats(node, key)  # some files have `1.0,1.0`
        self.require(all(number.is_integer() for number in numbers), f"its {key} is not whole")
        return [int(number) for number in numbers]

    def number(self, node: Node, key: str, default: float | None = None) -> float:
        return self.known(next(iter(self.floats(node, key)), default), f"it has no {key}")

    def integer(self, node: Node, key: str, default: int | None = None) -> int:
        return self.known(next(iter(self.ints(node, key)), default), f"it has no {key}")

    def element_type(self, node: Node, key: str, default: str | None = None) -> str:
        """Return the type in which numbers of the type that an attribute names are held."""
        dtype = self.known(dtype_of(self.text(node, key, default)), f"its {key} is dynamic")
        return "float32" if dtype in HALF_FLOATS else dtype

    # What is known of a value of the translation

    @cached_property
    def _inference(self) -> Inference:
        if self.parent:
            return self.parent._inference
        return Inference(OPSET, lambda node: node.domain, _constant)

    @cached_property
    def _stated_shapes(self) -> dict[Value, list[int | None]]:
        return self.parent._stated_shapes if self.parent else {}

    def dtype(self, value: Value) -> str:
        dtype = self.known(self._inference.facts(value).dtype, "the type of an input is unknown")
        return "float32" if dtype in HALF_FLOATS and not value.is_input else dtype

    def shape(self, value: Value) -> list[int | None] | None:
        """Return the sizes that can be inferred, filled in from the source's port."""
        inferred, stated = self._inference.facts(value).shape, self._stated_shapes.get(value)
        if inferred is None:
            return stated
        if stated is None or len(stated) != len(inferred):
            stated = [None] * len(inferred)
        pairs = zip(inferred, stated, strict=True)
        return [size if isinstance(size, int) else fallback for size, fallback in pairs]

    def sizes(self, value: Value) -> list[int | None]:
        """Return the shape of a value whose rank must be known."""
        return self.known(self.shape(value), f"the rank of an input is unknown; {FIX_SIZES}")

    def rank(self, value: Value) -> int:
        return len(self.sizes(value))

    def size(self, value: Value, axis: int) -> int:
        return self.known(self.sizes(value)[axis], f"its sizes are free; {FIX_SIZES}")

    def dims(self, value: Value, axes: Iterable[int]) -> Indices:
        """Return the sizes along `axes`, which are read at run time unless all are known."""
        places, shape = list(axes), self.shape(value)
        known = [n for axis in places if shape and (n := shape[axis]) is not None]
        if len(known) == len(places):
            return int64(known)
        return self.op("Gather", self.op("Shape", value), int64(places))

    def tensor(self, value: Value) -> Tensor | None:
        """Return the elements of `value`, lazily, if they are the same in every run."""
        node = value.producer
        if node and node.op == "Cast" and (stored := node.inputs[0]) and stored.const is not None:
            return derived.elementwise(np.asarray, self.dtype(value), stored.const)
        return self._inference.facts(value).const

    def peek(self, value: Value) -> Array | None:
        """Return the elements of `value` if they are constant and few enough to read."""
        tensor = self.tensor(value)
        return None if tensor is None or tensor.size > MAX_READ_ELEMENTS else tensor.numpy()

    def array(self, value: Value, what: str) -> Array:
        """Return a small operand that must be constant."""
        return self.known(self.peek(value), f"its {what} is computed at run time")

    def axis(self, value: Value) -> int:
        """Return the one axis that `value` holds, which may be negative."""
        return int(self.array(value, "axis").item())

    def axes(self, value: Value, of: Value) -> list[int]:
        """Return the axes of `of` that `value` lists, counted from the front."""
        listed = self.array(value, "axis").ravel().tolist()
        return [int(axis if axis >= 0 else axis + self.rank(of)) for axis in listed]

    def indices(self, value: Value) -> Indices:
        """Return a few integers as a vector of int64."""
        if (array := self.peek(value)) is not None:
            return int64(array.ravel())
        wide = self.as_type(value, "int64")
        return wide if len(self.shape(value) or ()) == 1 else self.reshape(wide, [-1])

    # Adding nodes

    def as_type(self, value: Value, dtype: str | None) -> Value:
        return value if self.dtype(value) == dtype else self.cast(value, dtype)

    def widened(self, value: Value) -> Value:
        """Return a new input or constant in the type that it is computed with."""
        return self.cast(value, "float32") if value.dtype in HALF_FLOATS else value

    def like(self, value: Value, number: float | Sequence[float] | Array) -> Array:
        """Return numbers in the type of `value`."""
        return np.asarray(number, dtypes.to_numpy(self.dtype(value)))

    def unsqueeze(self, value: Value, *axes: int) -> Value:
        return self.op("Unsqueeze", value, int64(axes)) if axes else value

    def squeeze(self, value: Value, *axes: int) -> Value:
        return self.op("Squeeze", value, int64(axes)) if axes else value

    def scalar(self, value: Value | Array) -> Value:
        value = value if isinstance(value, Value) else self.const(value)
        return value if self.shape(value) == [] else self.reshape(value, [])

    def count_to(self, stop: Indices) -> Value:
        return self.op("Range", int64(0), self.scalar(stop), int64(1))

    def per_channel(self, vector: Value, x: Value) -> Value:
        """Return `vector` in the shape that broadcasts along axis 1 of `x`."""
        return self.reshaped(vector, [-1, *[1] * (self.rank(x) - 2)])

    # Weights

    @cached_property
    def weights(self) -> dict[Value, Weights]:
        """The stored form of each value that holds weights."""
        return self.parent.weights if self.parent else {}

    def add_weights(self, weights: Weights) -> Value:
        """Add `weights` as they are stored, and return the numbers that they stand for."""
        if weights.tensor.dtype in ("int4", "uint4"):
            self.need_opset(WIDE_QDQ_OPSET)
        if weights.scale is None:
            value = self.widened(self.const(weights.tensor, weights.name))
        elif constant := weights.as_constant():
            value = self.widen(constant, weights.name)
        else:
            rows = self.add_weights(weights.reshaped([weights.scale.size, -1]))
            value = self.reshape(rows, weights.tensor.shape)
        self.weights[value] = weights
        return value

    def reshaped(self, value: Value, sizes: Sequence[int]) -> Value:
        """Reshape a value. Weights are stored in the new shape, where readers expect them."""
        weights = self.weights.get(value)
        if weights is None or weights.axis is not None:
            return self.reshape(value, sizes)
        return self.add_weights(weights.reshaped(sizes))

    def transposed(self, value: Value, axes: Sequence[int]) -> Value:
        """Transpose a value. 16-bit float weights are stored in the new order.

        The passes would leave their Transpose, since they keep the Cast that it follows.
        """
        weights = self.weights.get(value)
        if weights is None or weights.tensor.dtype not in HALF_FLOATS:
            return self.transpose(value, axes)
        return self.add_weights(Weights(derived.transposed(weights.tensor, axes), weights.name))

    # State, by the name of its variable

    @cached_property
    def state_inputs(self) -> dict[str, Value]:
        return {}

    @cached_property
    def assigned(self) -> dict[str, Value]:
        return {}


def _constant(value: Value) -> Tensor | None:
    return None if value.is_input else value.const


def _remove_unused(graph: Graph) -> None:
    """Remove what was built for operands that were then read as numbers, or stored otherwise."""
    for node in reversed(graph.nodes):
        if node.is_used:
            for body in node.graphs:
                _remove_unused(body)
        else:
            graph.remove(node)
    for value in graph.declared:
        if not (value.is_used or value.is_input):
            graph.undeclare(value)
