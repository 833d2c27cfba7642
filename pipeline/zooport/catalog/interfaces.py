"""Finding the changes between two nets that would break a client. No runtime is needed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from zooport.catalog.model import named_tensors
from zooport.dialects.runtime import Port, is_fixed
from zooport.terminal.text import tensor_type
from zooport_codecs.formats.file import PLAIN_FILE
from zooport_codecs.graph import Net, Value

_MAX_TENSORS = 3  # named in a message


class _Call(NamedTuple):
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    by_position: bool  # whether clients may give the inputs without their names


def breaking_changes(old: Net, new: Net) -> Iterator[str]:
    """Yield each way in which code that uses `old` would fail on `new`."""
    if old.format != new.format:
        yield f"its format was {old.format}, and is {new.format}"
    elif old.graph.inputs or old.graph.nodes:
        calls = _calls(new)
        if None not in calls:  # a TFLite model with signatures can also be called without them
            calls |= _calls(Net(new.format, new.graph))
        for name, was in _calls(old).items():
            about = "" if name is None else f"signature {name!r}: "
            if name in calls:
                yield from (about + change for change in _call_changes(was, calls[name]))
            else:
                yield f"the signature {name!r} is gone"
    elif old.format != PLAIN_FILE.name:
        yield from _tensor_changes(old, new)


def _calls(net: Net) -> dict[str | None, _Call]:
    """Return the ways to call `net`, by the name of the signature if there is one."""
    if net.format == "onnx":
        from zooport.dialects.onnx.ports import input_ports, port

        return {None: _Call(input_ports(net), list(map(port, net.graph.outputs)), False)}
    if net.format == "tflite":
        from zooport.verify.tflite import entries

        return {e.name: _Call(e.inputs, e.outputs, e.name is None) for e in entries(net)}
    inputs, outputs = list(map(_port, net.graph.inputs)), list(map(_port, net.graph.outputs))
    return {None: _Call(inputs, outputs, True)}


def _port(value: Value) -> Port:
    tensor_names: list[str] = value.extras.get("names", [])  # OpenVINO binds inputs by these
    name, *aliases = [*tensor_names, value.name]
    return Port(name, value.dtype, value.shape, tuple(aliases))


def _call_changes(old: _Call, new: _Call) -> Iterator[str]:
    for side, before, after in (
        ("input", old.inputs, new.inputs),
        ("output", old.outputs, new.outputs),
    ):
        positions = []
        for was in before:
            position = next((n for n, now in enumerate(after) if was.name in now.names), None)
            if position is None:
                yield f"the {side} {was.name!r} is gone"
                continue
            positions.append(position)
            if change := _port_change(side, was, after[position]):
                yield f"the {side} {was.name!r} {change}"
        order_matters = side == "output" or old.by_position
        has_moved = len(positions) == len(before) and positions != list(range(len(positions)))
        if order_matters and has_moved:
            yield f"the {side}s are in another order"
        if side == "input":
            for position, now in enumerate(after):
                if position not in positions and not now.has_default:
                    yield f"the input {now.name!r} is new, and must be given"


def _port_change(side: str, was: Port, now: Port) -> str:
    """Return how an input or output has changed for its clients, or "" if it has not."""
    if (was.dtype and now.dtype and was.type != now.type) or not _shapes_agree(side, was, now):
        return f"was {tensor_type(was.type, was.shape)}, and is {tensor_type(now.type, now.shape)}"
    if was.quantisation != now.quantisation:
        return "has another scale or zero point"
    if was.has_default and not now.has_default:
        return "has lost its default"
    return ""


def _shapes_agree(side: str, was: Port, now: Port) -> bool:
    """Return whether an input accepts all that it did, or an output may be what it was."""
    if now.shape is None:
        return True
    if was.shape is None:
        return side == "output" or not any(map(is_fixed, now.shape))
    if len(was.shape) != len(now.shape):
        return False
    return all(
        old == new or not is_fixed(new) or (side == "output" and not is_fixed(old))
        for old, new in zip(was.shape, now.shape, strict=True)
    )


def _tensor_changes(old: Net, new: Net) -> Iterator[str]:
    """Compare files of weights alone, which clients load by their tensors' names and shapes."""
    before, after = named_tensors(old), named_tensors(new)
    gone = [name for name in before if name not in after]
    resized = [name for name in before if name in after and before[name].shape != after[name].shape]
    if gone:
        yield f"it has lost {tensors_phrase(gone)}"
    if resized:
        yield f"it has another shape for {tensors_phrase(resized)}"


def tensors_phrase(names: Sequence[str]) -> str:
    """Return a phrase that names the first few tensors, and counts the rest."""
    listed = ", ".join(map(repr, names[:_MAX_TENSORS]))
    if len(names) > _MAX_TENSORS:
        listed += f" and {len(names) - _MAX_TENSORS:,} more"
    return f"the tensor {listed}" if len(names) == 1 else f"the tensors {listed}"
