"""A net as a TFLite file, whose weights are streamed."""

from __future__ import annotations

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.base import Files
from zooport_codecs.formats.tflite import IDENTIFIER
from zooport_codecs.formats.tflite.appendix import write_appendix
from zooport_codecs.formats.tflite.buffers import LOCATION, BufferTable
from zooport_codecs.formats.tflite.decode import SCHEMA_VERSION
from zooport_codecs.formats.tflite.operators import Codes
from zooport_codecs.formats.tflite.schema import Fields, merge
from zooport_codecs.formats.tflite.tensors import Numbering
from zooport_codecs.formats.tflite.writer import Layout, TooLargeError, lay_out
from zooport_codecs.graph import ArrayTensor, Graph, Net, inline_composites

MAX_FLATBUFFER_BYTES = (1 << 31) - 64  # its offsets have 31 bits


def encode(net: Net, name: str) -> Files:
    inline_composites(net)
    extras = dict(net.extras)
    appendix: Fields = {key: extras.pop(key) for key in ("trailer", "zip") if key in extras}
    external = extras.pop("external_files", {})
    if name in external:
        raise ModelError(f"the model's external weights are also called {name}")
    layout = _model([net.graph, *net.others], extras)
    main = [*layout.pieces, *write_appendix(appendix, layout.size)]
    return {name: main, **{path: [data] for path, data in external.items()}}


def _model(graphs: list[Graph], extras: Fields) -> Layout:
    """Return the flatbuffer. If it would be too large, its weights follow it."""
    codes = Codes(extras.pop("codes", ()))
    buffers = BufferTable(extras.pop("buffer_count", 0), extras.pop("kept_buffers", []))
    share_ranges = extras.pop("shared_ranges", False)
    numberings = [Numbering(graph) for graph in graphs]
    subgraphs = [_subgraph(*pair, codes, buffers) for pair in zip(graphs, numberings, strict=True)]
    if "signature_defs" in extras:
        extras["signature_defs"] = [_signature(s, numberings) for s in extras["signature_defs"]]
    extras.setdefault("version", SCHEMA_VERSION)

    def attempt() -> Layout:
        from_graph = {
            "operator_codes": codes.tables(),
            "subgraphs": subgraphs,
            "buffers": buffers.tables(share_ranges),
        }
        return lay_out("Model", merge(from_graph, extras), IDENTIFIER, MAX_FLATBUFFER_BYTES)

    try:
        return attempt()
    except TooLargeError:
        buffers.move_outside()
    metadata = extras.get("metadata", [])
    if all(entry.get("name") != LOCATION for entry in metadata):
        number = buffers.claim(0, ArrayTensor.of_bytes(b"outside flatbuffers"))
        extras["metadata"] = [*metadata, {"name": LOCATION, "buffer": number}]
    return attempt()


def _subgraph(graph: Graph, numbering: Numbering, codes: Codes, buffers: BufferTable) -> Fields:
    from_graph = {
        "name": graph.name,
        "tensors": numbering.tables(buffers),
        "inputs": numbering.of(graph.inputs),
        "outputs": numbering.of(graph.outputs),
        "operators": [codes.encode(node, numbering) for node in graph.nodes],
    }
    return merge(
        from_graph, {key: setting for key, setting in graph.extras.items() if key != "usual"}
    )


def _signature(signature: Fields, numberings: list[Numbering]) -> Fields:
    """Return a signature with the new numbers of its tensors."""
    renumber = numberings[signature.get("subgraph_index", 0)].renumber
    return signature | {
        side: [entry | {"tensor_index": renumber(entry["tensor_index"])} for entry in entries]
        for side in ("inputs", "outputs")
        if (entries := signature.get(side))
    }
