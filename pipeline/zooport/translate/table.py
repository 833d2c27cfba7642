"""A table that holds the translation of each operator of one format."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

from zooport_codecs.graph import Node

B = TypeVar("B")


class Table(Generic[B]):
    """`@table.on("ADD|SUB")` registers a function that is given a builder and the node."""

    def __init__(self) -> None:
        self.entries: dict[str, Callable[[B, Node], None]] = {}

    def on(self, ops: str) -> Callable[[Callable[[B, Node], None]], Callable[[B, Node], None]]:
        def register(function: Callable[[B, Node], None]) -> Callable[[B, Node], None]:
            for op in ops.split("|"):
                assert op not in self.entries, f"{op} is translated twice"
                self.entries[op] = function
            return function

        return register
