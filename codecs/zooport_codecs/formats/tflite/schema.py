"""The TFLite schema, learnt from the generated bindings of `ai-edge-litert`.

The wheel has no `.fbs` file, but its functions tell a stand-in for the builder each field's slot,
type and default. So a newer wheel brings its new operators along with no change here.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, TypeAlias

from zooport_codecs.errors import ModelError, import_extra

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


# The bindings leave these out, but files from older converters have them.
_DEPRECATED = {
    "ResizeBilinearOptions": [
        Field("new_height", 0, "scalar", "int32"),
        Field("new_width", 1, "scalar", "int32"),
    ],
    "SignatureDef": [Field("deprecated_tag", 3, "string")],
}
# The bindings do not say which enum a one-byte field holds. Those not listed stay numbers.
_ENUMS = {
    "ActivationFunctionType": "fused_activation_function",
    "BuiltinOptions": "builtin_options_type",
    "BuiltinOptions2": "builtin_options_2_type",
    "CombinerType": "combiner",
    "DimensionType": "DimensionMetadata.format",
    "FullyConnectedOptionsWeightsFormat": "weights_format",
    "LSHProjectionType": "LSHProjectionOptions.type",
    "LSTMKernelType": "kernel_type",
    "MirrorPadMode": "MirrorPadOptions.mode",
    "Padding": "padding",
    "QuantizationDetails": "details_type",
    "RngAlgorithm": "algorithm",
    "SparseIndexVector": "array_segments_type array_indices_type",
    "TensorType": "Tensor.type VariantSubType.type quantized_bias_type in_data_type out_data_type "
    "output_type out_type idx_out_type key_dtype value_dtype",
}
_ENUM_OF = {field: enum for enum, names in _ENUMS.items() for field in names.split()}


@cache
def bindings() -> Any:
    return import_extra("ai_edge_litert.schema_py_generated", "tflite", "TFLite support")


@cache
def numbers(enum: str) -> dict[str, int]:
    members = vars(getattr(bindings(), enum))
    return {name: number for name, number in members.items() if not name.startswith("_")}


def number(enum: str, name: str) -> int:
    if name not in numbers(enum):
        raise ModelError(f"the installed ai-edge-litert knows no {enum} {name}; upgrade it")
    return numbers(enum)[name]


@cache
def names(enum: str) -> dict[int, str]:
    return {number: name for name, number in numbers(enum).items()}


@cache
def fields_of(table: str) -> dict[int, Field]:
    """The fields of a table by slot, in order."""
    attributes = vars(getattr(bindings(), f"{table}T")())
    found = [_probe(table, name[0].upper() + name[1:]) for name in attributes]
    found += _DEPRECATED.get(table, ())
    return {field.slot: field for field in sorted(found, key=lambda field: field.slot)}


def take(fields: Fields, name: str, empty: Any) -> Any:
    """Remove a field that the graph holds. An absent one leaves None, to be told from `empty`."""
    if name in fields:
        return fields.pop(name)
    fields[name] = None
    return empty


def merge(held: Fields, extras: Fields) -> Fields:
    """The inverse of `take`: what the graph holds, and the fields that were left over."""
    return {**held, **extras, **{name: value for name, value in held.items() if value}}


class _Spy:
    """Stands in for a builder or a table, and notes the calls that it gets."""

    Pos = 0
    Bytes = b""

    def __init__(self) -> None:
        self.calls: dict[str, tuple[Any, ...]] = {}

    def __getattr__(self, method: str) -> Any:
        def note(*args: Any) -> int:
            self.calls[method] = args
            return 4  # as an offset, this says that the field is present

        return note


def _probe(table: str, camel: str) -> Field:
    name = re.sub(r"(?<=.)(?=[A-Z])|(?<=Options)(?=2)", "_", camel).lower()
    builder, tab = _Spy(), _Spy()
    getattr(bindings(), f"{table}Add{camel}")(builder, 0)
    ((method, (slot, _, default)),) = builder.calls.items()
    if method != "PrependUOffsetTRelativeSlot":
        dtype = method.removeprefix("Prepend").removesuffix("Slot").lower()
        enum = _ENUM_OF.get(f"{table}.{name}") or _ENUM_OF.get(name, "")
        return Field(name, slot, "scalar", dtype, default, enum if dtype.endswith("int8") else "")
    accessor = getattr(bindings(), table)()
    accessor._tab = tab
    if hasattr(accessor, f"{camel}AsNumpy"):
        getattr(accessor, f"{camel}AsNumpy")()
        return Field(name, slot, "vector", tab.calls["GetVectorAsNumpy"][0].name)
    if hasattr(accessor, f"{camel}Length"):
        return Field(name, slot, "tables", type(getattr(accessor, camel)(0)).__name__)
    result = getattr(accessor, camel)()
    if "String" in tab.calls:
        return Field(name, slot, "string")
    if "Union" in tab.calls:
        return Field(name, slot, "union")
    return Field(name, slot, "table", type(result).__name__)
