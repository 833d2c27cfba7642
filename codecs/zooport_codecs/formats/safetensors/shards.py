"""A sharded checkpoint: an index, and a graph for each file that it names."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.base import Files
from zooport_codecs.formats.safetensors import file, json_layout
from zooport_codecs.formats.source import Source, SourceFile, contained
from zooport_codecs.graph import Graph, Net


def read_index(main: SourceFile) -> tuple[dict[str, Any], bytes]:
    """Return the index as data, and its text."""
    text = main.read_all(json_layout.MAX_JSON_BYTES)
    index = json_layout.parse(text, "the index")
    places = index.get("weight_map")
    if not isinstance(places, dict) or set(map(type, places.values())) != {str}:
        raise ModelError("the index needs a weight_map from tensor names to file names")
    return index, text


def shard_names(index: dict[str, Any]) -> list[str]:
    return sorted(set(map(contained, index["weight_map"].values())))


def _weight_map(shards: Iterable[Graph]) -> dict[str, str]:
    return dict(sorted((value.name, shard.name) for shard in shards for value in shard.declared))


def decode(source: Source) -> Net:
    index, text = read_index(source.main)
    shards = [file.decode(source.open(name), name) for name in shard_names(index)]
    held = {(value.name, shard.name) for shard in shards for value in shard.declared}
    for tensor, shard_name in index["weight_map"].items():
        if (tensor, contained(shard_name)) not in held:
            raise ModelError(f"{shard_name} lacks the tensor {tensor!r} that the index puts there")
    if len(held) > len(index["weight_map"]):
        source.warnings.append("the shards hold tensors that the index does not list; all are kept")
    if index["weight_map"] == (derived := _weight_map(shards)):
        rebuilt, kept = index | {"weight_map": derived}, index | {"weight_map": None}
    else:
        rebuilt = kept = index
    extras = {"index": kept, "spelling": json_layout.describe(text, rebuilt)}
    return Net("safetensors", shards[0], shards[1:], extras)


def encode(net: Net, name: str) -> Files:
    shards, index = [net.graph, *net.others], net.extras["index"]
    if index["weight_map"] is None:
        index = index | {"weight_map": _weight_map(shards)}
    files: Files = {contained(shard.name): file.encode(shard) for shard in shards}
    if name in files:
        raise ModelError(f"a shard is also called {name}")
    return {name: [json_layout.restore(index, net.extras["spelling"])], **files}
