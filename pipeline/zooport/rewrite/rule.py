"""Rules, which rewrite what a pattern matches, and sweeps, which work on a whole net."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from zooport.options import ModelOptions
from zooport.rewrite.dialect import Dialect
from zooport.rewrite.journal import Journal
from zooport.rewrite.match import Replacement
from zooport.rewrite.pattern import Pattern
from zooport_codecs.graph import COMPOSITE, Graph


@dataclass(frozen=True, eq=False)
class Rule:
    """A pattern, and the function that builds the replacement for each match."""

    name: str
    summary: str
    pattern: Pattern
    function: Callable[..., Replacement]
    captures: tuple[str, ...]


@dataclass(frozen=True)
class Sweep:
    """A function that edits a whole net and returns the number of changes."""

    name: str
    summary: str
    function: Callable[..., int]
    needs_context: bool = False  # whether it takes the options and the journal too


def _summary(function: Callable[..., object]) -> str:
    return (inspect.getdoc(function) or "").partition("\n")[0]


def rule(pattern: Pattern, name: str = "") -> Callable[[Callable[..., Replacement]], Rule]:
    """Return a decorator that makes a rule of `function(match, **captures)`.

    The rule has the function's name, and the first line of its docstring as a summary.

    Rules that share a `name` are listed, counted and skipped as one.
    """

    def make(function: Callable[..., Replacement]) -> Rule:
        captures = tuple(inspect.signature(function).parameters)[1:]
        return Rule(name or function.__name__, _summary(function), pattern, function, captures)

    return make


def sweep(function: Callable[[Any], int]) -> Sweep:
    """Make a sweep of `function(dialect)`, which edits `dialect.net` and counts its changes."""
    return Sweep(function.__name__, _summary(function), function)


def sweep_with_context(function: Callable[[Any, ModelOptions, Journal], int]) -> Sweep:
    """Make a sweep of `function(dialect, options, journal)`."""
    return Sweep(function.__name__, _summary(function), function, needs_context=True)


def editable_graphs(dialect: Dialect) -> list[Graph]:
    """Return every graph except the bodies of composites, outer ones first."""
    graphs = [dialect.net.graph, *dialect.net.others]
    for graph in graphs:  # the loop also visits the graphs that it appends
        graphs += [g for node in graph.nodes for g in node.graphs if node.domain != COMPOSITE]
    return graphs


@sweep
def dead_code(dialect: Dialect) -> int:
    """Remove the nodes and constants that no output depends on."""
    removed = 0
    for graph in reversed(editable_graphs(dialect)):
        for node in reversed(graph.nodes):
            if not node.is_used and dialect.is_removable(node):
                graph.remove(node)
                removed += 1
        for value in graph.declared:
            if not value.is_used and not value.is_input:
                graph.undeclare(value)
                removed += 1
    return removed
