"""What callers see of a model: its inputs and outputs."""

from __future__ import annotations

from typing import Any, NamedTuple

from zooport.options import ModelOptions
from zooport_codecs.graph import Dim, Net, Shape, Value

_ELEMENT_FIELDS = ("optional_type", "sequence_type")


class Port(NamedTuple):
    """An input or output. `dtype` and `shape` are those of the tensors in its `containers`."""

    name: str
    containers: tuple[str, ...]
    dtype: str | None
    shape: Shape | None
    has_default: bool

    @property
    def type(self) -> str:
        return " of ".join([*self.containers, self.dtype or "unknown"])


def port(value: Value) -> Port:
    from zooport_codecs.formats.onnx.tensors import DTYPES

    containers, dtype, shape = [], value.dtype, value.shape
    kind: dict[str, Any] = value.extras.get("type", {})
    while field := next((field for field in _ELEMENT_FIELDS if field in kind), None):
        containers.append(field.removesuffix("_type"))
        kind = kind[field].get("elem_type", {})
    if "map_type" in kind:
        containers.append("map")
        dtype = DTYPES.get(kind["map_type"].get("key_type", 0))
    elif containers and "tensor_type" in kind:
        tensor = kind["tensor_type"]
        dtype = DTYPES.get(tensor.get("elem_type", 0))
        dims = tensor["shape"].get("dim", ()) if "shape" in tensor else None
        shape = (
            None if dims is None else tuple(d.get("dim_value", d.get("dim_param")) for d in dims)
        )
    has_default = value.const is not None or "sparse" in value.extras
    return Port(value.name, tuple(containers), dtype, shape, value.is_input and has_default)


def is_fixed(dim: Dim) -> bool:
    return isinstance(dim, int) and dim >= 0


def open_inputs(net: Net) -> list[Value]:
    """The inputs that a caller can give. Before IR version 4, those with defaults are weights."""
    overridable = net.extras.get("ir_version", 0) >= 4
    return [value for value in net.graph.inputs if overridable or value.const is None]


class Interface:
    def __init__(self, net: Net) -> None:
        self.inputs = [port(value) for value in open_inputs(net)]
        self.outputs = [port(value) for value in net.graph.outputs]
        self._weights = {value.name for value in net.graph.inputs} - {p.name for p in self.inputs}

    def change(self, net: Net, options: ModelOptions) -> str:
        """How the interface of `net` differs from this one, if it does."""
        new = Interface(net)
        inputs = [p for p in new.inputs if not (p.name in self._weights and p.has_default)]
        for side, before, after in (
            ("input", self.inputs, inputs),
            ("output", self.outputs, new.outputs),
        ):
            names, others = [p.name for p in before], [p.name for p in after]
            if names != others:
                return f"the {side}s {names} became {others}"
            for was, now in zip(before, after, strict=True):
                if was.dtype and was.type != now.type:
                    return f"the {side} {was.name!r} is {now.type}, not {was.type}"
        for was, now in zip(self.inputs, inputs, strict=True):
            if was.has_default != now.has_default:
                return (
                    f"the input {was.name!r} {'lost its' if was.has_default else 'has a'} default"
                )
            if not _accepts_as_much(was, now, options):
                return f"the input {was.name!r} has the shape {now.shape}, not {was.shape}"
        return ""


def _accepts_as_much(was: Port, now: Port, options: ModelOptions) -> bool:
    if was.shape == now.shape or now.shape == options.input_shapes.get(was.name, was.shape):
        return True
    if was.shape is None or now.shape is None or len(was.shape) != len(now.shape):
        return False
    # Fixing one size can fix others that are tied to it; the runtime checks the numbers.
    fixing = bool(options.dim or options.input_shapes)
    pairs = zip(was.shape, now.shape, strict=True)
    return all(old == new or (fixing and not is_fixed(old)) for old, new in pairs)
