"""TFLite to ONNX. `docs/translation.md` says what the result looks like."""

from __future__ import annotations

from typing import Any

from zooport.rewrite import Declined
from zooport.stages.stage import StageContext
from zooport.translate import Translator
from zooport.translate.tflite_to_onnx import (  # noqa: F401 - these fill the table
    blocks,
    control,
    dense,
    detection,
    elementwise,
    images,
    indexing,
    mediapipe,
    padding,
    randomness,
    recurrent,
    reductions,
    shapes,
    spectra,
)
from zooport.translate.tflite_to_onnx.builder import TABLE, TfliteBuilder
from zooport.translate.tflite_to_onnx.state import add_state_outputs
from zooport.translate.tflite_to_onnx.tensors import has_rank
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.graph import Graph, Net, Value

BATCH = "batch"


class TfliteToOnnx(Translator):
    table = TABLE

    def translate(self, net: Net, context: StageContext) -> Net:
        subgraphs = [net.graph, *net.others]
        signature = _chosen_signature(net, context)
        source = subgraphs[signature.get("subgraph_index", 0)]
        b = TfliteBuilder(TABLE, context, source.name or "main")
        b.model.subgraphs = subgraphs

        for index, port in enumerate(source.inputs):
            shape = b.shape(port)
            if shape[:1] == (None,):
                shape = (BATCH, *shape[1:])
            b.put_stored(port, b.add_input(port.name or f"input_{index}", port.dtype, shape))
        b.translate(source.nodes)
        _add_outputs(b, source)
        state = add_state_outputs(b)
        result = b.finish()

        correspondence = context.journal.correspondence
        correspondence.state = [(given.name, returned.name) for given, returned in state]
        counterparts = b.counterparts(source)
        for index, value in enumerate(source.values()):
            is_plain = not (value.extras.get("is_variable") or "complex" in str(value.dtype))
            if is_plain and index in counterparts:
                correspondence.values[index] = counterparts[index]
        return result


def _chosen_signature(net: Net, context: StageContext) -> dict[str, Any]:
    """Return the signature that the options name, or the first. It is empty if there is none."""
    listed = net.extras.get("signature_defs") or [{}]
    signatures: dict[str, dict[str, Any]] = {s.get("signature_key", ""): s for s in listed}
    wanted, names = context.options.signature, ", ".join(map(repr, signatures))
    if len(signatures) == 1:
        return signatures.popitem()[1]
    if wanted is None:
        wanted = next(iter(signatures))
        context.journal.warnings.append(
            f"of the signatures {names} only the first is translated; "
            "choose another with `signature` in the config"
        )
    elif wanted not in signatures:
        message = f"it has no signature {wanted!r}; set `signature` to one of {names}"
        raise ModelError(message, kind=ErrorKind.TRANSLATION)
    context.journal.correspondence.signature = wanted
    return signatures[wanted]


def _add_outputs(b: TfliteBuilder, source: Graph) -> None:
    for index, port in enumerate(source.outputs):
        b.stem = port.name or f"output_{index}"
        try:
            b.add_output(
                b.stored(port), Value(b.stem, port.dtype, b.shape(port) if has_rank(port) else None)
            )
        except Declined as reason:
            b.obstacles.add("the interface", str(reason))


TRANSLATOR = TfliteToOnnx()
