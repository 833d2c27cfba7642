"""ONNX files, with the weights left in the source or streamed into the result."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import compress, islice
from typing import TypeVar

from google.protobuf.message import DecodeError, Message

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.base import EncodeOptions, Files, Piece, size_of
from zooport_codecs.formats.onnx import tensors, wire
from zooport_codecs.formats.onnx.decode import from_proto
from zooport_codecs.formats.onnx.encode import LARGE_BYTES, to_proto
from zooport_codecs.formats.onnx.functions import composites_to_functions
from zooport_codecs.formats.onnx.protos import ModelProto, TensorProto
from zooport_codecs.formats.source import Source
from zooport_codecs.graph import Array, Net, Tensor, derived, dtypes, inline_composites, packing

MAX_MESSAGE_BYTES = 2**31 - 1  # protobuf's limit
_ALIGNMENT = 4096  # lets a runtime map external tensors
_NODE, _RAW_DATA = 1, 9
_DATA_FIELDS = {4, 5, 7, _RAW_DATA, 10, 11}
_FIXED_WIDTH_FIELDS = ("float_data", "double_data")
_IN_MAIN_FILE = "\0"  # a location that no real file can have
_M = TypeVar("_M", bound=Message)


def read_model(source: Source) -> Net:
    """Return the net in the main file. Its large tensors stay in their files."""
    reader = wire.Reader(source.main.read, source.main.size)
    pieces = wire.rewrite_tensors(reader, _is_large, partial(_leave_data_behind, reader))
    if size_of(pieces) > MAX_MESSAGE_BYTES:
        raise ModelError(
            "the model is larger than 2 GB even without its weights", kind=ErrorKind.OVER_LIMIT
        )
    model = _parse(ModelProto, b"".join(pieces))  # type: ignore[arg-type]
    if not model.HasField("graph"):
        raise ModelError("the file is truncated, or is not an ONNX model: it has no graph")
    if model.ir_version >= 3 and not model.opset_import:
        raise ModelError("the file is truncated or incomplete: it imports no operator set")
    return from_proto(model, partial(_external, source))


def _parse(kind: type[_M], data: bytes) -> _M:
    try:
        return kind.FromString(data)
    except DecodeError as error:
        raise ModelError(f"not an ONNX model, or nested too deeply: {error}") from None


def _is_large(field: wire.Field) -> bool:
    # Some exporters put a stack trace in every node, which is no reason to look inside it.
    threshold = 16 * LARGE_BYTES if field.number == _NODE else LARGE_BYTES
    return field.stop - field.start > threshold


def _leave_data_behind(reader: wire.Reader, tensor: wire.Field) -> list[Piece]:
    """Return the tensor's message, with a pointer in place of its elements if they are in one run.

    Any other encoding is left whole, for the protobuf library to make sense of.
    """
    fields = reader.fields(tensor.start, tensor.stop)
    data = list(islice((field for field in fields if field.number in _DATA_FIELDS), 2))
    if len(data) != 1 or not data[0].delimited or data[0].start == data[0].stop:
        return [reader.read(tensor.start, tensor.stop - tensor.start)]
    (field,) = data
    rest = reader.read(tensor.start, field.head - tensor.start)
    if tensor.stop > field.stop:
        rest += reader.read(field.stop, tensor.stop - field.stop)
    if _parse(TensorProto, rest).data_location == TensorProto.EXTERNAL:
        return [rest]  # loaders ignore the data that is left in such a tensor
    pointer = TensorProto()
    span = {"offset": field.start, "length": field.stop - field.start, "field": field.number}
    tensors.point_to(pointer, _IN_MAIN_FILE, **span)
    # The pointer goes last, to override `data_location = DEFAULT` and any leftover keys.
    return [rest + pointer.SerializeToString()]


def _external(source: Source, keys: dict[str, str], dtype: str, shape: Sequence[int]) -> Tensor:
    """Return the lazy tensor that external data's `keys` point to."""
    location = keys.get("location", "")
    if not location or not isinstance(location, str) or dtype == dtypes.STRING:
        raise ModelError("its external data has no usable location")
    file = source.main if location == _IN_MAIN_FILE else source.open(location)
    try:
        offset, length = int(keys.get("offset") or 0), int(keys.get("length") or 0)
        number = int(keys["field"]) if location == _IN_MAIN_FILE else _RAW_DATA
        field = TensorProto.DESCRIPTOR.fields_by_number[number].name
    except (ValueError, KeyError):
        raise ModelError("its external data has an offset or length that is no number") from None
    if field not in ("raw_data", tensors.typed_field(dtype)):
        raise ModelError(f"{field} cannot hold {dtype}")
    if field == "raw_data" or field in _FIXED_WIDTH_FIELDS:
        if length:
            return packing.unpacked(file.span(offset, length), dtype, shape)
        return file.tensor(dtype, shape, offset)

    def read_elements() -> Array:
        try:
            proto = TensorProto.FromString(wire.head(number, length) + file.read(offset, length))
        except DecodeError:
            raise ModelError(f"the {field} at byte {offset:,} is damaged") from None
        whole = tensors.read_embedded(proto, dtype, shape)
        return whole.read(0, whole.size)

    # Integers of varying width have no known places, so the tensor is decoded whole, but late.
    return derived.deferred(dtype, shape, read_elements)


