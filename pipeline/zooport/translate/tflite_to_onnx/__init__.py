"""TFLite to ONNX. `docs/translation.md` says what the result looks like."""

from __future__ import annotations

from typing import Any

from zooport.rewrite import Declined
from zooport.stages.stage import StageContext
from zooport.translate import Translator
from zooport.translate.metadata import warn_of_lost_metadata
from zooport.translate.ports import BATCH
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
from zooport.translate.tflite_to_onnx.builder import TABLE, FromTflite
from zooport.translate.tflite_to_onnx.state import add_state_outputs
from zooport.translate.tflite_to_onnx.tensors import has_rank
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.graph import Graph, Net, Value


class TfliteToOnnx(Translator):
    table = TABLE

    def translate(self, net: Net, context: StageContext) -> Net:
        warn_of_lost_metadata(net, context.journal)
        subgraphs = [net.graph, *net.others]
        signature = _chosen_signature(net, context)
        source = subgraphs[signature.get("subgraph_index", 0)]
        b = FromTflite(TABLE, context, source.name or "main")
        b.shared.subgraphs = subgraphs

        for index, port in enumerate(source.inputs):
            shape = b.shape(port)
            if shape[:1] == (None,):
                shape = (BATCH, *shape[1:])
            b.put_stored(port, b.add_input(port.name or f"input_{index}", port.dtype, shape))
        b.translate(source.nodes)
        _add_outputs(b, source)
        add_state_outputs(b)
        result = b.finish()
        context.journal.correspondence.values = b.counterparts(source.values())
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


def _add_outputs(b: FromTflite, source: Graph) -> None:
    for index, port in enumerate(source.outputs):
        b.stem = port.name or f"output_{index}"
        try:
            shape = b.shape(port) if has_rank(port) else None
            b.add_output(b.stored(port), Value(b.stem, port.dtype, shape))
        except Declined as reason:
            b.obstacles.add("the interface", str(reason))


TRANSLATOR = TfliteToOnnx()
