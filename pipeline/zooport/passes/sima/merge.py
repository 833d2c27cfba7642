"""Merging two nodes into one, together with their metadata."""

from __future__ import annotations

from typing import Any

from zooport.dialects.sima.dialect import SimaMatch
from zooport_codecs.formats.sima.layout import OWN_KEYS
from zooport_codecs.graph import Node, Value

# What may differ between the two nodes. All else, such as the backend, must be the same in both.
_NODE_KEYS = ("parameters", "ir", "layer_stats", "source_node_names", OWN_KEYS)
_IR_KEYS = ("calib", "metadata", OWN_KEYS)


def merged(m: SimaMatch, first: Node, op: str, attrs: dict[str, Any]) -> Value:
    """Build one node for `first` and the root, with the inputs of `first` and merged metadata."""
    last = m.root
    first_ir, last_ir = first.extras.get("ir", {}), last.extras.get("ir", {})
    m.require(m.dialect.is_float(first) and m.dialect.is_float(last), "the net is not a float net")
    m.require(
        _without(first.extras, _NODE_KEYS) == _without(last.extras, _NODE_KEYS)
        and _without(first_ir, _IR_KEYS) == _without(last_ir, _IR_KEYS)
        and m.dialect.stays_float(first) == m.dialect.stays_float(last),
        "the nodes differ in backend or settings",
    )
    extras = _without(first.extras, ("layer_stats",))
    if "layer_stats" in last.extras:
        extras["layer_stats"] = last.extras["layer_stats"]
    origins = [node.extras.get("source_node_names", []) for node in (first, last)]
    m.require(all(type(names) is list for names in origins), "the source names are not a list")
    if any(origins):
        extras["source_node_names"] = origins[0] + [n for n in origins[1] if n not in origins[0]]
    if calib := _calibration(m, first_ir.get("calib"), last_ir.get("calib")):
        extras["ir"] = {**first_ir, "calib": calib}
    return m.node(op, *first.inputs, attrs=attrs, like=Node(op, extras=extras))


def _calibration(m: SimaMatch, first: Any, last: Any) -> dict[str, Any] | None:
    """Return the merged calibration record: the input types of `first`, the result's of `last`.

    In a float net the record holds nothing but types.
    """
    if first is None and last is None:
        return None
    m.require(type(first) is dict and type(last) is dict, "only one node has calibration data")
    is_fixed = first.get("precomputed_quant") or last.get("precomputed_quant")
    m.require(not is_fixed, "a node has a precomputed quantisation")
    return _without(last, ("input_quant",)) | _without(first, ("quant",))


def _without(record: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: item for key, item in record.items() if key not in keys}
