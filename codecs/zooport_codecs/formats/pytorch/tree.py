"""Finding the tensors among the inert records of a checkpoint's pickle."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.containers.frame import check_tensor_count
from zooport_codecs.formats.containers.pickles import Call, Dict, Global, Persistent
from zooport_codecs.formats.pytorch.views import View
from zooport_codecs.graph import dtypes
from zooport_codecs.graph.tensor import MAX_ELEMENTS, MAX_RANK

MAX_DEPTH = 200
LONGEST_NAME = 1024

_MOST_ARGUMENTS = 16
_REBUILDERS = ("_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3", "_rebuild_qtensor")
# A whole module keeps its children and tensors under these, which its `state_dict` leaves out.
_MODULE_KEYS = ("_modules", "_parameters", "_buffers")
_STORAGES = {
    "BoolStorage": "bool",
    "ByteStorage": "uint8",
    "CharStorage": "int8",
    "ShortStorage": "int16",
    "IntStorage": "int32",
    "LongStorage": "int64",
    "HalfStorage": "float16",
    "BFloat16Storage": "bfloat16",
    "FloatStorage": "float32",
    "DoubleStorage": "float64",
    "ComplexFloatStorage": "complex64",
    "ComplexDoubleStorage": "complex128",
    "QUInt8Storage": "uint8",
    "QInt8Storage": "int8",
    "QInt32Storage": "int32",
}
# The types that came later, and are named beside a storage that has none.
_NEWER_TYPES = ("uint16", "uint32", "uint64", *(n for n in dtypes.DTYPES if n.startswith("float8")))


def find_tensors(content: Any) -> list[tuple[str, Call]]:
    """Return each call that would make a tensor, under the keys that lead to it, joined by dots."""
    found: list[tuple[str, Call]] = []
    seen: set[int] = set()

    def visit(thing: Any, path: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise ModelError(f"it is nested more than {MAX_DEPTH} deep", kind=ErrorKind.OVER_LIMIT)
        if (call := as_tensor(thing)) is not None:
            found.append((path or "tensor", call))
            check_tensor_count(len(found))
        elif isinstance(thing, Dict | Call | list | tuple) and id(thing) not in seen:
            seen.add(id(thing))  # objects may refer to each other, and to themselves
            for key, child in _children(thing):
                name = ".".join(filter(None, [path, key]))[:LONGEST_NAME]
                visit(child, name, depth + 1)

    visit(content, "", 0)
    return found


def _children(thing: Dict | Call | list[Any] | tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    """Yield what a record holds, each with the part that it adds to a tensor's name."""
    if isinstance(thing, list | tuple):
        yield from ((str(index), item) for index, item in enumerate(thing))
        return
    for index, (key, item) in enumerate(thing.items):
        name = str(key if isinstance(key, str | int | float) else index)
        if name in _MODULE_KEYS:
            name = ""
        yield name[:LONGEST_NAME], item
    if isinstance(thing, Call):
        yield "", thing.arguments
        yield "", thing.state


def as_tensor(thing: Any) -> Call | None:
    """Return the call that makes the tensor `thing`, which may be a Parameter or a subclass."""
    match thing:
        case Call(Global("torch._utils", name), (data, *_)) if name.startswith("_rebuild_param"):
            thing = data
    match thing:
        case Call(Global("torch._tensor", "_rebuild_from_type_v2"), (function, _, arguments, _)):
            thing = Call(function, arguments)
    match thing:
        case Call(Global("torch._utils", name)) as call if name in _REBUILDERS:
            return call
    return None


def view_of(call: Call) -> View | None:
    """Return what a tensor's call describes, or None if a tensor of ours cannot hold its values."""
    if type(call.arguments) is not tuple or len(call.arguments) > _MOST_ARGUMENTS:
        raise ModelError("its description is damaged")
    match call.arguments:
        case (
            Persistent(("storage", Global(_, kind), str(key), *_)),
            offset,
            shape,
            strides,
            *rest,
        ):
            pass
        case _:
            raise ModelError("its description is damaged")
    if not (type(shape) is type(strides) is tuple and len(shape) == len(strides)):
        raise ModelError("its shape or strides are damaged")
    if len(shape) > MAX_RANK:
        message = f"it has {len(shape):,} axes; the limit is {MAX_RANK}"
        raise ModelError(message, kind=ErrorKind.OVER_LIMIT)
    if not all(type(n) is int and 0 <= n <= MAX_ELEMENTS for n in (offset, *shape, *strides)):
        raise ModelError("its offset, shape or strides are impossible")
    dtype = _STORAGES.get(kind)
    match call.function.name, rest:
        case "_rebuild_tensor_v3", [_, _, Global("torch", name), *_]:
            dtype = name if name in _NEWER_TYPES else None
    match rest:
        case [*_, Dict([_, *_])]:  # flags that say that the values are negated or conjugated
            return None
    return None if dtype is None else View(key, dtype, offset, shape, strides)
