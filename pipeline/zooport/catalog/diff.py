"""Comparing two versions or two models. The result is plain data."""

from __future__ import annotations

import difflib
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from zooport.catalog.metadata import metadata_of
from zooport.catalog.model import named_tensors
from zooport.catalog.overview import interface, operator_counts
from zooport_codecs.document.emit import flow
from zooport_codecs.document.header import Header
from zooport_codecs.formats.bundle import BUNDLE, contents_of
from zooport_codecs.formats.file import PLAIN_FILE, content_of, pieces_of
from zooport_codecs.graph import Array, Net, StringTensor, Tensor, dtypes
from zooport_codecs.store import Store, Version
from zooport_codecs.store.arrays import with_addresses
from zooport_codecs.store.store import Loaded

MAX_TEXT_BYTES = 2 << 20  # comparing lines can take time quadratic in their number


class _Side(NamedTuple):
    header: Header
    net: Net


def diff(store: Store, old: Version, new: Version) -> dict[str, Any]:
    """Compare two versions. Only the weights and files whose addresses differ are read."""
    a, b = store.load(old), store.load(new)
    is_identical = a.header.graph_digest == b.header.graph_digest
    return {
        "old": str(old),
        "new": str(new),
        "identical": is_identical or _differ_only_in_copies(store, {old: a, new: b}),
        **_compare(store, _Side(a.header, a.net), _Side(b.header, b.net)),
    }


def _compare(store: Store, old: _Side, new: _Side) -> dict[str, Any]:
    a, b = old.net, new.net
    old_ports, new_ports = interface(a), interface(b)
    data: dict[str, Any] = {
        "settings": _changes(_settings(old.header), _settings(new.header)),
        "metadata": _changes(metadata_of(a), metadata_of(b)),
        "inputs": _changes(_by_name(old_ports["inputs"]), _by_name(new_ports["inputs"])),
        "outputs": _changes(_by_name(old_ports["outputs"]), _by_name(new_ports["outputs"])),
        "operators": _changes(operator_counts(a), operator_counts(b), absent=0),
        "attributes": _changes(*_common(_attributes(a), _attributes(b))),
    }
    if a.format == b.format == BUNDLE:
        members = _members(store, old, new)
        return data | {"attributes": [], "weights": _sum_weights(b, members), "members": members}
    if a.format == b.format == PLAIN_FILE.name:
        return data | _files(a, b)
    return data | {"weights": _weights(store, _tensors(a), _tensors(b))}


def _differ_only_in_copies(store: Store, sides: dict[Version, Loaded]) -> bool:
    """Return whether the documents are equal but for which copy of an array each refers to."""
    arrays = [array for side in sides.values() for array in side.arrays.values()]
    if all(array.name == array.address for array in arrays):
        return False
    return len({with_addresses(store.document(version)[1]) for version in sides}) == 1


def _settings(header: Header) -> dict[str, Any]:
    return {"format": header.format, "format_version": header.format_version, **header.settings}


def _changes(old: Mapping[str, Any], new: Mapping[str, Any], absent: Any = None) -> list[Any]:
    """Return a row for each name whose value differs. A side that lacks it gives `absent`."""
    rows = [
        {"name": name, "old": old.get(name, absent), "new": new.get(name, absent)}
        for name in {**old, **new}
    ]
    return [row for row in rows if row["old"] != row["new"]]


def _by_name(values: list[dict[str, Any]]) -> dict[str, Any]:
    return {value["name"]: {"dtype": value["dtype"], "shape": value["shape"]} for value in values}


