"""Protobuf messages as plain data, for the fields that the graph has no place of its own for.

Exactly the fields that are present are kept, those newer than the installed `onnx` included. A
tensor message becomes its descriptive fields plus `tensor`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from zooport_codecs.formats.onnx import wire
from zooport_codecs.formats.onnx.protos import TensorProto
from zooport_codecs.formats.onnx.tensors import CONTENT_FIELDS
from zooport_codecs.graph import Tensor

UNKNOWN = "unknown_fields"
_SCALARS = frozenset({bool, int, float, str, bytes})


class MessageReader:
    """Turns messages into plain data."""

    def __init__(self, read_tensor: Callable[[TensorProto], Tensor]) -> None:
        self.tensor = read_tensor

    def data(self, message: Message) -> dict[str, Any]:
        if type(message) is TensorProto:
            return {"tensor": self.tensor(message), **self.rest(message, CONTENT_FIELDS)}
        return self.rest(message, ())

    def rest(self, message: Message, handled: Collection[str]) -> dict[str, Any]:
        """Return the fields that are not `handled`, and those that hold an empty string."""
        data: dict[str, Any] = {}
        for field, value in message.ListFields():
            if (name := field.name) in handled:
                if type(value) is str and not value:
                    data[name] = ""
            elif type(value) in _SCALARS:
                data[name] = value
            elif isinstance(value, Message):
                data[name] = self.data(value)
            elif field.message_type:
                data[name] = list(map(self.data, value[:]))
            else:
                data[name] = value[:]
        if len(UnknownFieldSet(message)):
            data[UNKNOWN] = _unknown_bytes(message)
        return data


def _unknown_bytes(message: Message) -> bytes:
    """Return the encoded fields of `message` that the installed `onnx` does not know."""
    data, known = message.SerializeToString(), message.DESCRIPTOR.fields_by_number
    fields = wire.Reader.of(data).fields(0, len(data))
    # An enum value that is newer than the library is unknown too, under a known number.
    present = {field.number for field, _ in message.ListFields()} & set(known)
    return b"".join(data[item.head : item.stop] for item in fields if item.number not in present)


class MessageWriter:
    """Fills messages from the plain data that `MessageReader` made."""

    def __init__(self, write_tensor: Callable[[TensorProto, Tensor], None]) -> None:
        self.tensor = write_tensor

    def fill(self, message: Message, data: Mapping[str, Any], skip: Collection[str] = ()) -> None:
        for name, value in data.items():
            if name in skip:
                continue
            if name == UNKNOWN:
                message.MergeFromString(value)
            elif isinstance(value, Tensor):
                assert isinstance(message, TensorProto)
                self.tensor(message, value)
            elif isinstance(value, dict):
                getattr(message, name).SetInParent()
                self.fill(getattr(message, name), value)
            elif isinstance(value, bytes):
                _merge_bytes(message, name, value)
            elif isinstance(value, list):
                self._extend(message, name, value)
            else:
                setattr(message, name, value)

    def _extend(self, message: Message, name: str, items: list[Any]) -> None:
        for item in items:
            if isinstance(item, dict):
                self.fill(getattr(message, name).add(), item)
            elif isinstance(item, bytes):
                _merge_bytes(message, name, item)
            else:
                getattr(message, name).append(item)


def _merge_bytes(message: Message, name: str, value: bytes) -> None:
    """Set a field to bytes. Unlike assignment, this also takes text that is not UTF-8."""
    number = message.DESCRIPTOR.fields_by_name[name].number
    message.MergeFromString(wire.head(number, len(value)) + value)
