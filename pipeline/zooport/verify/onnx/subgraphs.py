"""Cutting a chaotic model into subgraphs where it was rewritten, so that no error can grow.

The result computes each rewritten value, which is compared, but its readers get the source's value.
All that follows then has the same operands on both sides, down to the last bit.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

from zooport.dialects.onnx.constants import stored_tensor
from zooport.dialects.onnx.staging import span_of
from zooport.verify.runs import FED
from zooport_codecs.graph import Graph, Net, Node, Tensor, Value, dtypes

# These round nothing, so a change to one needs no cut.
_MOVERS = frozenset(
    {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Slice"}
    | {"Split", "Tile", "Gather", "Concat", "Pad", "Where", "Shape", "Constant", "ConstantOfShape"}
)
# These are discontinuous: the slightest change in an operand can make them jump.
_DISCONTINUOUS = frozenset(
    {"Round", "Floor", "Ceil", "Sign", "Mod", "ArgMax", "ArgMin", "TopK", "Hardmax", "NonZero"}
    | {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "NonMaxSuppression", "Unique"}
    | {"QuantizeLinear", "DynamicQuantizeLinear", "DynamicQuantizeLSTM", "DynamicQuantizeMatMul"}
)
_WIDE_FLOATS = (1, 11)
_NARROW_FLOATS = {10: "float16", 16: "bfloat16"}


def _results_by_name(graph: Graph) -> dict[str, Value]:
    return {value.name: value for node in graph.nodes for value in node.outputs if value}


def _with_nested(node: Node) -> Iterator[Node]:
    """Yield `node`, and the nodes of its graphs at any depth."""
    yield node
    for graph in node.graphs:
        for nested in graph.walk():
            yield from nested.nodes


def _is_discontinuous(node: Node) -> bool:
    if node.op == "Cast":
        return node.attrs.get("to") not in (*_WIDE_FLOATS, *_NARROW_FLOATS)
    return node.op in _DISCONTINUOUS


def rewritten(source: Net, result: Net) -> list[str]:
    """Return the values of both main graphs that the result may round differently, in order."""
    originals = _results_by_name(source.graph)
    same_functions = _fingerprint(source.others) == _fingerprint(result.others)
    functions = set() if same_functions else {function.name for function in result.others}
    names: list[str] = []
    unpaired: set[Value] = set()  # these may differ, but have no twin to be compared with
    for node in result.graph.nodes:
        inherits = any(value in unpaired for value in node.reads())
        if node.op in _MOVERS and not inherits:
            continue
        for value in filter(None, node.outputs):
            twin = originals.get(value.name)
            if twin is None or twin.producer is None:
                unpaired.add(value)
            elif _is_discontinuous(twin.producer) or (
                twin.dtype and not dtypes.is_float(twin.dtype)
            ):
                continue  # exact if its operands are, and its readers show if it is not
            elif (
                inherits
                or node.op in functions
                or _computation(node) != _computation(twin.producer)
            ):
                names.append(value.name)
    return names


def _computation(node: Node) -> Hashable:
    """Return a key that is equal for nodes with the same operator, operands and attributes."""
    operands = tuple(
        value and _fingerprint(stored_tensor(value) or value.name) for value in node.inputs
    )
    return node.op, operands, _fingerprint(node.attrs)


def _fingerprint(data: Any) -> Hashable:
    if isinstance(data, Tensor):
        span = span_of(data)
        return (span.file.path, span.offset, data.shape) if span else data.digest()
    if isinstance(data, Graph):
        return tuple(map(_computation, data.nodes))
    if isinstance(data, dict):
        return tuple((key, _fingerprint(item)) for key, item in sorted(data.items()))
    return tuple(map(_fingerprint, data)) if isinstance(data, list | tuple) else repr(data)


def expose(net: Net, names: Iterable[str], alone: bool = False) -> Net:
    """Add the named values to the outputs, or have them `alone` as outputs."""
    if alone:
        net.graph.outputs = ()
    results = _results_by_name(net.graph)
    extra = [results[name] for name in dict.fromkeys(names) if not results[name].is_output]
    for value in extra:
        value.shape = None  # a declared shape may be stale, which matters only in an output
    net.graph.outputs = [*net.graph.outputs, *extra]
    return net


def cut(net: Net, kinds: Mapping[str, tuple[str, int]]) -> Net:
    """Expose the values that `kinds` gives a type and rank, and have their readers read inputs."""
    results, fed = _results_by_name(net.graph), []
    for name, (dtype, rank) in kinds.items():
        fed.append(Value(name + FED, dtype, [None] * rank))
        results[name].redirect(fed[-1])
    net.graph.inputs = [*net.graph.inputs, *fed]
    return expose(net, kinds)


def shake(net: Net, types: Mapping[str, str]) -> Net:
    """Multiply each of the named values by a new scalar input, before anything reads it."""
    values = {value.name: value for value in net.graph.values()}
    factors = []
    for name, dtype in types.items():
        factors.append(Value(name + FED, dtype, ()))
        shaken = Value(f"{name}/shaken")
        values[name].redirect(shaken)
        net.graph.add(Node("Mul", [values[name], factors[-1]], [shaken]))
    net.graph.inputs = [*net.graph.inputs, *factors]
    return net


def discontinuity_after(net: Net, names: Iterable[str]) -> Node | None:
    """Return the first operator that turns a small change in a named value into a jump."""
    results = _results_by_name(net.graph)
    reached = {results[name] for name in names}
    for node in net.graph.nodes:
        if node.op not in ("Shape", "Size") and not reached.isdisjoint(node.reads()):
            if jump := next(filter(_is_discontinuous, _with_nested(node)), None):
                return jump
            reached.update(filter(None, node.outputs))
    return None


def precisions(net: Net) -> dict[str, str]:
    """Return the 16-bit type, by name, of each value that was computed in one on its way."""
    narrow = {
        value: str(value.dtype)
        for value in net.graph.inputs
        if value.dtype in _NARROW_FLOATS.values() and value.const is None
    }
    for node in net.graph.nodes:
        found = [narrow[value] for value in node.reads() if value in narrow]
        found += filter(None, map(_narrows_to, _with_nested(node)))
        if found and node.op not in ("Shape", "Size"):
            coarsest = "bfloat16" if "bfloat16" in found else "float16"
            narrow.update(dict.fromkeys(filter(None, node.outputs), coarsest))
    return {value.name: dtype for value, dtype in narrow.items()}


def _narrows_to(node: Node) -> str | None:
    """Return the 16-bit type that `node` casts to or has weights in, if any."""
    if node.op == "Cast":  # a weight that is only stored narrow is exact in a wider type
        to = node.attrs.get("to")
        return _NARROW_FLOATS.get(to) if isinstance(to, int) else None
    stored = (tensor.dtype for tensor in map(stored_tensor, node.inputs) if tensor is not None)
    return next((dtype for dtype in stored if dtype in _NARROW_FLOATS.values()), None)