def _common(old: dict[str, str], new: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Return both mappings with only the names that they share."""
    shared = [name for name in old if name in new]
    return {name: old[name] for name in shared}, {name: new[name] for name in shared}


def _attributes(net: Net) -> dict[str, str]:
    nodes = (node for graph in net.walk() for node in graph.nodes)
    return {node.label: flow(node.attrs, lambda other: "...") for node in nodes}


def _members(store: Store, old: _Side, new: _Side) -> dict[str, Any]:
    """Compare two bundles path by path."""
    a, b = contents_of(old.net), contents_of(new.net)
    common, changed = [path for path in b.members if path in a.members], {}
    for path in common:
        before, after = old.header.member(path), new.header.member(path)
        if before.graph_digest != after.graph_digest:
            sides = _Side(before, a.members[path]), _Side(after, b.members[path])
            changed[path] = _compare(store, *sides)

    def flags(before: list[str], after: list[str]) -> list[Any]:
        return _changes(dict.fromkeys(before, True), dict.fromkeys(after, True), absent=False)

    executables = flags(a.executables, b.executables)
    return {
        "unchanged": len(common) - len(changed),
        "added": [path for path in b.members if path not in a.members],
        "removed": [path for path in a.members if path not in b.members],
        "changed": changed,
        "executables": [row for row in executables if row["name"] in common],
        "empty_folders": flags(a.empty_folders, b.empty_folders),
    }


def _sum_weights(bundle: Net, members: dict[str, Any]) -> dict[str, Any]:
    """Gather the weights of the members that both bundles have, each named `<path>/<name>`."""
    total: dict[str, Any] = {"unchanged": 0, "added": [], "removed": [], "changed": []}
    for path, net in contents_of(bundle).members.items():
        if path in members["changed"]:
            weights = members["changed"][path]["weights"]
            total["unchanged"] += weights["unchanged"]
            total["changed"] += [
                row | {"name": f"{path}/{row['name']}"} for row in weights["changed"]
            ]
            for key in ("added", "removed"):
                total[key] += [f"{path}/{name}" for name in weights[key]]
        elif path not in members["added"]:
            total["unchanged"] += len(named_tensors(net))
    return total


def _files(old: Net, new: Net) -> dict[str, Any]:
    """Compare two plain files, by their lines if both are text."""
    a, b = content_of(old), content_of(new)
    digests = [[piece.digest() for piece in pieces_of(net)] for net in (old, new)]
    is_same = digests[0] == digests[1]
    is_cut = [len(pieces) > 1 for pieces in digests]
    if a.size == b.size and is_cut[0] != is_cut[1]:  # one was stored by release 0.1.0
        is_same = a.digest() == b.digest()
    weights: dict[str, Any] = {"unchanged": int(is_same), "added": [], "removed": [], "changed": []}
    if not is_same:
        weights["changed"] = [{"name": name, **_unmeasured(a, b)} for name in named_tensors(new)]
    lines = [] if is_same else _unified_diff(a, b)
    return {"weights": weights, "file": {"old_bytes": a.size, "new_bytes": b.size, "lines": lines}}


def _unified_diff(old: Tensor, new: Tensor) -> list[str] | None:
    """Return the hunks, or None unless both files are UTF-8 text of a moderate size."""
    if max(old.size, new.size) > MAX_TEXT_BYTES:
        return None
    try:
        texts = [file.tobytes().decode() for file in (old, new)]
    except UnicodeDecodeError:
        return None
    if any("\0" in text for text in texts):
        return None
    before, after = (text.splitlines(keepends=True) for text in texts)
    lines = list(difflib.unified_diff(before, after))[2:]  # without the files' names
    return [line.removesuffix("\n") for line in lines]


def _tensors(net: Net) -> dict[str, Tensor]:
    """Return the tensors that hold numbers. A plain file's bytes are not compared with weights."""
    if net.format == PLAIN_FILE.name:
        return {}
    if net.format != BUNDLE:
        return named_tensors(net)
    return {
        f"{path}/{name}": tensor
        for path, member in contents_of(net).members.items()
        for name, tensor in _tensors(member).items()
    }


def _weights(store: Store, old: dict[str, Tensor], new: dict[str, Tensor]) -> dict[str, Any]:
    changed = [name for name in old if name in new and old[name].digest() != new[name].digest()]
    # Passes rename tensors, so one is only added or removed if the other side lacks its content.
    before = {tensor.digest() for tensor in old.values()}
    after = {tensor.digest() for tensor in new.values()}
    rows = store.folder.map_io(
        lambda name: {"name": name, **_distance(old[name], new[name])}, changed
    )
    return {
        "unchanged": sum(tensor.digest() in before for tensor in new.values()),
        "added": [n for n, t in new.items() if n not in old and t.digest() not in before],
        "removed": [n for n, t in old.items() if n not in new and t.digest() not in after],
        "changed": sorted(rows, key=_worst_first),
    }


def _worst_first(row: dict[str, Any]) -> tuple[bool, float]:
    """Return a sort key: tensors with NaN or infinity first, then by falling distance."""
    is_finite = not any(row[kind]["new"] for kind in ("nan", "infinite") if kind in row)
    return is_finite, -math.inf if row["relative"] is None else -row["relative"]


def _unmeasured(old: Tensor, new: Tensor) -> dict[str, Any]:
    return {
        "old": {"dtype": old.dtype, "shape": list(old.shape)},
        "new": {"dtype": new.dtype, "shape": list(new.shape)},
        "max_difference": None,
        "relative": None,
    }


def _distance(old: Tensor, new: Tensor) -> dict[str, Any]:
    """Measure how far apart the elements are that are finite in both, and count the others.

    The largest difference and the relative L2 distance are None where they make no sense.
    """
    row = _unmeasured(old, new)
    if old.shape != new.shape or isinstance(old, StringTensor) or isinstance(new, StringTensor):
        return row
    nan, infinite = {"old": 0, "new": 0}, {"old": 0, "new": 0}
    largest, distance, norm, compared = 0.0, 0.0, 0.0, 0
    with np.errstate(all="ignore"):
        for start, stop in old.spans():
            a, b = _numbers(old, start, stop), _numbers(new, start, stop)
            for side, numbers in (("old", a), ("new", b)):
                nan[side] += int(np.isnan(numbers).sum())
                infinite[side] += int(np.isinf(numbers).sum())
            finite = np.isfinite(a) & np.isfinite(b)
            gap = np.abs(a - b)[finite]
            compared += gap.size
            largest = max(largest, float(gap.max(initial=0)))
            distance += float(np.square(gap).sum())
            norm += float(np.square(np.abs(a[finite])).sum())
    measures = {"max_difference": largest, "relative": math.sqrt(distance / norm) if norm else None}
    if compared:
        for key, measure in measures.items():
            if measure is not None and math.isfinite(measure):
                row[key] = measure
    return row | {"nan": nan, "infinite": infinite}


def _numbers(tensor: Tensor, start: int, stop: int) -> Array:
    flat = tensor.read(start, stop).view(dtypes.to_numpy(tensor.dtype))
    return flat.astype(np.complex128 if flat.dtype.kind == "c" else np.float64)
