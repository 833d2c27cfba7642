"""Describing a model for `show`, as plain data."""

from __future__ import annotations

from collections import Counter
from typing import Any

from zooport.catalog.metadata import metadata_of
from zooport.catalog.model import ModelInfo, named_tensors
from zooport_codecs.formats import get_format
from zooport_codecs.formats.bundle import BUNDLE, contents_of
from zooport_codecs.formats.file import CONTENT, PLAIN_FILE, content_of
from zooport_codecs.graph import Net, Value

LARGEST_TENSORS = 10


def overview(info: ModelInfo, net: Net) -> dict[str, Any]:
    """Return what `show --json` prints."""
    tensors = named_tensors(net)
    largest = sorted(tensors.items(), key=lambda item: -item[1].nbytes)[:LARGEST_TENSORS]
    data = {
        **info.to_json(),
        **interface(net),
        "operators": operator_counts(net),
        "tensors": len(tensors),
        "largest_tensors": [
            {"name": name, "dtype": t.dtype, "shape": list(t.shape), "bytes": t.nbytes}
            for name, t in largest
        ],
        "tables": get_format(net.format).facts(net),
        "metadata": metadata_of(net),
    }
    if net.format == BUNDLE:
        contents = contents_of(net)
        data |= {"executables": contents.executables, "empty_folders": contents.empty_folders}
    return data


def interface(net: Net) -> dict[str, list[dict[str, Any]]]:
    """Return the names, types and shapes of the net's inputs and outputs."""

    def row(value: Value) -> dict[str, Any]:
        shape = None if value.shape is None else list(value.shape)
        return {"name": value.name, "dtype": value.dtype, "shape": shape}

    if net.format == PLAIN_FILE.name:  # its outputs are the pieces that it was cut into
        return {"inputs": [], "outputs": [row(Value.constant(CONTENT, content_of(net)))]}
    return {"inputs": [*map(row, net.graph.inputs)], "outputs": [*map(row, net.graph.outputs)]}


def operator_counts(net: Net) -> dict[str, int]:
    """Return how often each operator occurs, the most frequent first."""
    nodes = get_format(net.format).operators(net)
    counts = Counter(f"{node.domain}.{node.op}" if node.domain else node.op for node in nodes)
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
