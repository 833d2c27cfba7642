"""Walking a source graph and building its translation, with each value in the layout that made it.

A convolution may want its channels on another axis than the source has them. Rather than wrap it
in transposes, the builder notes the layout of each result, and transposes a value only when some
reader needs it in another.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, Self

from zooport.rewrite import Declined, Editor
from zooport.rewrite.journal import Counterpart
from zooport.stages.stage import StageContext
from zooport.translate.layouts import Layout as Layout
from zooport.translate.layouts import between, normal
from zooport.translate.table import Table
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.graph import Graph, Node, Value, derived

FIX_SIZES = "fix them with --dim or input_shapes"  # the remedy for a reason that names free sizes
REMEDY = "Export the model without these, or convert it without --to"
# Subgraphs or functions that each call the next one twice would double at every level.
MAX_INLINED_NODES = 1 << 20

_MOST_REASONS = 3  # shown for one operator


class Obstacles:
    """Collects the reasons why a net cannot be translated, so that one error can list them."""

    def __init__(self) -> None:
        self._reasons: dict[str, dict[str, None]] = {}

    def add(self, op: str, reason: str = "") -> None:
        self._reasons.setdefault(op, {})[reason] = None

    def raise_if_any(self, target: str) -> None:
        items = []
        for op, reasons in sorted(self._reasons.items()):
            details = "; ".join(list(filter(None, reasons))[:_MOST_REASONS])
            items.append(f"{op} ({details})" if details else op)
        if items:
            listed = ", ".join(items)
            message = f"cannot be translated to {target}; unsupported: {listed}. {REMEDY}"
            raise ModelError(message, kind=ErrorKind.TRANSLATION)


class Builder(Editor, ABC):
    """Builds one graph of the target. A nested graph gets a builder of its own, with a `parent`."""

    def __init__(
        self, table: Table[Any], context: StageContext, name: str, parent: Self | None = None
    ) -> None:
        super().__init__(Graph(name), name)
        self.table = table
        self.context = context
        self.parent = parent
        self.obstacles: Obstacles = parent.obstacles if parent else Obstacles()
        # For each source value, its counterpart in each layout; first the one it was made in.
        self._made: dict[Value, dict[Layout, Value]] = {}

    @abstractmethod
    def transpose(self, value: Value, axes: Sequence[int]) -> Value:
        """Add the target's operator that permutes the axes of one of its values."""

    def rearrange(self, source: Value, value: Value, have: Layout, want: Layout) -> Value:
        """Return `value`, which holds `source` in the layout `have`, in the layout `want`."""
        return self.transpose(value, between(have, want))

    def nested(self, name: str) -> Self:
        """Return the builder of a branch or a loop's body, which may read this one's values."""
        return type(self)(self.table, self.context, name, self)

    def warn(self, message: str) -> None:
        """Tell the user, once, of a way in which the translation differs from its source."""
        if message not in self.context.journal.warnings:
            self.context.journal.warnings.append(message)

    def check(self, node: Node) -> None:
        """Decline a node for a reason that is not particular to its operator, such as a type."""

    def key(self, node: Node) -> str:
        """Return the name under which the table and the error messages list `node`."""
        return node.op

    def inputs(self, node: Node, count: int | None = None) -> list[Value]:
        """Return the first `count` inputs of `node`, or all. None of them may be left out."""
        values = [value for value in node.inputs[:count] if value]
        self.require(values and len(values) == (count or len(node.inputs)), "an input is missing")
        return values

    def optional(self, node: Node, index: int) -> Value | None:
        """Return the counterpart of an input that may be left out."""
        source = node.input(index)
        return source and self.get(source)

    def translate(self, nodes: Iterable[Node]) -> None:
        """Translate each node. Those that cannot be are noted in `obstacles`."""
        for node in nodes:
            self.stem = next((value.name for value in node.outputs if value), "") or node.op
            entry = self.table.entries.get(self.key(node))
            try:
                if entry is None:
                    raise Declined("")
                self.check(node)
                entry(self, node)
            except Declined as reason:
                self.obstacles.add(self.key(node), str(reason))
                # Placeholders let the nodes after it show their own obstacles.
                for value in filter(None, node.outputs):
                    self.put(value, Value(value.name, value.dtype, value.shape))

    def put(self, source: Value, result: Value, layout: Layout = None) -> None:
        """Record that `result` holds what `source` does, in `layout`."""
        self._made[source] = {normal(layout): result}

    def put_outputs(self, node: Node, *results: Value, layout: Layout = None) -> None:
        """Record a result for each output of `node`. Further results are dropped."""
        self.require(len(results) >= len(node.outputs), "it has too many outputs")
        for output, result in zip(node.outputs, results, strict=False):
            if output is not None:
                self.put(output, result, layout)

    def layout(self, source: Value) -> Layout:
        """Return the layout in which `source` is available without a transpose."""
        return next(iter(self._lookup(source)), None)

    def get(self, source: Value, layout: Layout = None) -> Value:
        """Return the counterpart of `source` in `layout`. Constants are transposed lazily."""
        layout = normal(layout)
        made = self._made.setdefault(source, dict(self._lookup(source)))
        if layout not in made:
            if made:
                have, value = next(iter(made.items()))
                made[layout] = self.rearrange(source, value, have, layout)
            else:
                tensor = self.known(source.const, f"nothing computes {source.name!r}")
                tensor = tensor if layout is None else derived.transposed(tensor, layout)
                return self.const(tensor, source.name)
        return made[layout]

    def counterpart(self, source: Value) -> tuple[Value | None, Layout]:
        """Return the value that was made for `source`, if one was, and its layout."""
        for layout, result in self._lookup(source).items():
            return result, layout
        return None, None

    def counterparts(self, sources: Iterable[Value]) -> dict[int, Counterpart]:
        """Return `Correspondence.values`, once unused nodes are gone and names are final."""
        found = {}
        for index, source in enumerate(sources):
            result, layout = self.compared_with(source)
            if result is not None and result.producer is not None:
                found[index] = Counterpart(result.name, layout)
        return found

    def compared_with(self, source: Value) -> tuple[Value | None, Layout]:
        """Return the value that verification should compare with `source`, and its layout."""
        return self.counterpart(source)

    def _lookup(self, source: Value) -> dict[Layout, Value]:
        if source in self._made or self.parent is None:
            return self._made.get(source, {})
        return self.parent._lookup(source)


def any_used(outputs: Iterable[Value | None]) -> bool:
    """Return whether anything reads one of these optional outputs."""
    return any(output and output.is_used for output in outputs)
