"""The editor and the registry that the migration steps of every format use."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Generic, TypeAlias, TypeVar

from zooport.rewrite.editor import Editor
from zooport_codecs.graph import Node, Value


class NodeEditor(Editor):
    """An editor for `root`, the one node that a step converts."""

    def __init__(self, root: Node, stem: str | None = None) -> None:
        assert root.graph is not None
        if stem is None:
            stem = next((value.name for value in root.outputs if value), root.op)
        super().__init__(root.graph, stem, at=root)
        self.root = root

    def input(self, index: int) -> Value:
        return self.known(self.root.input(index), f"it has no input {index}")

    def rewire(self, *values: Value | None) -> None:
        """Make the root read `values`, and remove the constants that only it needed."""
        self.set_inputs(self.root, values)


Version = TypeVar("Version")
Site = TypeVar("Site", bound=NodeEditor)
Step: TypeAlias = Callable[[Site], None]


class Steps(Generic[Version, Site]):
    """A format's steps, by version and operator, in the order of their definition.

    A step is not a rule. It cannot be skipped: it converts its node, or declines and so fails the
    model.
    """

    def __init__(self) -> None:
        self._entries: dict[Version, list[tuple[list[str], Step[Site]]]] = {}

    def on(self, version: Version, ops: str) -> Callable[[Step[Site]], Step[Site]]:
        """Register a step across the change at `version`, for the space-separated `ops`."""

        def register(step: Step[Site]) -> Step[Site]:
            self._entries.setdefault(version, []).append((ops.split(), step))
            return step

        return register

    def at(self, version: Version) -> list[tuple[list[str], Step[Site]]]:
        """Return the steps of `version`, each with its operators."""
        return self._entries.get(version, [])

    def find(self, op: str, version: Version) -> Step[Site] | None:
        """Return the first step for `op` at `version`, if there is one."""
        return next((step for ops, step in self.at(version) if op in ops), None)

    def __iter__(self) -> Iterator[tuple[str, Version]]:
        """Yield the operator and the version of each step."""
        for version, entries in self._entries.items():
            for ops, _ in entries:
                yield from ((op, version) for op in ops)
