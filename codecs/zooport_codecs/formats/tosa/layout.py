"""The table of changes, expanded into what the reader and the writer look up."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from zooport_codecs.formats.tosa.changes import ATTRIBUTE_OF, CHANGES, ENUMS, EXTRA_FIELDS, UNIONS
from zooport_codecs.formats.tosa.versions import ORDER, RANK, since

NONE = "NONE"  # the first member of every union


class Field(NamedTuple):
    name: str
    type: str
    is_vector: bool = False


class Layout:
    """Holds the enums and the tables of one version.

    `tables` has a field for each slot, so a union comes after its tag, `<name>_type`.
    """

    def __init__(self, name: str, extra_fields: dict[str, str] | None = None) -> None:
        self.name = name
        lists = _apply(_lists(name), extra_fields or {})
        if since(name, "1.0"):
            lists["Attribute"] = [NONE, *lists["Op"][1:]]
            lists = {op: [] for op in lists["Op"][1:]} | lists
        self.numbers = {key: _numbers(lists.pop(key)) for key in ENUMS | UNIONS if key in lists}
        self.members = {
            key: {number: member for member, number in numbers.items()}
            for key, numbers in self.numbers.items()
        }
        self.tables = {key: _fields(words) for key, words in lists.items()}

    def attribute_of(self, op: str) -> str:
        """Return the table that holds the attributes of `op`."""
        if since(self.name, "1.0"):
            return op
        if self.name == "0.90" and op in ("RESHAPE", "SLICE", "TILE"):
            return NONE
        table = ATTRIBUTE_OF.get(op, NONE)
        return table if table in self.numbers["Attribute"] else NONE


@cache
def layout(name: str) -> Layout:
    """Return the layout to read and write with."""
    return Layout(name, EXTRA_FIELDS.get(name))


@cache
def _lists(name: str) -> dict[str, list[str]]:
    """Return the words of each enum, union and table, after all changes up to `name`."""
    before = _lists(ORDER[RANK[name] - 1]) if RANK[name] else {}
    return _apply(before, CHANGES[name])


def _apply(old: dict[str, list[str]], changes: dict[str, str]) -> dict[str, list[str]]:
    lists = dict(old)
    for keys, change in changes.items():
        for key in keys.split():
            lists[key] = _changed(lists.get(key, []), change.split())
    return lists


def _changed(old: list[str], edits: list[str]) -> list[str]:
    """Return a list after edits in the notation of `changes.py`."""
    if edits[0][0] not in "+-" and ">" not in edits[0]:
        return edits
    words = list(old)
    for edit in edits:
        if edit.startswith("+"):
            words.append(edit[1:])
        else:
            target, _, new = edit.lstrip("-").partition(">")
            index = [_field(word).name for word in words].index(target)
            words[index : index + 1] = new.split(",") if new else []
    return words


def _numbers(words: list[str]) -> dict[str, int]:
    parts = (word.partition("=") for word in words)
    return {member: int(number or index) for index, (member, _, number) in enumerate(parts)}


def _field(word: str) -> Field:
    name, _, kind = word.removesuffix("[]").partition(":")
    return Field(name, kind or "int32", word.endswith("[]"))


def _fields(words: list[str]) -> tuple[Field, ...]:
    fields: list[Field] = []
    for field in map(_field, words):
        if field.type in UNIONS:
            fields.append(Field(f"{field.name}_type", "tag"))
        fields.append(field)
    return tuple(fields)
