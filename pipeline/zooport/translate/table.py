"""A table that holds the translation of each operator of one format."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeAlias, TypeVar

from zooport_codecs.graph import Node

B = TypeVar("B")
Entry: TypeAlias = Callable[[B, Node], None]


class Table(Generic[B]):
    """`@table.on("ADD|SUB")` registers a function that is given a builder and the node."""

    def __init__(self) -> None:
        self.entries: dict[str, Entry[B]] = {}

    def on(self, ops: str) -> Callable[[Entry[B]], Entry[B]]:
        def register(function: Entry[B]) -> Entry[B]:
            for op in ops.split("|"):
                assert op not in self.entries, f"{op} is translated twice"
                self.entries[op] = function
            return function

        return register
