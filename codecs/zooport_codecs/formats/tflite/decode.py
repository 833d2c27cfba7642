"""A TFLite file as a net. Whatever the graph has no place for stays in `extras`, by field name."""

from __future__ import annotations

from collections import Counter

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.source import Source, contained
from zooport_codecs.formats.tflite import IDENTIFIER
from zooport_codecs.formats.tflite.appendix import read_appendix
from zooport_codecs.formats.tflite.buffers import Constants, Ranges, checked_item, content
from zooport_codecs.formats.tflite.operators import Codes, decode_code
from zooport_codecs.formats.tflite.reader import Reader
from zooport_codecs.formats.tflite.schema import Fields, take
from zooport_codecs.formats.tflite.tensors import abbreviate, decode_tensor, quantisation_tensors
from zooport_codecs.graph import Graph, Net, Tensor, Value

SCHEMA_VERSION = 3


def decode(source: Source) -> Net:
    if source.main.head(8)[4:] != IDENTIFIER:
        raise ModelError(f"not a TFLite file: the identifier {IDENTIFIER.decode()} is missing")
    reader, ranges = Reader(source.main), Ranges(source.main)
    model = reader.root("Model")
    if model.get("version") == SCHEMA_VERSION:
        del model["version"]
    else:
        model.setdefault("version", 0)
    if not model.get("subgraphs"):
        raise ModelError("the model has no subgraph")

    buffers = take(model, "buffers", [])
    for buffer in buffers:
        ranges.resolve(buffer, "data", "offset", "size")
    tensors = (tensor for graph in model["subgraphs"] for tensor in graph.get("tensors", ()))
    readers = Counter(tensor.get("buffer", 0) for tensor in tensors)
    kept = _buffers_to_keep(model, buffers, readers.keys() - {0})
    codes = Codes([decode_code(code) for code in take(model, "operator_codes", [])])
    constants = Constants(source.main, buffers)
    subgraphs = [_Subgraph(table, constants, source.warnings) for table in model.pop("subgraphs")]
    for signature in model.get("signature_defs", ()):
        subgraph = checked_item(subgraphs, signature.get("subgraph_index", 0), "subgraph")
        for entry in (*signature.get("inputs", ()), *signature.get("outputs", ())):
            subgraph.pin(entry.setdefault("tensor_index", 0))
    main, *others = (subgraph.graph(codes, ranges, readers) for subgraph in subgraphs)

    extras = {
        "codes": [{k: v for k, v in code.items() if v is not None} for code in codes.codes],
        "buffer_count": len(buffers),
        "kept_buffers": kept,
        "shared_ranges": ranges.are_shared,
        "external_files": _external_files(model, source),
    }
    model |= {key: setting for key, setting in extras.items() if setting}
    model |= read_appendix(source.main, max(reader.end, ranges.end), source.warnings)
    return Net("tflite", main, others, model)


def _buffers_to_keep(model: Fields, buffers: list[Fields], of_tensors: set[int]) -> list[Fields]:
    """Return the buffers that constants alone would not bring back."""
    named = {entry.get("buffer", 0) for entry in model.get("metadata", ())}
    named.update(model.get("metadata_buffer", ()))
    for index in sorted(named):
        checked_item(buffers, index, "buffer")
    for index in of_tensors - named:
        buffer = checked_item(buffers, index, "buffer")
        if content(buffer) is None or buffer.keys() - {"data", "outside"}:
            named.add(index)
    return [
        {"index": index, **buffer}
        for index, buffer in enumerate(buffers)
        if buffer and (index in named or index not in of_tensors)
    ]


def _external_files(model: Fields, source: Source) -> dict[str, Tensor]:
    files = {}
    for group in model.get("external_buffer_groups", ()):
        name = group.get("name")
        if not name:
            continue
        if not source.exists(name):  # an application may supply the group from memory
            source.warnings.append(f"the external weights {name!r} are not beside the model")
        elif (file := source.open(name)) is not source.main:
            files[contained(name)] = file.span(0, file.size)
    return files


class _Subgraph:
    def __init__(self, fields: Fields, constants: Constants, warnings: list[str]) -> None:
        self._fields = fields
        self._tensors = [decode_tensor(t, constants, warnings) for t in take(fields, "tensors", [])]
        self._current = list(self._tensors)  # what reading each tensor gives at this point
        self._touched: set[int] = set()

    def pin(self, index: int) -> None:
        checked_item(self._tensors, index, "tensor").pinned = True

    def graph(self, codes: Codes, ranges: Ranges, readers: Counter[int]) -> Graph:
        fields = self._fields
        graph = Graph(take(fields, "name", ""))
        graph.inputs = [self._read(index) for index in take(fields, "inputs", [])]
        if len(set(graph.inputs)) < len(graph.inputs):
            raise ModelError("the file is damaged: a subgraph lists an input twice")
        for operator in take(fields, "operators", []):
            inputs, outputs = take(operator, "inputs", []), take(operator, "outputs", [])
            node = codes.decode(operator, ranges)
            node.inputs = [None if index == -1 else self._read(index) for index in inputs]
            node.outputs = [None if index == -1 else self._write(index) for index in outputs]
            for index in operator.get("intermediates", ()):
                if index != -1:
                    self.pin(index)
            graph.add(node)
        graph.outputs = [self._read(index) for index in take(fields, "outputs", [])]
        for value in self._tensors:
            if value.const is not None or not (value.producer or value.is_input):
                graph.declare(value)
            for index in quantisation_tensors(value).values():
                self.pin(index)
        graph.extras = fields
        abbreviate(graph, self._tensors, readers)
        return graph

    def _read(self, index: int) -> Value:
        self._touched.add(index)
        return checked_item(self._current, index, "tensor")

    def _write(self, index: int) -> Value:
        """Return the value that an operator writes to the tensor `index`.

        A value has one producer, so writing to a tensor that is in use makes another value.
        """
        value = checked_item(self._tensors, index, "tensor")
        if index in self._touched or value.const is not None:
            self.pin(index)
            value = Value(value.name, value.dtype, value.shape, extras={"overwrites": index})
            value.pinned = True
            self._current[index] = value
        self._touched.add(index)
        return value
