"""The ports that carry state, and the defaults of ONNX's inputs, which other formats lack."""

from __future__ import annotations

from zooport.dialects.onnx.constants import defaults_are_fixed
from zooport.dialects.runtime import brief
from zooport.rewrite import Journal
from zooport_codecs.graph import Net

BATCH = "batch"  # the name that an input's free leading axis gets in ONNX


def next_state_name(name: str) -> str:
    """Return the name of the output that the state input `name` takes in the next call."""
    return f"{name}_next"


def remove_defaults(net: Net, target: str, journal: Journal) -> None:
    """Make the state of an ONNX net required inputs, and its other inputs with defaults constants.

    State that became a constant would start again in every call.
    """
    graph = net.graph
    if not defaults_are_fixed(net):
        outputs = {port.name for port in graph.outputs}
        optional = [port for port in graph.inputs if port.const is not None]
        state = [port for port in optional if next_state_name(port.name) in outputs]
        frozen = [port for port in optional if port not in state]
        for port in state:
            port.const = None
            graph.undeclare(port)
        for ports, change in ((state, "must be given in every call"), (frozen, "became constants")):
            if ports:
                names = brief(", ".join(repr(port.name) for port in ports))
                message = f"inputs have no defaults in {target}, so these {change}: {names}"
                journal.warnings.append(message)
    graph.inputs = [port for port in graph.inputs if port.const is None]
