"""Operators as nodes, and the table of operator codes that they share.

A code is kept as its `op`, `domain` and `version`, with the name of the `options` table that its
first operator has. A node's extras name its `code` and `options` only where these would mislead.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.tflite import CUSTOM, schema
from zooport_codecs.formats.tflite.buffers import Ranges, checked_item, point_outside
from zooport_codecs.formats.tflite.schema import Fields, merge
from zooport_codecs.formats.tflite.tensors import Numbering
from zooport_codecs.graph import Node

UNKNOWN = "BUILTIN_"  # followed by its number, an operator that is newer than our schema

_Key: TypeAlias = tuple[str, str, int | str | None]
_UNIONS = {"builtin_options": "BuiltinOptions", "builtin_options_2": "BuiltinOptions2"}
_CUSTOM_OPTIONS = ("custom_options", "large_custom_options_offset", "large_custom_options_size")
_LARGEST_OLD_CODE = 127


def decode_code(fields: Fields) -> Fields:
    """Return an OperatorCode table as its op, domain and version, with any unusual fields."""
    stated = {key: fields.pop(key, 0) for key in ("deprecated_builtin_code", "builtin_code")}
    number = max(stated.values())
    code: Fields = {"op": schema.names("BuiltinOperator").get(number, f"{UNKNOWN}{number}")}
    if code["op"] == "CUSTOM" and fields.get("custom_code"):
        code = {"op": fields.pop("custom_code"), "domain": CUSTOM}
    unusual = {key: stated[key] for key, usual in _numbers(number).items() if stated[key] != usual}
    return {**code, "version": 1, **fields, **unusual}


def _numbers(number: int) -> Fields:
    return {"deprecated_builtin_code": min(number, _LARGEST_OLD_CODE), "builtin_code": number}


def _encode_code(code: Fields) -> Fields:
    table = {
        key: setting for key, setting in code.items() if key not in ("op", "domain", "options")
    }
    op = code["op"]
    if code.get("domain") == CUSTOM:
        op, table["custom_code"] = "CUSTOM", op
    if op.startswith(UNKNOWN):
        return _numbers(int(op.removeprefix(UNKNOWN))) | table
    return _numbers(schema.number("BuiltinOperator", op)) | table


class Codes:
    """Converts between operators and nodes, with the model's table of operator codes."""

    def __init__(self, codes: Sequence[Fields]) -> None:
        self.codes = list(codes)
        self._first: dict[_Key, int] = {}
        for index, code in enumerate(codes):
            self._first.setdefault(_key(code), index)

    def decode(self, fields: Fields, ranges: Ranges) -> Node:
        """Return the node, as yet without its values. What is left of `fields` is its extras."""
        index = fields.pop("opcode_index", 0)
        code = checked_item(self.codes, index, "operator code")
        op, domain, version = _key(code)
        if (op, domain) == ("DISPATCH_OP", CUSTOM):
            raise ModelError(
                "the model is compiled for an accelerator, and its DISPATCH_OP holds file offsets "
                "that an export would break; convert the model that it was compiled from"
            )
        if self._first[op, domain, version] != index:
            fields["code"] = index
        table, attrs = None, {}
        for union in _UNIONS:
            if union in fields:
                table, attrs = fields.pop(f"{union}_type"), fields.pop(union)
                break
        if code.setdefault("options", table) != table:
            fields["options"] = table
        if table and any(field.enum == "Padding" for field in schema.fields_of(table).values()):
            attrs = {"padding": "SAME", **attrs}  # the one default that a reader would not guess
        ranges.resolve(fields, *_CUSTOM_OPTIONS)
        if "custom_options" in fields:
            attrs["custom_options"] = fields.pop("custom_options")
        node = Node(op, attrs=attrs, domain=domain, version=version)
        node.extras = fields
        return node

    def encode(self, node: Node, numbering: Numbering) -> Fields:
        attrs, extras = dict(node.attrs), dict(node.extras)
        index = self._index(node, extras.pop("code", None))
        from_graph: Fields = {
            "opcode_index": index or None,
            "inputs": numbering.of(node.inputs),
            "outputs": numbering.of(node.outputs),
            "custom_options": attrs.pop("custom_options", None),
        }
        if table := extras.pop("options", self.codes[index].get("options")):
            is_first = table in schema.numbers(_UNIONS["builtin_options"])
            union = "builtin_options" if is_first else "builtin_options_2"
            from_graph |= {f"{union}_type": table, union: attrs}
        elif attrs:
            raise ModelError(f"{node.label} has attributes, but names no table of options")
        if "intermediates" in extras:
            extras["intermediates"] = list(map(numbering.renumber, extras["intermediates"]))
        return point_outside(merge(from_graph, extras), *_CUSTOM_OPTIONS)

    def _index(self, node: Node, stated: int | None) -> int:
        """Return the number of the node's code, and add the code if it is new."""
        version = 1 if node.version is None else node.version
        key = node.op, node.domain, version
        if stated is not None and _key(self.codes[stated]) == key:
            return stated
        if key not in self._first:
            self._first[key] = len(self.codes)
            self.codes.append({"op": node.op, "domain": node.domain, "version": version})
        return self._first[key]

    def tables(self) -> list[Fields]:
        return [_encode_code(code) for code in self.codes]


def _key(code: Fields) -> _Key:
    return code["op"], code.get("domain", ""), code["version"]
