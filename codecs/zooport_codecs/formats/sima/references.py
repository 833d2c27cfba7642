"""Converting between the strings that refer to arrays and the tensors that they stand for."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from itertools import count, islice
from typing import Any

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.sima.fields import RECORDS, UNIONS
from zooport_codecs.graph import Tensor

_UNKNOWN = "?"


@cache
def _keys(spec: str) -> dict[str, str]:
    return {key: kind for key, _, kind in (word.partition(":") for word in spec.split())}


def known_keys(kind: str, record: dict[str, Any]) -> dict[str, str]:
    """Return the kind of each key that the record or union `kind` is known to have."""
    if kind not in UNIONS:
        return _keys(RECORDS.get(kind, ""))
    tag_key, variants = UNIONS[kind]
    tag = record.get(tag_key)
    variant = variants.get(tag, "") if type(tag) is str else ""
    return _keys(f"{tag_key} {variant}")


def resolve(net: Any, arrays: dict[str, Tensor]) -> tuple[Any, dict[str, Any]]:
    """Return a copy of the record that holds tensors, and the extras for `name_arrays`."""
    names: list[str] = []

    def visit(data: Any, kind: str) -> Any:
        if type(data) is list:
            return [visit(item, kind) for item in data]
        if type(data) is dict:
            if kind.startswith("{"):
                return {key: visit(item, kind[1:-1]) for key, item in data.items()}
            keys = known_keys(kind, data)
            return {key: visit(item, keys.get(key, _UNKNOWN)) for key, item in data.items()}
        if type(data) is str and (kind == "array" or (kind == _UNKNOWN and data in arrays)):
            if data not in arrays:
                raise ModelError(f"the array {data!r} is not in the .npz")
            names.append(data)
            return arrays[data]
        return data

    resolved, used = visit(net, "net"), set(names)
    extras: dict[str, Any] = {}
    if unused := {name: array for name, array in arrays.items() if name not in used}:
        extras["unused_arrays"] = unused
    if names != list(islice(_fresh_names(unused), len(names))):
        extras["array_names"] = names
    return resolved, extras


def name_arrays(net: Any, extras: dict[str, Any]) -> tuple[Any, dict[str, Tensor]]:
    """Undo `resolve`. Arrays are numbered anew if their old names no longer fit."""
    tensors: list[Tensor] = []
    _replace_tensors(net, tensors.append)
    unused, names = extras.get("unused_arrays", {}), extras.get("array_names", [])
    if not _fit(names, tensors):
        names = list(islice(_fresh_names(unused), len(tensors)))
    in_order = iter(names)
    arrays = dict(zip(names, tensors, strict=True)) | unused
    return _replace_tensors(net, lambda _: next(in_order)), arrays


def _fit(names: list[str], tensors: list[Tensor]) -> bool:
    """Return whether there is a name for each tensor, and equal names have equal tensors."""
    if len(names) != len(tensors):
        return False
    by_name: dict[str, Tensor] = {}
    for name, tensor in zip(names, tensors, strict=True):
        first = by_name.setdefault(name, tensor)
        if first is not tensor and first.digest() != tensor.digest():
            return False
    return True


def _fresh_names(taken: dict[str, Tensor]) -> Iterator[str]:
    return (name for number in count() if (name := f"np_arr_{number}") not in taken)


def _replace_tensors(data: Any, replace: Callable[[Tensor], Any]) -> Any:
    if type(data) is list:
        return [_replace_tensors(item, replace) for item in data]
    if type(data) is dict:
        return {key: _replace_tensors(item, replace) for key, item in data.items()}
    return replace(data) if isinstance(data, Tensor) else data
