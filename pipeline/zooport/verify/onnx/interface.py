"""Checking that code that calls an ONNX net can call its result in the same way."""

from __future__ import annotations

from collections.abc import Container

from zooport.dialects.runtime import Port, is_fixed
from zooport.options import ModelOptions
from zooport.verify.harness import Entry


def change(old: Entry, new: Entry, weights: Container[str], options: ModelOptions) -> str:
    """Return how the interface changed, if it did. `weights` were only listed as inputs."""
    inputs = [port for port in new.inputs if not (port.name in weights and port.has_default)]
    for side, before, after in (
        ("input", old.inputs, inputs),
        ("output", old.outputs, new.outputs),
    ):
        names, others = [port.name for port in before], [port.name for port in after]
        if names != others:
            return f"the {side}s {names} became {others}"
        for was, now in zip(before, after, strict=True):
            if was.dtype and was.type != now.type:
                return f"the {side} {was.name!r} is {now.type}, not {was.type}"
    for was, now in zip(old.inputs, inputs, strict=True):
        if was.has_default != now.has_default:
            return f"the input {was.name!r} {'lost its' if was.has_default else 'has a'} default"
        if not _accepts_as_much(was, now, options):
            return f"the input {was.name!r} has the shape {now.shape}, not {was.shape}"
    return ""


def _accepts_as_much(was: Port, now: Port, options: ModelOptions) -> bool:
    """Return whether the input takes the same shapes, apart from the sizes that `options` fix."""
    if was.shape == now.shape or now.shape == options.input_shapes.get(was.name, was.shape):
        return True
    if was.shape is None or now.shape is None or len(was.shape) != len(now.shape):
        return False
    # Fixing one size can fix others that are tied to it; the runtime checks the numbers.
    fixing = bool(options.dim or options.input_shapes)
    pairs = zip(was.shape, now.shape, strict=True)
    return all(old == new or (fixing and not is_fixed(old)) for old, new in pairs)
