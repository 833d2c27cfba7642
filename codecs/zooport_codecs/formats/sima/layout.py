"""The keys that the records of a net have, and their order, so that `extras` can omit nulls."""

from __future__ import annotations

from typing import Any

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.sima.references import known_keys
from zooport_codecs.graph import Graph

Record = dict[str, Any]

OWN_KEYS = "key order"  # among the fields of a record whose keys are not those of its kind
NODE_ORDER = "node order"  # in a graph's extras, if the file's order is not the usual one

_USUAL = {
    "net": list(known_keys("net", {})),
    "node": list(known_keys("node", {})),
    "operator": list(known_keys("ir", {"node_type": "operator"})),
    "subgraph": list(known_keys("ir", {"node_type": "subgraph"})),
}


class Layout:
    """Remembers the keys of each kind of record, which the first of that kind sets."""

    def __init__(self, keys: dict[str, list[str]] | None = None) -> None:
        self._keys = dict(keys or {})

    @property
    def unusual(self) -> dict[str, list[str]]:
        return {kind: keys for kind, keys in self._keys.items() if keys != _USUAL[kind]}

    def split(self, kind: str, record: Record) -> Record:
        """Return the fields that are not null, with the record's keys if they are unusual."""
        for key in record:
            if type(key) is not str or key in (OWN_KEYS, NODE_ORDER):
                raise ModelError(f"a {kind} cannot have the key {key!r}")
        fields = {key: item for key, item in record.items() if item is not None}
        if list(record) != self._keys.setdefault(kind, list(record)):
            fields[OWN_KEYS] = list(record)
        return fields

    def join(self, kind: str, fields: Record) -> Record:
        """Return the record that `split` made `fields` of."""
        keys = fields.get(OWN_KEYS, self._keys.get(kind, _USUAL[kind]))
        given = {key: item for key, item in fields.items() if item is not None and key != OWN_KEYS}
        return dict.fromkeys(keys) | given


def usual_order(graph: Graph) -> list[str]:
    """Return the names of placeholders and nodes, in the order of execution if that has all."""
    names = [value.name for value in (*graph.inputs, *(node.output for node in graph.nodes))]
    order: list[str] = graph.extras.get("execution_order", [])
    return order if sorted(order) == sorted(names) else names
