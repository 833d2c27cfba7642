"""ONNX to TFLite, for fixed sizes. `docs/translation-tflite.md` says what the result looks like."""

from __future__ import annotations

from typing import Any

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.rewrite import Declined
from zooport.stages.stage import StageContext
from zooport.translate import Translator
from zooport.translate.builder import FIX_SIZES
from zooport.translate.metadata import warn_of_lost_metadata
from zooport.translate.onnx_to_tflite import (  # noqa: F401 - these fill the table
    attention,
    control,
    convolutions,
    dense,
    elementwise,
    functions,
    indexing,
    integers,
    microsoft,
    norms,
    pools,
    quantisation,
    recurrent,
    reductions,
    resize,
    sampling,
    shapes,
    spectra,
    subgraphs,
)
from zooport.translate.onnx_to_tflite.builder import TABLE, FromOnnx, SharedState, held_type
from zooport.translate.onnx_to_tflite.preparation import prepare
from zooport.translate.onnx_to_tflite.target import narrow_weight
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.graph import Graph, Net, Value, dtypes

SIGNATURE = "serving_default"


class OnnxToTflite(Translator):
    table = TABLE

    def translate(self, net: Net, context: StageContext) -> Net:
        warn_of_lost_metadata(net, context.journal)
        sources = list(net.graph.values())
        prepare(net, context.journal)
        b = FromOnnx(TABLE, context, "main")
        b.shared = SharedState(OnnxDialect(net))
        _require_fixed_sizes(b, net.graph)
        try:
            _add_inputs(b, net.graph)
            b.translate(net.graph.nodes)
            b.obstacles.raise_if_any("TFLite")
            _add_outputs(b, net.graph)
        except Declined as reason:
            b.obstacles.add("the interface", str(reason))
            b.obstacles.raise_if_any("TFLite")
        _warn_of_float_layers(b)

        for graph in (b.graph, *b.shared.subgraphs):
            subgraphs.finish(graph)
        context.journal.correspondence.values = b.counterparts(sources)
        extras = {"buffer_count": 1, "signature_defs": [_signature(net.graph, b.graph)]}
        return Net("tflite", b.graph, b.shared.subgraphs, extras)


def _require_fixed_sizes(b: FromOnnx, source: Graph) -> None:
    """Refuse a net with free sizes. The error names them, and the operators that TFLite lacks."""
    free = []
    for port in source.inputs:
        if port.dtype and b.facts(port).static_shape is None:
            sizes = ("?" if size in (None, -1) else str(size) for size in port.shape or ["..."])
            free.append(f"{port.name!r} [{', '.join(sizes)}]")
    if not free:
        return
    message = f"TFLite needs fixed sizes, and some are free in {', '.join(free)}; {FIX_SIZES}"
    keys = {b.key(node) for graph in source.walk() for node in graph.nodes}
    if missing := sorted(keys - TABLE.entries.keys()):
        message += f". These operators are unsupported too: {', '.join(missing)}"
    raise ModelError(f"cannot be translated: {message}", kind=ErrorKind.TRANSLATION)


def _port_type(b: FromOnnx, port: Value) -> str:
    dtype = b.known(port.dtype or b.facts(port).dtype, f"{port.name!r} is not a tensor")
    b.require(dtype in dtypes.NATIVE, f"{port.name!r} has the type {dtype}")
    return dtype


def _add_inputs(b: FromOnnx, source: Graph) -> None:
    b.graph.inputs = [Value(x.name, _port_type(b, x), b.shape(x)) for x in source.inputs]
    for port, value in zip(source.inputs, b.graph.inputs, strict=True):
        b.stem = port.name
        b.put(port, b.cast(value, held_type(str(value.dtype))))


def _add_outputs(b: FromOnnx, source: Graph) -> None:
    results = []
    for port in source.outputs:
        b.stem = port.name
        results.append(b.cast(b.get(port), _port_type(b, port)))
    subgraphs.set_outputs(b, results)
    for port, value in zip(source.outputs, b.graph.outputs, strict=True):
        value.name = port.name


def _warn_of_float_layers(b: FromOnnx) -> None:
    """Warn of the layers that compute in float although their operands are quantised."""
    count = 0
    for node in b.graph.nodes:
        if node.op in integers.LAYERS:
            x, weights = (node.inputs[place] for place in integers.LAYERS[node.op][:2])
            if x and weights and integers.grid_of(x) and narrow_weight(weights):
                count += 1
    if count:
        b.warn(
            f"{count} quantised layer(s) compute in float in TFLite, whose integer kernels need "
            "a quantised result, and 8-bit weights that are symmetric or have a single scale"
        )


def _signature(source: Graph, result: Graph) -> dict[str, Any]:
    """Return the signature, and pin the tensors that it names by number."""
    places = {value: place for place, value in enumerate(result.values())}
    signature: dict[str, Any] = {"signature_key": SIGNATURE}
    for side, ports, values in (
        ("inputs", source.inputs, result.inputs),
        ("outputs", source.outputs, result.outputs),
    ):
        signature[side] = []
        for port, value in zip(ports, values, strict=True):
            value.pinned, value.extras["index"] = True, places[value]
            signature[side].append({"name": port.name, "tensor_index": places[value]})
    return signature


TRANSLATOR = OnnxToTflite()
