"""Reading the metadata in a net's own file, such as its producer and its licence."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from zooport_codecs.document.emit import flow
from zooport_codecs.graph import Net

_ONNX_FIELDS = ("producer_name", "producer_version", "domain", "model_version", "doc_string")


def metadata_of(net: Net) -> dict[str, str]:
    """Return the net's metadata as text, by key."""
    readers = {"onnx": _onnx, "tflite": _tflite, "openvino": _openvino}
    entries = readers.get(net.format, _in_graphs)(net)
    return {_text(key): _text(value) for key, value in entries if value not in (None, "")}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else flow(value, lambda other: "...")


def _onnx(net: Net) -> Iterator[tuple[Any, Any]]:
    for field in _ONNX_FIELDS:
        yield field, net.extras.get(field) or None
    for entry in net.extras.get("metadata_props", ()):
        yield entry.get("key", ""), entry.get("value")


def _tflite(net: Net) -> Iterator[tuple[Any, Any]]:
    """Yield the description and the entries' names. Their values have formats of their own."""
    yield "description", net.extras.get("description")
    names = [_text(entry.get("name", "")) for entry in net.extras.get("metadata", ())]
    yield "metadata", ", ".join(names)


def _openvino(net: Net) -> Iterator[tuple[Any, Any]]:
    for element in net.graph.extras.get("xml", ()):
        if isinstance(element, list) and element[0] in ("rt_info", "meta_data"):
            yield from _xml_values(element, "")


def _xml_values(element: list[Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """Yield the `value` of each element below a JsonML one, with the path of its tags."""
    for child in element[1:]:
        if isinstance(child, list):
            attributes = next((item for item in child if isinstance(item, dict)), {})
            name = f"{prefix}{attributes.get('name', child[0])}"
            yield name, attributes.get("value")
            yield from _xml_values(child, f"{name}.")


def _in_graphs(net: Net) -> Iterator[tuple[Any, Any]]:
    """Yield each graph's `metadata`, where safetensors, GGUF and plug-ins keep theirs."""
    for graph in (net.graph, *net.others):
        if isinstance(metadata := graph.extras.get("metadata"), dict):
            yield from metadata.items()
