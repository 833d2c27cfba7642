"""The call graph of a net's local functions, and binding their attribute parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from onnx import AttributeProto

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.onnx.opsets import standard
from zooport_codecs.graph import Graph, Net, Node
from zooport_codecs.graph.clone import clone_graph
from zooport_codecs.graph.names import Namer

MAX_COPIES = 10_000

_SCALARS = ("i", "f", "s")
_LISTS = ("ints", "floats", "strings")


def all_nodes(graph: Graph) -> Iterator[Node]:
    return (node for inner in graph.walk() for node in inner.nodes)


def reference(attribute: Any) -> str | None:
    """Return the name of the function parameter that `attribute` refers to, or None."""
    return attribute.get("ref_attr_name") if isinstance(attribute, dict) else None


class Calls:
    """The links between the local functions of a net and the nodes that call them."""

    def __init__(self, net: Net) -> None:
        functions = {}
        for function in net.others:
            domain = standard(function.extras.get("domain", ""))
            functions[domain, function.name, function.extras.get("overload", "")] = function
        self.callee: dict[Node, Graph] = {}
        self.callers: dict[Graph, list[Node]] = {function: [] for function in net.others}
        if not functions:
            return
        for graph in (net.graph, *net.others):
            for node in all_nodes(graph):
                key = (standard(node.domain), node.op, node.extras.get("overload", ""))
                if key in functions:
                    self.link(node, functions[key])

    def link(self, node: Node, function: Graph) -> None:
        self.callee[node] = function
        self.callers.setdefault(function, []).append(node)

    def callees_first(self) -> list[Graph]:
        needs = {
            function: [self.callee[node] for node in all_nodes(function) if node in self.callee]
            for function in self.callers
        }
        try:
            return list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            raise ModelError(f"the function {error.args[1][0].name!r} calls itself") from None

    def always_given(self, function: Graph, parameter: str) -> bool:
        """Return whether `parameter` has a value in every call. A reference may have none."""
        if parameter in parameter_defaults(function):
            return True
        given = [node.attrs.get(parameter) for node in self.callers[function]]
        return all(value and not reference(value) for value in given)


def bind(graph: Graph, values: Mapping[str, Any]) -> None:
    """Put `values` in the place of references to them; None leaves the attribute out."""
    for node in all_nodes(graph):
        for name, attribute in list(node.attrs.items()):
            if (parameter := reference(attribute)) is None or parameter not in values:
                continue
            value = values[parameter]
            if value is None:
                del node.attrs[name]
                continue
            if attribute.get("type") == AttributeProto.GRAPH:
                raise ModelError(f"{node.label} takes its graph {name!r} from a parameter")
            if value == []:  # whose type only the reference knew
                node.extras.setdefault("attribute", {})[name] = {"type": attribute["type"]}
            node.attrs[name] = value


def specialise(net: Net, is_needed: Callable[[Calls, Graph, Node, str], bool]) -> None:
    """Give a value to each reference that `is_needed`, copying a function whose calls differ."""
    calls = Calls(net)
    order = calls.callees_first()
    needed: dict[Graph, list[str]] = {}
    for function in order:
        parameters = set()
        for node, name, parameter in _references(function):
            if node in calls.callee:
                if name in needed[calls.callee[node]]:
                    parameters.add(parameter)
            elif is_needed(calls, function, node, name):
                parameters.add(parameter)
        needed[function] = sorted(parameters)
    namer, limit = Namer(), len(order) + MAX_COPIES
    for function in order:
        namer.claim(function.name)
    for function in reversed(order):
        if needed[function]:
            net.others += _copies(function, needed[function], calls, namer)
        if len(net.others) > limit:
            raise ModelError(f"its functions would need more than {MAX_COPIES:,} copies")


def _references(function: Graph) -> Iterator[tuple[Node, str, str]]:
    """Yield the node, the attribute's name and the parameter of each reference in `function`."""
    for node in all_nodes(function):
        for name, attribute in node.attrs.items():
            if parameter := reference(attribute):
                yield node, name, parameter


def _copies(function: Graph, parameters: list[str], calls: Calls, namer: Namer) -> list[Graph]:
    """Bind `function` for its first call, and return the copies that the other calls now use."""
    defaults = parameter_defaults(function)
    groups: dict[str, tuple[dict[str, Any], list[Node]]] = {}
    for node in calls.callers[function]:
        values = {name: node.attrs.pop(name, defaults.get(name)) for name in parameters}
        key = repr([v.digest() if hasattr(v, "digest") else v for v in values.values()])
        groups.setdefault(key, (values, []))[1].append(node)
    if not groups:
        bind(function, {name: defaults[name] for name in parameters if name in defaults})
        return []
    _remove_parameters(function, parameters)
    (first, _), *rest = groups.values()
    copies = []
    for values, nodes in rest:
        copy = clone_graph(function)
        copy.name = namer.claim(function.name)
        for old, new in zip(all_nodes(function), all_nodes(copy), strict=True):
            if old in calls.callee:
                calls.link(new, calls.callee[old])
        for node in nodes:
            node.op = copy.name
        bind(copy, values)
        copies.append(copy)
    bind(function, first)
    return copies


def _remove_parameters(function: Graph, parameters: list[str]) -> None:
    extras = function.extras
    if required := [name for name in extras.pop("attribute", ()) if name not in parameters]:
        extras["attribute"] = required
    defaults = extras.pop("attribute_proto", ())
    if optional := [entry for entry in defaults if entry["name"] not in parameters]:
        extras["attribute_proto"] = optional


def parameter_defaults(function: Graph) -> dict[str, Any]:
    return {entry["name"]: _value(entry) for entry in function.extras.get("attribute_proto", ())}


def _value(message: dict[str, Any]) -> Any:
    """Return the value of an AttributeProto, given as plain data, in the form that nodes hold."""
    if "t" in message:
        return message["t"]["tensor"]
    for field in (*_SCALARS, *_LISTS):
        if field in message:
            value = message[field]
            return value.decode(errors="replace") if isinstance(value, bytes) else value
    zeros: dict[int, Any] = {
        AttributeProto.INT: 0,
        AttributeProto.FLOAT: 0.0,
        AttributeProto.STRING: "",
        AttributeProto.INTS: [],
        AttributeProto.FLOATS: [],
    }
    whole = {key: item for key, item in message.items() if key != "name"}
    return zeros.get(message.get("type", 0), whole)
