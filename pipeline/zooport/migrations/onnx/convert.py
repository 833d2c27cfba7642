"""Converting every standard node of a net to one opset, one operator version at a time."""

from __future__ import annotations

from collections import Counter
from functools import partial
from typing import Any

from zooport.dialects.onnx import int8
from zooport.migrations.onnx import claims, ir, nonstandard, quantised, steps
from zooport.migrations.onnx.changes import DOWN, UP, WIDENED
from zooport.migrations.onnx.definitions import can_write_out, write_out
from zooport.migrations.onnx.facts import NetFacts
from zooport.migrations.onnx.fit import fit_signature, fit_types
from zooport.migrations.onnx.functions import Calls, all_nodes, specialise
from zooport.migrations.onnx.schemas import NEWEST, Schema, bare_schema, changes, narrows, schema
from zooport.migrations.onnx.site import Site
from zooport.rewrite import Journal
from zooport.rewrite.editor import Declined
from zooport_codecs.errors import ModelError
from zooport_codecs.formats.onnx.opsets import opset, set_opset, standard
from zooport_codecs.graph import Graph, Net, Node
from zooport_codecs.graph.names import Namer

MAX_EXPANSION_DEPTH = 16


def convert(net: Net, target: int, journal: Journal) -> None:
    """Convert `net` to the opset `target`, in place. After a ModelError it is of no use."""
    imported = [opset(extras) for _, extras in _top_level_graphs(net)]
    sources = [source for source in imported if source is not None]
    if all(source == target for source in sources):
        return
    if max(sources) > NEWEST:
        raise ModelError(f"its opset is {max(sources)}; the installed onnx knows up to {NEWEST}")
    if net.extras.get("training_info"):
        raise ModelError("it has training graphs, which cannot be migrated")
    specialise(net, partial(_needs_value, target, sources[0]))
    converter = _Converter(net, target)
    for graph, extras in _top_level_graphs(net):
        converter.run(graph)
        if opset(extras) is not None:
            set_opset(extras, target)
    if target >= int8.FIRST_AFFECTED_OPSET:
        for graph, _ in _top_level_graphs(net):
            converter.keep_int8_loadable(graph)
    doubts_claims = converter.added_a_shape or converter.facts.met_a_wrong_rank
    if doubts_claims or claims.inference_reaches_further(net, sources[0], target):
        claims.settle_claims(net)
    ir.update_version(net, sources[0], target)
    source = next(source for source in sources if source != target)
    journal.steps += _describe(source, target, converter.converted)
    if unchecked := list(converter.unchecked):
        journal.warnings.append(
            f"opset {target} takes fewer types, and those of {len(unchecked)} node(s) are unknown, "
            f"such as {unchecked[0].label}; only verification can tell that the model still loads"
        )


def _top_level_graphs(net: Net) -> list[tuple[Graph, dict[str, Any]]]:
    """Return the main graph and the functions, each with the extras that hold its opsets."""
    return [(net.graph, net.extras), *((function, function.extras) for function in net.others)]


def _needs_value(
    target: int, main_opset: int, calls: Calls, function: Graph, node: Node, name: str
) -> bool:
    """Return whether converting `node` needs the value of its attribute `name`, a parameter."""
    if standard(node.domain):
        return False
    source = opset(function.extras) or main_opset
    table = UP if source < target else DOWN
    with_steps = [n for n in changes(node.op, source, target) if table.find(node.op, n)]
    if source < target and steps.can_stay_a_parameter(node.op, name, with_steps):
        return not calls.always_given(function, node.attrs[name]["ref_attr_name"])
    goal = schema(node.op, target)
    return bool(with_steps) or goal is None or name not in goal.defaults


