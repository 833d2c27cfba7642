"""Patterns: trees of operators, matched from a root node towards the graph's inputs.

A string captures any value under that name. A name used twice must be the same thing twice.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, TypeAlias

from zooport.rewrite.dialect import Dialect
from zooport_codecs.graph import Node, Tensor, Value

# Maps each capture's name to what it captured, and each matched node to whether it may be shared.
Bindings: TypeAlias = dict[str | Node, Any]


class Pattern(ABC):
    @abstractmethod
    def match(self, value: Value | None, found: Bindings, dialect: Dialect) -> Iterator[Bindings]:
        """Yield `found`, extended with new captures, for each way in which `value` matches."""

    def roots(self) -> Sequence[Operator]:
        """Return the operators that a match can start from."""
        raise TypeError("a rule's pattern must start with an operator")


def _bind(found: Bindings, name: str | None, thing: object) -> Bindings | None:
    """Return `found` with `name` bound to `thing`, or None if it is bound to something else."""
    if name is None:
        return found
    if name in found:
        return found if found[name] is thing else None
    return {**found, name: thing}


@dataclass(frozen=True)
class _Capture(Pattern):
    name: str

    def match(self, value: Value | None, found: Bindings, dialect: Dialect) -> Iterator[Bindings]:
        if value is not None and (bound := _bind(found, self.name, value)) is not None:
            yield bound


@dataclass(frozen=True)
class _Constant(Pattern):
    name: str | None
    where: Callable[[Tensor], bool] | None

    def match(self, value: Value | None, found: Bindings, dialect: Dialect) -> Iterator[Bindings]:
        tensor = None if value is None else dialect.constant(value)
        if tensor is None or (self.where and not self.where(tensor)):
            return
        if (bound := _bind(found, self.name, tensor)) is not None:
            yield bound


@dataclass(frozen=True)
class _Optional(Pattern):
    inner: Pattern

    def match(self, value: Value | None, found: Bindings, dialect: Dialect) -> Iterator[Bindings]:
        return iter([found]) if value is None else self.inner.match(value, found, dialect)


@dataclass(frozen=True)
class _Either(Pattern):
    choices: tuple[Pattern, ...]
    name: str | None

    def match(self, value: Value | None, found: Bindings, dialect: Dialect) -> Iterator[Bindings]:
        if (bound := _bind(found, self.name, value)) is not None:
            for choice in self.choices:
                yield from choice.match(value, bound, dialect)

    def roots(self) -> Sequence[Operator]:
        return [root for choice in self.choices for root in choice.roots()]


@dataclass(frozen=True)
class Operator(Pattern):
    ops: frozenset[str] | None
    inputs: tuple[Pattern, ...]
    more_inputs: bool
    domain: str | None
    name: str | None
    commutes: bool
    shared: bool
    output: int

    def roots(self) -> Sequence[Operator]:
        return [self]

    def match(self, value: Value | None, found: Bindings, dialect: Dialect) -> Iterator[Bindings]:
        node = None if value is None else value.producer
        if node is None or (self.ops is not None and node.op not in self.ops):
            return iter(())
        if node.outputs[self.output : self.output + 1] != [value]:
            return iter(())
        return self.match_node(node, found, dialect)

    def match_node(self, node: Node, found: Bindings, dialect: Dialect) -> Iterator[Bindings]:
        count = len(self.inputs)
        if self.domain is not None and dialect.domain(node) != self.domain:
            return
        if not self.more_inputs and any(node.inputs[count:]):
            return
        bound = _bind(found, self.name, node)
        if bound is None:
            return
        bound = {**bound, node: self.shared}
        values = node.inputs + [None] * (count - len(node.inputs))
        yield from self._match_inputs(values, 0, bound, dialect)
        if self.commutes:
            yield from self._match_inputs([values[1], values[0], *values[2:]], 0, bound, dialect)

    def _match_inputs(
        self, values: list[Value | None], index: int, found: Bindings, dialect: Dialect
    ) -> Iterator[Bindings]:
        if index == len(self.inputs):
            yield found
            return
        for bound in self.inputs[index].match(values[index], found, dialect):
            yield from self._match_inputs(values, index + 1, bound, dialect)


def _pattern(item: Pattern | str) -> Pattern:
    return _Capture(item) if isinstance(item, str) else item


def op(
    ops: str,
    *inputs: Pattern | str | EllipsisType,
    name: str | None = None,
    domain: str | None = "",
    commutes: bool = False,
    shared: bool = False,
    output: int = 0,
) -> Pattern:
    """Return a pattern for a node, captured as `name`.

    `ops` is like "Relu", "Add|Sub", or "*" for any operator.

    A final `...` allows further inputs. With `commutes`, the first two may come in either order.
    Unless it is `shared`, nothing outside the match may read what an inner node yields.
    """
    patterns = tuple(_pattern(item) for item in inputs if not isinstance(item, EllipsisType))
    names = None if ops == "*" else frozenset(ops.split("|"))
    return Operator(names, patterns, ... in inputs, domain, name, commutes, shared, output)


def const(name: str | None = None, where: Callable[[Tensor], bool] | None = None) -> Pattern:
    """Return a pattern for a constant, captured as its Tensor."""
    return _Constant(name, where)


def optional(inner: Pattern | str) -> Pattern:
    """Return a pattern for an input that may be omitted, in which case the rule receives None."""
    return _Optional(_pattern(inner))


def either(*choices: Pattern | str, name: str | None = None) -> Pattern:
    """Return a pattern that tries the choices in order. `name` captures the matched value."""
    return _Either(tuple(map(_pattern, choices)), name)
