"""Inferring the results of If and Loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from zooport.dialects.onnx.shapes import sizes
from zooport.dialects.onnx.shapes.facts import Call, Facts
from zooport.dialects.onnx.shapes.members import common
from zooport_codecs.graph import Graph, Value

MAX_LOOP_NESTING = 3  # deeper loops are visited once, with no assumption about carried shapes
_ATTEMPTS = 3

# A function from a graph and the facts of its inputs to the facts of its outputs.
Run: TypeAlias = Callable[[Graph, Sequence[Facts]], list[Facts]]


def branch(c: Call, run: Run) -> list[Facts]:
    branches = [run(c.attrs[name], ()) for name in ("then_branch", "else_branch")]
    decided = c.input(0).const
    if decided is not None and decided.size == 1:
        return branches[0 if decided.numpy().item() else 1]
    return list(map(_either, *branches))


def loop(c: Call, run: Run) -> list[Facts]:
    """Infer a Loop's results, assuming that carried shapes stay until the body disproves it."""
    body = c.attrs["body"]
    # The counter and the condition are scalars or vectors, as the body declares them.
    counter, going = (() if value.shape == () else None for value in body.inputs[:2])
    if c.has(1) and c.input(1).shape != ():
        going = None
    starts = [Facts("bool", going), *map(c.input, range(2, len(body.inputs)))]
    carried = [Facts(facts.dtype, facts.shape, members=facts.members) for facts in starts]
    for attempts_left in reversed(range(_ATTEMPTS + 1)):
        if not attempts_left or _nesting(body) > MAX_LOOP_NESTING:
            carried = [Facts(facts.dtype) for facts in starts]
        results = run(body, [Facts("int64", counter), *carried])
        if all(map(_bears_out, results, carried, starts)):
            break
        carried = list(map(_either, carried, results))
    # Sizes that vary stood for those at the start of one trip; at the end they are others.
    finals = list(map(_either, carried, starts))
    return [*finals[1:], *map(_stacked, results[len(starts) :], body.outputs[len(starts) :])]


def _nesting(graph: Graph | None) -> int:
    loops = 0
    while graph and graph.parent:
        loops, graph = loops + (graph.parent.op == "Loop"), graph.parent.graph
    return loops


def _either(a: Facts, b: Facts) -> Facts:
    """Return the facts that hold for a value that may be either `a` or `b`."""
    if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
        return Facts(a.dtype or b.dtype, members=common(a.members, b.members))
    shape = tuple(x if x == y else sizes.unknown() for x, y in zip(a.shape, b.shape, strict=True))
    return Facts(a.dtype or b.dtype, shape)


def _bears_out(result: Facts, supposed: Facts, start: Facts) -> bool:
    """Return whether an iteration that ends with `result` keeps `supposed` true for the next."""
    if supposed.shape is None or start.shape is None:
        return common(supposed.members, result.members) == supposed.members
    if result.shape is None or len(result.shape) != len(start.shape):
        return False
    triples = zip(supposed.shape, start.shape, result.shape, strict=True)
    return all(size != first or size == last for size, first, last in triples)


def _stacked(each: Facts, output: Value) -> Facts:
    """Return the facts of a scan output, which stacks one result from every iteration.

    After no iterations, runtimes take the shape from the annotation.
    """
    if each.shape is None or output.shape is None or len(each.shape) != len(output.shape):
        return Facts(each.dtype)
    pairs = zip(each.shape, output.shape, strict=True)
    shape = (size if size == declared else sizes.unknown() for size, declared in pairs)
    return Facts(each.dtype, (sizes.unknown(), *shape))