class _Converter:
    """Converts the graphs of one net, and counts the nodes that it had to rewrite."""

    def __init__(self, net: Net, target: int) -> None:
        calls = Calls(net)
        self.target = target
        self.facts = NetFacts(net, calls)
        self.namer = Namer()
        self.converted: dict[int, Counter[str]] = {}  # by the opset that was reached
        self.unchecked: dict[Node, None] = {}  # an ordered set of those with unknown types
        self.added_a_shape = False  # whether a step added a node that reads a tensor's sizes
        names: set[str] = set()
        for graph, extras in _top_level_graphs(net):
            source = opset(extras) or opset(net.extras) or 0
            names.update(value.name for inner in graph.walk() for value in inner.values())
            for node in all_nodes(graph):
                if not standard(node.domain) and node not in calls.callee:
                    self.facts.opsets[node] = source
        for name in sorted(names):
            self.namer.claim(name)

    def run(self, graph: Graph) -> None:
        for node in graph.nodes:
            for nested in node.graphs:
                self.run(nested)
            label = node.label
            try:
                self._move(node, 0)
            except Declined as reason:
                raise ModelError(f"{label} {reason}") from None

    def _move(self, node: Node, depth: int) -> None:
        """Take `node` to the target. `depth` is 0 unless a step added the node."""
        while node.graph is not None and self.facts.opsets.get(node, self.target) != self.target:
            op, now = node.op, self.facts.opsets[node]
            current = schema(op, now)
            if current is None:
                self._convert_nonstandard(node, now)
                continue
            ahead = changes(op, now, self.target)
            if not ahead:
                self.facts.opsets[node] = self.target
                return
            rising = now < self.target
            reached = ahead[0] if rising else ahead[0] - 1
            site = self._site(node, current, reached)
            try:
                changed = self._step(site, ahead[0], rising)
                self._move_added(site, depth + 1)
            except Declined as reason:
                raise Declined(f"cannot go to opset {reached}: {reason}") from None
            if changed and depth == 0:
                self._count(op, reached)

    def _convert_nonstandard(self, node: Node, now: int) -> None:
        """Convert an operator that only ONNX Runtime has at this opset."""
        op = node.op
        step = nonstandard.STEPS.find(op, nonstandard.SINCE)
        if step is None:
            raise Declined(f"is not a standard operator of opset {now}")
        site = self._site(node, nonstandard.runtime_schema(op), self.target)
        before = _state(site)
        try:
            step(site)
            self._move_added(site, 1)
        except Declined as reason:
            raise Declined(f"cannot go to opset {self.target}: {reason}") from None
        self.facts.opsets[node] = site.opset
        if _state(site) != before:
            self._count(op, self.target)

    def keep_int8_loadable(self, graph: Graph) -> None:
        """Rewrite the int8 patterns in `graph` that ONNX Runtime's optimiser would break."""
        for node in graph.nodes:
            for nested in node.graphs:
                self.keep_int8_loadable(nested)
            if node.op in quantised.AFFECTED and node in self.facts.opsets and node.input(0):
                site = self._site(node, bare_schema({}), self.target)
                if quantised.keep_loadable(site):
                    self._count("DequantizeLinear", self.target)

    def _site(self, node: Node, current: Schema, reached: int) -> Site:
        return Site(node, current, reached, self.target, self.facts, self.namer)

    def _count(self, op: str, reached: int) -> None:
        self.converted.setdefault(reached, Counter())[op] += 1

    def _move_added(self, site: Site, depth: int) -> None:
        """Take the nodes that a step added to the target as well."""
        site.require(depth <= MAX_EXPANSION_DEPTH, "its definition goes round in circles")
        for added in site.added:
            nested = [node for graph in added.graphs for node in all_nodes(graph)]
            for node in [*nested, added]:
                op = node.op
                self.added_a_shape |= op in ("Shape", "Size")
                try:
                    self._move(node, depth)
                except Declined as reason:
                    raise Declined(f"it needs {op}, which {reason}") from None

    def _step(self, site: Site, version: int, rising: bool) -> bool:
        """Cross the change at `version`, or write the node out. Return whether it changed."""
        before = _state(site)
        try:
            self._cross(site, version, rising)
        except Declined as reason:
            if rising or not can_write_out(site) or _state(site) != before:
                raise
            try:
                write_out(site)
            except Declined as other:
                raise Declined(f"{reason}, and {other}") from None
        return site.root.graph is None or _state(site) != before

    def _cross(self, site: Site, version: int, rising: bool) -> None:
        """Apply the step for the change at `version`, and fit the node to its new schema."""
        node, table = site.root, UP if rising else DOWN
        step, goal = table.find(node.op, version), schema(node.op, site.opset)
        if step is None:
            site.require(goal and not goal.deprecated, "that opset has no such operator")
            is_widened = (node.op, version) in WIDENED
            site.require(is_widened, f"zooport does not know what changed in {version}")
        check_types = goal is None or narrows(site.schema, goal)
        if check_types:
            for value in filter(None, node.outputs):
                self.facts.type_name(value)  # infers and caches it while the node is still valid
        if step is not None:
            step(site)
        if node.graph is None:
            return
        goal = site.known(schema(node.op, site.opset), "that opset has no such operator")
        if check_types and not fit_types(site, goal):
            self.unchecked[node] = None
        fit_signature(site, goal)
        self.facts.opsets[node] = site.opset


def _state(site: Site) -> tuple[object, ...]:
    """Return a snapshot of all that a step can change, to tell whether it did."""
    node = site.root
    return node.op, list(node.inputs), list(node.outputs), dict(node.attrs), len(site.added)


def _describe(source: int, target: int, converted: dict[int, Counter[str]]) -> list[str]:
    """Return a line for each opset at which nodes were rewritten, and one for the target."""
    lines = []
    for reached in sorted({*converted, target}, reverse=target < source):
        counts = sorted(converted.get(reached, {}).items())
        what = ", ".join(f"{count} {op}" for op, count in counts)
        lines.append(f"{source} -> {reached}" + (f" ({what})" if what else ""))
        source = reached
    return lines
