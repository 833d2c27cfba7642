"""Port maps and back edges, which tie a body to its layer.

The file names a body's layers by id. The graph has no ids, so it counts inputs and outputs instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.openvino import types
from zooport_codecs.formats.openvino.markup import Element

BODY_OF = {
    "port_map": "body",
    "back_edges": "body",
    "then_port_map": "then_body",
    "else_port_map": "else_body",
}
# For each kind of entry, the attributes that name a layer, and what kind of layer that is.
_REFERENCES = {
    "input": {"internal_layer_id": "parameter"},
    "output": {"internal_layer_id": "result"},
    "edge": {"from-layer": "result", "to-layer": "parameter"},
}


class Ids(NamedTuple):
    """Holds the layer ids of a body's inputs and outputs."""

    parameter: Sequence[int]
    result: Sequence[int]


def read_map(element: Element, ids: Ids) -> list[dict[str, Any]]:
    """Return the entries of a port map or of back edges, with positions in place of layer ids."""
    places = {
        kind: {layer: place for place, layer in enumerate(layers)}
        for kind, layers in ids._asdict().items()
    }
    entries = []
    for child in element.children:
        if child.tag not in _REFERENCES or not places.keys().isdisjoint(child.attrs):
            raise ModelError(f"<{element.tag}> holds an unexpected <{child.tag}>")
        references = _REFERENCES[child.tag]
        entry: dict[str, Any] = {references.get(key, key): v for key, v in child.attrs.items()}
        for key, kind in references.items():
            layer = types.integer(child.require(key), key)
            if layer not in places[kind]:
                raise ModelError(f"<{element.tag}> names layer {layer}, no {kind} of the body")
            entry[kind] = places[kind][layer]
        entries.append(entry)
    return entries


def write_map(tag: str, entries: list[dict[str, Any]], ids: Ids) -> Element:
    """Return the element that `read_map` made `entries` of."""
    element = Element(tag)
    for entry in entries:
        kinds = entry.keys() & set(Ids._fields)
        child = next(tag for tag, keys in _REFERENCES.items() if set(keys.values()) == kinds)
        keys = {kind: key for key, kind in _REFERENCES[child].items()}
        attrs = {}
        for key, value in entry.items():
            if key in kinds:
                attrs[keys[key]] = str(getattr(ids, key)[value])
            else:
                attrs[key] = str(value)
        element.content.append(Element(child, attrs))
    return element
