"""TFLite's schema, expanded from our tables of facts into what the reader and writer look up."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, TypeAlias

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.tflite.schema_enums import ENUMS, UNSIGNED
from zooport_codecs.formats.tflite.schema_tables import TABLES
from zooport_codecs.graph import dtypes

# A table as plain data. Absent fields and scalars at their defaults are left out.
Fields: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Field:
    name: str
    slot: int
    kind: Literal["scalar", "string", "vector", "table", "tables", "union"]
    type: str = ""  # the element type of a scalar or vector, or the name of a table
    default: float = 0
    enum: str = ""


@cache
def numbers(enum: str) -> dict[str, int]:
    return {name: number for number, name in names(enum).items()}


def number(enum: str, name: str) -> int:
    if name not in numbers(enum):
        raise unknown(f"{enum} {name}")
    return numbers(enum)[name]


@cache
def names(enum: str) -> dict[int, str]:
    return dict(enumerate(ENUMS[enum].split()))


def unknown(what: str) -> ModelError:
    """Return the error for a net that uses something that is not in the schema."""
    return ModelError(f"this zooport knows no {what}; upgrade it", kind=ErrorKind.UNKNOWN_VERSION)


@cache
def fields_of(table: str) -> dict[int, Field]:
    """Return the fields of a table by slot, in order."""
    return {slot: _field(slot, word) for slot, word in enumerate(TABLES.get(table, "").split())}


def _field(slot: int, word: str) -> Field:
    declaration, _, default = word.partition("=")
    name, _, kind = declaration.partition(":")
    if kind == "string":
        return Field(name, slot, "string")
    if kind == "union":
        return Field(name, slot, "union")
    if kind.endswith("[]"):
        element = kind.removesuffix("[]")
        return Field(name, slot, "vector" if element in dtypes.NATIVE else "tables", element)
    if kind in ENUMS:
        dtype = "uint8" if kind in UNSIGNED else "int8"
        return Field(name, slot, "scalar", dtype, int(default or 0), kind)
    if kind and kind not in dtypes.NATIVE:
        return Field(name, slot, "table", kind)
    return Field(name, slot, "scalar", kind or "int32", int(default or 0))


def take(fields: Fields, name: str, empty: Any) -> Any:
    """Remove and return a field that the graph is to hold.

    If it is absent, return `empty` and leave None in its place, so that it stays absent on export.
    """
    if name in fields:
        return fields.pop(name)
    fields[name] = None
    return empty


def merge(from_graph: Fields, extras: Fields) -> Fields:
    """Return a table from what the graph holds and from the fields that `take` left over."""
    return {**from_graph, **extras, **{name: value for name, value in from_graph.items() if value}}
