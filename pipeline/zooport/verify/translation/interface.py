"""Pairing the inputs and outputs of a source with those of its translation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from zooport.dialects.runtime import Port, is_fixed
from zooport.verify.harness import Entry


def without(entry: Entry, inputs: Collection[str], outputs: Collection[str] = ()) -> Entry:
    """Return `entry` without the named ports."""
    kept_in = [place for place, port in enumerate(entry.inputs) if port.name not in inputs]
    kept_out = [place for place, port in enumerate(entry.outputs) if port.name not in outputs]
    return replace(
        entry,
        inputs=[entry.inputs[place] for place in kept_in],
        input_values=[entry.input_values[place] for place in kept_in],
        outputs=[entry.outputs[place] for place in kept_out],
        output_values=[entry.output_values[place] for place in kept_out],
    )


def frozen_defaults(source: Entry, result: Entry) -> set[str]:
    """Return the source's inputs whose defaults became constants, as only ONNX has defaults."""
    kept = {name for port in result.inputs for name in port.names}
    return {port.name for port in source.inputs if port.has_default and port.name not in kept}


def state_fault(result: Entry, state: Sequence[tuple[str, str]]) -> str:
    """Return what is wrong with the ports that carry the state, if anything is."""
    defaults = {port.name for port in result.inputs if port.has_default}
    outputs = {port.name for port in result.outputs}
    for taken, given in state:
        if taken not in defaults:
            return f"the state {taken!r} is not an input with a default"
        if given not in outputs:
            return f"the state {given!r} is not an output"
    return ""


def change(source: Entry, result: Entry) -> str:
    """Return how the names, order, types or input sizes differ, if they do."""
    uses = Counter(value.name for value in (*source.input_values, *source.output_values))
    for side, ports, values, others in (
        ("input", source.inputs, source.input_values, result.inputs),
        ("output", source.outputs, source.output_values, result.outputs),
    ):
        names = f"{[port.name for port in ports]} became {[port.name for port in others]}"
        if len(ports) != len(others):
            return f"the {side}s {names}"
        for was, value, now in zip(ports, values, others, strict=True):
            can_keep_name = value.name and uses[value.name] == 1
            if can_keep_name and {value.name, *was.names}.isdisjoint(now.names):
                return f"the {side}s {names}"
            # OpenVINO shows the float16 ports of an old IR as float32.
            if was.dtype and now.dtype not in (was.dtype, value.dtype):
                return f"the {side} {was.name!r} is {now.dtype}, not {was.dtype}"
            if side == "input" and not _has_same_sizes(was, now):
                return f"the input {was.name!r} has the shape {now.shape}, not {was.shape}"
    return ""


def _has_same_sizes(was: Port, now: Port) -> bool:
    if was.shape is None or now.shape is None:
        return was.shape is None
    before, after = ([dim if is_fixed(dim) else None for dim in p.shape or ()] for p in (was, now))
    return before == after