def write_model(net: Net, name: str, options: EncodeOptions) -> Files:
    """Return the model's file, and a data file if it is asked for or needed."""
    if options.functions:
        composites_to_functions(net)
    inline_composites(net)
    model, large, slots, movable = to_proto(net)
    weights = list(zip(slots, map(packing.packed, large), strict=True))
    # Each pointer in the skeleton is longer than the lengths that replace it.
    size = model.ByteSize() + sum(tensor.nbytes for _, tensor in weights)
    files: Files = {}
    if any(movable) and (options.external_data or size > MAX_MESSAGE_BYTES):
        location = options.data_file or ".".join(filter(None, [name, options.label, "data"]))
        files[location] = _lay_out(compress(weights, movable), location)
        weights = list(compress(weights, [not flag for flag in movable]))
    pieces = _splice(model, weights)
    if size_of(pieces) > MAX_MESSAGE_BYTES:
        raise ModelError(
            "its sparse tensors and training data exceed protobuf's 2 GB", kind=ErrorKind.OVER_LIMIT
        )
    return {name: pieces, **files}


def _lay_out(weights: Iterable[tuple[TensorProto, Tensor]], location: str) -> list[Piece]:
    """Return the pieces of the data file `location`, and point each slot to its tensor there."""
    pieces: list[Piece] = []
    offset = 0
    for slot, tensor in weights:
        is_worth_mapping = tensor.nbytes >= 16 * _ALIGNMENT
        padding = -offset % (_ALIGNMENT if is_worth_mapping else 64)
        tensors.point_to(slot, location, offset=offset + padding, length=tensor.nbytes)
        pieces += [bytes(padding), tensor]
        offset += padding + tensor.nbytes
    return pieces


def _splice(model: ModelProto, weights: list[tuple[TensorProto, Tensor]]) -> list[Piece]:
    """Serialise with a token as each tensor's data, then put the tensors in the tokens' places."""
    token = os.urandom(16)
    for index, (slot, _) in enumerate(weights):
        slot.ClearField("external_data")
        slot.ClearField("data_location")
        slot.raw_data = token + str(index).encode()
    data = model.SerializeToString()
    reader = wire.Reader.of(data)

    def expand(tensor: wire.Field) -> list[Piece]:
        raw = next(f for f in reader.fields(tensor.start, tensor.stop) if f.number == _RAW_DATA)
        _, weight = weights[int(data[raw.start + len(token) : raw.stop])]
        before = data[tensor.start : raw.head] + wire.head(_RAW_DATA, weight.nbytes)
        return [before, weight, data[raw.stop : tensor.stop]]

    def has_token(field: wire.Field) -> bool:
        return data.find(token, field.start, field.stop) >= 0

    return wire.rewrite_tensors(reader, has_token, expand)
