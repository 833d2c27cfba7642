"""How two versions or two models differ, as plain data."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from zooport.catalog.model import named_tensors
from zooport.catalog.overview import interface, operator_counts
from zooport_codecs.document.emit import flow
from zooport_codecs.graph import Array, Net, StringTensor, Tensor, dtypes
from zooport_codecs.store import Store, Version
from zooport_codecs.store.arrays import with_addresses
from zooport_codecs.store.store import Loaded


def diff(store: Store, old: Version, new: Version) -> dict[str, Any]:
    """Reads only the weights whose addresses differ."""
    a, b = store.load(old), store.load(new)
    ends = [interface(side.net) for side in (a, b)]
    settings = [
        {"format": h.format, "format_version": h.format_version, **h.settings}
        for h in (a.header, b.header)
    ]
    return {
        "old": str(old),
        "new": str(new),
        "identical": a.header.graph_digest == b.header.graph_digest
        or _differ_only_in_copies(store, {old: a, new: b}),
        "settings": _changes(*settings),
        "inputs": _changes(*(_by_name(end["inputs"]) for end in ends)),
        "outputs": _changes(*(_by_name(end["outputs"]) for end in ends)),
        "operators": _changes(operator_counts(a.net), operator_counts(b.net), absent=0),
        "attributes": _changes(*_common(_attributes(a.net), _attributes(b.net))),
        "weights": _weights(store, named_tensors(a.net), named_tensors(b.net)),
    }


def _differ_only_in_copies(store: Store, sides: dict[Version, Loaded]) -> bool:
    """Return whether the documents are equal but for which copy of an array each refers to."""
    arrays = [array for side in sides.values() for array in side.arrays.values()]
    if all(array.name == array.address for array in arrays):
        return False
    return len({with_addresses(store.document(version)[1]) for version in sides}) == 1


def _changes(old: Mapping[str, Any], new: Mapping[str, Any], absent: Any = None) -> list[Any]:
    rows = [
        {"name": k, "old": old.get(k, absent), "new": new.get(k, absent)} for k in {**old, **new}
    ]
    return [row for row in rows if row["old"] != row["new"]]


def _by_name(values: list[dict[str, Any]]) -> dict[str, Any]:
    return {value["name"]: {"dtype": value["dtype"], "shape": value["shape"]} for value in values}


def _common(old: dict[str, str], new: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    return {k: v for k, v in old.items() if k in new}, {k: v for k, v in new.items() if k in old}


def _attributes(net: Net) -> dict[str, str]:
    nodes = (node for graph in net.walk() for node in graph.nodes)
    return {node.label: flow(node.attrs, lambda other: "...") for node in nodes}


def _weights(store: Store, old: dict[str, Tensor], new: dict[str, Tensor]) -> dict[str, Any]:
    changed = [name for name in old if name in new and old[name].digest() != new[name].digest()]
    # Passes rename tensors, so one is only added or removed if the other side lacks its content.
    before, after = ({tensor.digest() for tensor in side.values()} for side in (old, new))
    rows = store.folder.map_io(
        lambda name: {"name": name, **_distance(old[name], new[name])}, changed
    )
    return {
        "unchanged": sum(tensor.digest() in before for tensor in new.values()),
        "added": [n for n, t in new.items() if n not in old and t.digest() not in before],
        "removed": [n for n, t in old.items() if n not in new and t.digest() not in after],
        "changed": sorted(rows, key=lambda row: -(row["relative"] or math.inf)),
    }


def _distance(old: Tensor, new: Tensor) -> dict[str, Any]:
    """The largest difference and the relative L2 distance, or None where they make no sense."""
    types = {"old": {"dtype": old.dtype, "shape": list(old.shape)}}
    types["new"] = {"dtype": new.dtype, "shape": list(new.shape)}
    if old.shape != new.shape or isinstance(old, StringTensor) or isinstance(new, StringTensor):
        return {**types, "max_difference": None, "relative": None}
    largest = distance = norm = 0.0
    with np.errstate(all="ignore"):
        for start, stop in old.spans():
            a, b = _numbers(old, start, stop), _numbers(new, start, stop)
            gap = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.abs(a - b))
            largest = float(np.maximum(largest, gap.max()))
            distance += float(np.square(gap).sum())
            norm += float(np.square(np.abs(a[np.isfinite(a)])).sum())
    relative = math.sqrt(distance / norm) if norm else math.inf
    measures = {"max_difference": largest, "relative": relative}
    return {**types, **{key: n if math.isfinite(n) else None for key, n in measures.items()}}


def _numbers(tensor: Tensor, start: int, stop: int) -> Array:
    flat = tensor.read(start, stop).view(dtypes.to_numpy(tensor.dtype))
    return flat.astype(np.complex128 if flat.dtype.kind == "c" else np.float64)
