"""Applying rules until none applies."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic

from zooport.options import ModelOptions
from zooport.rewrite import replace
from zooport.rewrite.editor import Declined
from zooport.rewrite.index import Index
from zooport.rewrite.journal import Journal
from zooport.rewrite.match import D, Match
from zooport.rewrite.pattern import Bindings, Operator
from zooport.rewrite.rule import Rule, Sweep, editable_graphs
from zooport_codecs.errors import ErrorKind, ZooportError
from zooport_codecs.graph import COMPOSITE, Node

STEPS_PER_NODE = 50
MAX_ROUNDS = 100


class RuleError(ZooportError):
    """A rule crashed or would not stop. The net may be half edited, so start again without it."""

    def __init__(self, rule: str, fault: str) -> None:
        super().__init__(f"the rule {rule} {fault}", kind=ErrorKind.BUG)
        self.rule = rule
        self.fault = fault


class Rewriter(Generic[D]):
    """The driver that applies rules to one net and records them in a journal."""

    def __init__(
        self, dialect: D, options: ModelOptions | None = None, journal: Journal | None = None
    ) -> None:
        self.dialect = dialect
        self.options = options or ModelOptions()
        self.journal = journal or Journal()

    def run(self, rules: Iterable[Rule | Sweep]) -> int:
        """Repeat `run_once` until nothing changes, and count the changes."""
        rules, total = list(rules), 0
        for _ in range(MAX_ROUNDS):
            before = self.journal.rules.copy()
            if not (changes := self.run_once(rules)):
                return total
            total += changes
        raise RuleError((self.journal.rules - before).most_common(1)[0][0], "does not settle")

    def run_once(self, rules: Iterable[Rule | Sweep]) -> int:
        """Run the sweeps, then try the rules on every node and around every change."""
        changes = 0
        rules = [rule for rule in rules if rule.name not in self.options.skip_rule]
        for rule in rules:
            if isinstance(rule, Rule):
                continue
            context = (self.options, self.journal) if rule.needs_context else ()
            with _blame(rule, "the net"):
                count = rule.function(self.dialect, *context)
            if count:
                self.journal.rules[rule.name] += count
                changes += count
        patterns = [rule for rule in rules if isinstance(rule, Rule)]
        return changes + (self._work(Index(patterns)) if patterns else 0)

    def _work(self, index: Index) -> int:
        """Apply rules from a worklist until it is empty, and return the number of rewrites."""
        nodes = [node for graph in editable_graphs(self.dialect) for node in graph.nodes]
        fired: Counter[str] = Counter()
        steps, limit = 0, STEPS_PER_NODE * (len(nodes) + 100)
        stack, waiting = nodes[::-1], set(nodes)
        while stack:
            node = stack.pop()
            waiting.discard(node)
            if not _is_editable(node):
                continue
            for rule, root in index.candidates(node):
                touched = self._try(rule, root, node)
                if touched is None:
                    continue
                fired[rule.name] += 1
                if (steps := steps + 1) > limit:
                    raise RuleError(fired.most_common(1)[0][0], "does not settle")
                again = [other for other in dict.fromkeys(touched) if other not in waiting]
                stack += reversed(again)
                waiting.update(again)
                break
        self.journal.rules.update(fired)
        return steps

    def _try(self, rule: Rule, root: Operator, node: Node) -> list[Node] | None:
        """Apply the first match that the rule accepts. Return the nodes to revisit, or None."""
        try:
            for found in root.match_node(node, {}, self.dialect):
                match = Match(node, [key for key in found if type(key) is Node], self.dialect)
                try:
                    _check_inner_nodes(match, found)
                    replacement = rule.function(match, *map(found.get, rule.captures))
                    if replacement is not None:
                        return replace.apply(match, replacement)
                except Declined as reason:
                    self.journal.declined[rule.name, str(reason)] += 1
                if match.new_nodes:
                    replace.discard(match)
        except Exception:
            with _blame(rule, node.label):  # entered late, since this is the hottest loop
                raise
        return None


@contextmanager
def _blame(rule: Rule | Sweep, subject: str) -> Iterator[None]:
    """Turn an unexpected exception into a RuleError that names `rule`."""
    try:
        yield
    except (ZooportError, MemoryError, OSError):
        raise
    except Exception as error:
        raise RuleError(rule.name, f"failed on {subject}: {error!r}") from error


def _is_editable(node: Node) -> bool:
    """Return whether `node` is still in the net, and outside the body of any composite."""
    graph = node.graph
    return graph is not None and (graph.parent is None or graph.parent.domain != COMPOSITE)


def _check_inner_nodes(match: Match[Any], found: Bindings) -> None:
    """Decline if anything outside the match depends on an inner node that is not `shared`."""
    inner: Sequence[Node] = match.nodes[1:]
    for node in inner:
        if found[node]:
            continue
        if node.graph is not match.root.graph:
            raise Declined("an inner value is captured from an enclosing graph")
        for value in filter(None, node.outputs):
            if value.is_exposed:
                raise Declined("an inner value is an output")
            if any(reader not in found for reader, _ in value.uses):
                raise Declined("an inner value has another consumer")
