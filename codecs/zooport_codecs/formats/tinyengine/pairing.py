"""Finding a graph's params and scales among the files beside it, by the names of tensors."""

from __future__ import annotations

import re
from typing import Any

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.source import Source
from zooport_codecs.formats.tinyengine import json_layout
from zooport_codecs.formats.tinyengine.ops import Record, graph_name
from zooport_codecs.formats.tinyengine.unpickle import Params, read_params
from zooport_codecs.graph import Tensor

GRAPH_INPUTS = ("input", "label")  # marked as parameters, but not among the params
_LEAST_AGREEMENT = 0.9  # different nets share most names, so most shapes must agree too


def _stem(source: Source) -> str:
    return re.sub(r"(-graph)?\.json$", "", source.name, flags=re.IGNORECASE)


def agrees(array: Tensor, declared: Record) -> bool:
    return (array.dtype, list(array.shape)) == (declared["dtype"], declared["shape"])


def find_params(source: Source, declared: dict[str, Record]) -> tuple[str, Params]:
    """Return the pickle named like the graph if it has any of its params, or the best other."""
    own = f"{_stem(source)}-params.pkl"
    if source.exists(own):
        params = read_params(source.open(own))
        if _by_graph_name(params, declared) or not declared.keys() - GRAPH_INPUTS:
            return own, params

    fits: dict[str, tuple[int, Params]] = {}
    faults = []
    for name in source.siblings("*.pkl"):
        try:
            params = read_params(source.open(name))
            fits[name] = _agreement(name, params, declared), params
        except ModelError as error:
            faults.append(str(error))
        source.discard(name)
    if not fits:
        lack = f"no file holds the graph's params, such as {own}"
        raise ModelError("; ".join([lack, *faults[:3]]), kind=ErrorKind.MISSING_FILE)

    best = max(score for score, _ in fits.values())
    name, *rivals = [name for name, (score, _) in fits.items() if score == best]
    for rival in rivals:
        if _digests(fits[rival][1]) != _digests(fits[name][1]):
            raise ModelError(f"{name} and {rival} both fit the graph; name the right one {own}")
    source.open(name)
    stem = name.removesuffix("-params.pkl")
    if stem != name and source.exists(f"{stem}-graph.json"):
        source.warnings.append(f"there is no {own}, so the params are another graph's: {name}")
    return name, fits[name][1]


def _by_graph_name(params: Params, declared: dict[str, Record]) -> dict[str, Tensor]:
    named = {graph_name(key, declared): array for key, array in params.arrays.items()}
    return {name: array for name, array in named.items() if name in declared}


def _agreement(name: str, params: Params, declared: dict[str, Record]) -> int:
    """Return how many arrays are as declared. Raise if one is missing, or too few agree."""
    arrays = _by_graph_name(params, declared)
    if missing := [key for key in declared if key not in arrays and key not in GRAPH_INPUTS]:
        raise ModelError(f"{name} lacks {missing[0]!r}")
    count = sum(agrees(array, declared[key]) for key, array in arrays.items())
    if count < _LEAST_AGREEMENT * len(arrays):
        raise ModelError(f"{name} has other shapes or types for {len(arrays) - count} tensors")
    return count


def _digests(params: Params) -> dict[str, str]:
    return {key: array.digest() for key, array in params.arrays.items()}


def find_scales(source: Source, declared: dict[str, Record]) -> Record | None:
    """Return the scales that name most of the convolutions, as the net's `extras` hold them."""
    convs = [name.removesuffix("_weight") for name in declared if name.endswith("_weight")]
    wanted = {f"{conv}_{side}_scale" for conv in convs for side in "xy"}
    expected = [f"{_stem(source)}-scale.json", "scale.json"]
    others = [name for name in source.siblings("*scale*.json") if name not in expected]
    found: list[tuple[int, Record]] = []
    for name in [*filter(source.exists, expected), *others]:
        if name == source.name or name.lower().endswith("-graph.json"):
            continue
        try:
            values, layout = json_layout.load(source.open(name))
        except ModelError:
            if name in expected:
                raise
            values, layout = None, {}
        source.discard(name)
        count = len(wanted & values.keys()) if _is_table(values) else 0
        if count and name in expected:
            found = [(count, {"file": name, **layout, "values": values})]
            break
        if count:
            found.append((count, {"file": name, **layout, "values": values}))
        elif name in expected:
            source.warnings.append(f"{name} holds no scales of this graph, and is left out")
    if not found:
        return None

    best = max(count for count, _ in found)
    scales, *rivals = [scales for count, scales in found if count == best]
    for rival in rivals:
        if rival["values"] != scales["values"]:
            both = f"{scales['file']} and {rival['file']} both fit the graph"
            raise ModelError(f"{both}; name the right one {expected[0]}")
    source.open(scales["file"])
    if lacking := sorted(wanted - scales["values"].keys()):
        source.warnings.append(f"{scales['file']} lacks {first_few(lacking)}")
    return scales


def _is_table(data: Any) -> bool:
    """Return whether `data` maps names to numbers."""
    return type(data) is dict and all(
        type(number) is float or (type(number) is int and abs(number) < 1 << 63)
        for number in data.values()
    )


def first_few(names: list[str]) -> str:
    """Return the first three names for a message, with the number of the others."""
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(map(repr, names[:3])) + more
