"""A subgraph's tensors as values.

Converters number tensors and buffers in sequence and set the same flags on most, so a value's
`extras` hold only what breaks the pattern. A value that something names by number is pinned, and
always has that number as its `index`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.tflite.buffers import BufferTable, Constants, checked_item, content
from zooport_codecs.formats.tflite.reader import newer_than_schema
from zooport_codecs.formats.tflite.schema import Fields, merge, take
from zooport_codecs.graph import Graph, Tensor, Value
from zooport_codecs.graph.tensor import MAX_RANK

FLAGS = ("has_rank", "empty_quantization", "buffer_zero", "outside")
_RENAMED = {"quantized_dimension": "axis"}
_BY_TENSOR = ("BlockwiseQuantization", "MultiAxisQuantization")


def decode_tensor(fields: Fields, constants: Constants, warnings: list[str]) -> Value:
    type_name = fields.pop("type", "FLOAT32")
    if not isinstance(type_name, str):
        raise newer_than_schema(f"the tensor type {type_name}")
    name, dtype, sizes = take(fields, "name", ""), type_name.lower(), fields.pop("shape", None)
    if len(sizes or ()) > MAX_RANK:
        raise ModelError(
            f"the tensor {name!r} has {len(sizes)} axes; the limit is {MAX_RANK}",
            kind=ErrorKind.OVER_LIMIT,
        )
    value = Value(name, dtype, _decode_shape(sizes, fields))
    fields.setdefault("has_rank", False)
    if quant := fields.pop("quantization", None):
        value.quant = {_RENAMED.get(key, key): setting for key, setting in quant.items()}
        if _length(quant.get("scale", ())) > 1:
            value.quant.setdefault("axis", 0)
    else:
        fields["empty_quantization"] = quant is not None
    number = fields.setdefault("buffer", 0)
    buffer = checked_item(constants.buffers, number, "buffer") if number else {}
    if (data := content(buffer)) is None:
        fields["buffer_zero"] = number == 0
    else:
        fields["outside"] = buffer.get("outside", False)
        value.const = constants.typed(data, dtype, sizes or (), sparse="sparsity" in fields)
        if value.const is None:
            warnings.append(f"the data of {name!r} does not fit its type; it is kept as bytes")
            value.const = data
    value.extras, value.pinned = fields, fields.get("is_variable", False)
    return value


def _length(vector: Tensor | Sequence[float]) -> int:
    return vector.size if isinstance(vector, Tensor) else len(vector)


def _decode_shape(sizes: list[int] | None, fields: Fields) -> Sequence[int | None] | None:
    signature = fields.get("shape_signature", ())
    if -1 not in signature:
        return sizes
    del fields["shape_signature"]
    if sizes != [1 if size == -1 else size for size in signature]:
        fields["shape"] = sizes
    return [None if size == -1 else size for size in signature]


def quantisation_tensors(value: Value) -> dict[str, int]:
    """Return the numbers of the tensors that hold the scales and zero points of `value`."""
    if value.quant is None or value.quant.get("details_type") not in _BY_TENSOR:
        return {}
    details = value.quant.get("details")
    if details is None:
        return {}
    found = {key: details.get(key, 0) for key in ("scales", "zero_points")}
    return {key: number for key, number in found.items() if number >= 0}


def abbreviate(graph: Graph, tensors: list[Value], readers: Counter[int]) -> None:
    """Note the place of each of `tensors`, and drop from their extras all that can be derived.

    `readers` counts the tensors of each buffer in the whole model.
    """
    places = {value: index for index, value in enumerate(tensors)}
    expected = 0
    for value in graph.values():
        if value not in places:  # it overwrites a tensor
            continue
        if places[value] != expected or value.pinned:
            value.extras["index"] = places[value]
        expected = places[value] + 1
    expected = 1
    for value in tensors:
        number = value.extras["buffer"]
        if number == 0 or (number == expected and readers[number] == 1):
            del value.extras["buffer"]
        if number:
            expected = number + 1
    usual = []
    for flag in FLAGS:
        having = [value.extras for value in tensors if flag in value.extras]
        is_usual = 2 * sum(extras[flag] for extras in having) > len(having)
        if is_usual:
            usual.append(flag)
        for extras in having:
            if extras[flag] == is_usual:
                del extras[flag]
    if usual:
        graph.extras["usual"] = usual


class Numbering:
    """Gives each of a graph's values its index in the file."""

    def __init__(self, graph: Graph) -> None:
        self._usual = graph.extras.get("usual", ())
        keys: dict[Value, int] = {}
        key = -1
        for value in graph.values():
            if "overwrites" not in value.extras:
                keys[value] = key = value.extras.get("index", key + 1)
        self._values = sorted(keys, key=lambda value: keys[value])
        self._places = {value: place for place, value in enumerate(self._values)}
        self._pinned = {keys[value]: self._places[value] for value in keys if value.pinned}

    def of(self, values: Iterable[Value | None]) -> list[int]:
        return [-1 if value is None else self._place(value) for value in values]

    def renumber(self, index: int) -> int:
        """Return the new index of the pinned tensor that had the number `index`."""
        return index if index == -1 else self._pinned[index]

    def _place(self, value: Value) -> int:
        if "overwrites" in value.extras:
            return self.renumber(value.extras["overwrites"])
        return self._places[value]

    def tables(self, buffers: BufferTable) -> list[Fields]:
        tables = []
        expected = 1
        for value in self._values:
            extras = {key: setting for key, setting in value.extras.items() if key != "index"}
            flags = {flag: extras.pop(flag, flag in self._usual) for flag in FLAGS}
            wanted = extras.pop("buffer", expected)
            if value.const is None and flags["buffer_zero"]:
                wanted = 0
            if wanted:
                expected = wanted + 1
            from_graph = {
                "name": value.name,
                "type": None if value.dtype == "float32" else str(value.dtype).upper(),
                "buffer": buffers.claim(wanted, value.const, flags["outside"]) or None,
                "has_rank": flags["has_rank"] or None,
                "quantization": self._quantisation(value, flags["empty_quantization"]),
            }
            tables.append(_encode_shape(value) | merge(from_graph, extras))
        return tables

    def _quantisation(self, value: Value, empty: bool) -> Fields | None:
        if value.quant is None:
            return {} if empty else None
        table = dict(value.quant)
        table["quantized_dimension"] = table.pop("axis", 0) or None
        if numbers := quantisation_tensors(value):
            table["details"] = table["details"] | {k: self.renumber(n) for k, n in numbers.items()}
        return table


def _encode_shape(value: Value) -> Fields:
    if value.shape is None or all(isinstance(size, int) for size in value.shape):
        return {"shape": value.shape}
    signature = [size if isinstance(size, int) else -1 for size in value.shape]
    return {
        "shape": [1 if size == -1 else size for size in signature],
        "shape_signature": signature,
    }
