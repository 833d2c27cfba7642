"""OpenVINO IR to ONNX. `docs/translation-openvino.md` says what the result looks like."""

from __future__ import annotations

from typing import Any

from zooport.migrations.openvino.interface import to_ir_11
from zooport.rewrite import Declined
from zooport.stages.stage import StageContext
from zooport.translate import Translator
from zooport.translate.metadata import warn_of_lost_metadata
from zooport.translate.openvino_to_onnx import (  # noqa: F401 - these fill the table
    control,
    convolutions,
    dense,
    detection,
    elementwise,
    indexing,
    priors,
    quantisation,
    recurrent,
    reductions,
    resampling,
    shapes,
)
from zooport.translate.openvino_to_onnx.builder import TABLE, FromOpenVino
from zooport.translate.openvino_to_onnx.state import add_state_outputs
from zooport.translate.ports import BATCH
from zooport_codecs.formats.openvino.types import split_names
from zooport_codecs.graph import Graph, Net, Value


class OpenVinoToOnnx(Translator):
    table = TABLE

    def translate(self, net: Net, context: StageContext) -> Net:
        warn_of_lost_metadata(net, context.journal)
        source = net.graph
        values = list(source.values())  # as verification counts them, before any is added
        input_names = [_input_name(port) for port in source.inputs]
        output_names = _output_names(source)
        if net.extras["version"] == 10:
            to_ir_11(net)  # for the types in which the runtime shows the interface

        b = FromOpenVino(TABLE, context, source.name or "main")
        _add_inputs(b, source, input_names)
        b.translate(source.nodes)
        _add_outputs(b, source, output_names)
        add_state_outputs(b)
        result = b.finish()
        context.journal.correspondence.values = b.counterparts(values)
        return result


def _input_name(port: Value) -> str:
    """Return the name of a Parameter, or else the first name of its tensor if that lacks it."""
    names: list[str] = port.extras.get("names") or [port.name]
    return port.name if port.name in names else names[0]


def _output_names(graph: Graph) -> list[str]:
    """Return one tensor name for each output: that of its Result, or else not a mere number."""
    results: list[dict[str, Any]] = graph.extras.get("results") or [{}] * len(graph.outputs)
    chosen: list[str] = []
    for port, result in zip(graph.outputs, results, strict=True):
        stated = result.get("attrs", {}).get("output_names")
        names = split_names(stated) if stated else port.extras.get("names") or [port.name]
        own = result.get("name", "").partition("/sink_port")[0]
        chosen.append(min(names, key=lambda name: (name in chosen, name != own, name.isdecimal())))
    return chosen


def _add_inputs(b: FromOpenVino, source: Graph, names: list[str]) -> None:
    # One name for the leading axes of several inputs would claim that they are equal.
    batched = [port for port in source.inputs if port.shape and port.shape[0] is None]
    for port, name in zip(source.inputs, names, strict=True):
        shape = (BATCH, *port.shape[1:]) if port.shape and batched == [port] else port.shape
        b.stem = name
        b.put(port, b.widened(b.add_input(name, port.dtype, shape)))


def _add_outputs(b: FromOpenVino, source: Graph, names: list[str]) -> None:
    for port, name in zip(source.outputs, names, strict=True):
        b.stem = name
        try:
            result = b.get(port)
            dtype = port.dtype or b.dtype(result)
            like = Value(name, dtype, b.shape(result))
            b.add_output(b.as_type(result, dtype), like)
        except Declined as reason:
            b.obstacles.add("the interface", str(reason))


TRANSLATOR = OpenVinoToOnnx()
