"""Branches and loops. Their port maps tie a body's inputs and outputs to the layer's."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from zooport.translate.onnx_builder import END, Indices, int64
from zooport.translate.openvino_to_onnx.builder import TABLE, FromOpenVino
from zooport_codecs.graph import Graph, Node, Value

_Entry: TypeAlias = dict[str, Any]


def _body(
    b: FromOpenVino, node: Node, prefix: str = ""
) -> tuple[Graph, list[_Entry], list[_Entry]]:
    """Return a body, and the entries for the layer's inputs and for its outputs, in order."""
    body, entries = node.attrs.get(f"{prefix}body"), node.attrs.get(f"{prefix}port_map")
    if not isinstance(body, Graph) or not isinstance(entries, list):
        b.decline("it has no body or no port map")
    ordered = sorted((entry for entry in entries if _port(entry) >= 0), key=_port)
    inputs, outputs = ([e for e in ordered if kind in e] for kind in ("parameter", "result"))
    b.require(len(outputs) == len(node.outputs), "its port map does not list each output")
    return body, inputs, outputs


def _port(entry: _Entry) -> int:
    return int(entry.get("external_port_id", -1))


def _add_result(inner: FromOpenVino, result: Value) -> None:
    inner.add_output(result, Value(inner.name_for("result"), inner.dtype(result)))


@TABLE.on("If")
def branch(b: FromOpenVino, node: Node) -> None:
    operands, branches = b.operands(node), {}
    for side in ("then", "else"):
        body, inputs, outputs = _body(b, node, f"{side}_")
        inner = b.nested(b.name_for(side))
        for entry in inputs:
            inner.put(body.inputs[entry["parameter"]], operands[_port(entry)])
        inner.translate(body.nodes)
        for entry in outputs:
            _add_result(inner, inner.get(body.outputs[entry["result"]]))
        branches[f"{side}_branch"] = inner.graph
    b.put_outputs(node, *b.multi("If", operands[0], outputs=len(node.outputs), attrs=branches))


class _Parts:
    """The parts of an input that a loop takes one at a time."""

    def __init__(self, b: FromOpenVino, whole: Value, entry: _Entry) -> None:
        self.whole, self.axis = whole, int(entry["axis"])
        self.stride, self.length = int(entry.get("stride", 1)), int(entry.get("part_size", 1))
        b.require(abs(self.stride) == self.length, "its slices overlap or leave gaps")
        size = b.dims(whole, [self.axis])
        first, last = (int(entry.get(key, n)) for key, n in (("start", 0), ("end", -1)))
        first, last = (first, last) if self.stride > 0 else (last, first)
        reaches_end = last == -1 or (not isinstance(size, Value) and last >= size[0] - 1)
        b.require(first == 0 and reaches_end, "its slices cover only a part of an axis")
        self.count = b.compute("Div", size, self.length)
        self.first = int64([0]) if self.stride > 0 else b.compute("Sub", size, self.length)

    def at(self, inner: FromOpenVino, iteration: Value) -> Value:
        start = inner.compute("Add", inner.compute("Mul", iteration, self.stride), self.first)
        places = inner.compute("Add", start, range(self.length))
        return inner.op("Gather", self.whole, places, axis=self.axis)


@TABLE.on("Loop|TensorIterator")
def loop(b: FromOpenVino, node: Node) -> None:
    operands, (body, inputs, outputs) = b.operands(node), _body(b, node)
    special = {entry.get("purpose"): entry for entry in node.attrs["port_map"]}
    fed_back = {edge["parameter"]: edge["result"] for edge in node.attrs.get("back_edges", ())}
    inner = b.nested(b.name_for("body"))
    iteration = inner.add_input(b.name_for("iteration"), "int64", ())
    goes_on = inner.add_input(b.name_for("condition"), "bool", ())

    counts: list[Indices] = []
    carried: list[tuple[int, Value]] = []  # the place of a result, and the value that precedes it
    for entry in inputs:
        parameter, operand = body.inputs[entry["parameter"]], operands[_port(entry)]
        if "axis" in entry:
            parts = _Parts(b, operand, entry)
            counts.append(parts.count)
            operand = parts.at(inner, iteration)
        elif (place := fed_back.get(entry["parameter"])) is not None:
            carried.append((place, operand))
            shape = _invariant_shape(b.shape(operand), body.outputs[place])
            operand = inner.add_input(parameter.name, b.dtype(operand), shape)
        inner.put(parameter, operand)
    if entry := special.get("current_iteration", {}):
        counter = body.inputs[entry["parameter"]]
        shaped = inner.reshape(iteration, [1] * len(counter.shape or ()))
        inner.put(counter, inner.as_type(shaped, counter.dtype))

    inner.translate(body.nodes)
    results = [inner.get(result) for result in body.outputs]
    for entry in outputs:  # ONNX gives the last of a value only if that is carried
        if "axis" not in entry and entry["result"] not in dict(carried):
            result = results[entry["result"]]
            zero = b.like(result, 0)
            empty = zero if inner.shape(result) == [] else zero.repeat(0)
            carried.append((entry["result"], b.const(empty)))
            inner.add_input(b.name_for("unused"), inner.dtype(result))
    if entry := special.get("execution_condition", {}):
        goes_on = inner.scalar(results[entry["result"]])
    stacked = [entry["result"] for entry in outputs if "axis" in entry]
    for result in [goes_on, *(results[i] for i, _ in carried), *(results[i] for i in stacked)]:
        _add_result(inner, result)

    finals = b.multi(
        "Loop",
        *_limits(b, node, counts),
        *(initial for _, initial in carried),
        outputs=len(carried) + len(stacked),
        attrs={"body": inner.graph},
    )
    last = {place: final for (place, _), final in zip(carried, finals, strict=False)}
    stacks = iter(finals[len(carried) :])
    for output, entry in zip(filter(None, node.outputs), outputs, strict=True):
        if "axis" in entry:
            b.put(output, _joined(b, next(stacks), inner.rank(results[entry["result"]]), entry))
        else:
            b.put(output, last[entry["result"]])


def _invariant_shape(
    first: list[int | None] | None, result: Value
) -> tuple[int | None, ...] | None:
    """Return the sizes that a carried value has in every iteration."""
    later = result.shape or ()
    if first is None or len(first) != len(later):
        return None
    return tuple(size if size == other else None for size, other in zip(first, later, strict=True))


def _limits(b: FromOpenVino, node: Node, counts: list[Indices]) -> tuple[Value, Value]:
    """Return a loop's largest number of iterations, and whether it starts at all."""
    starts = b.const(np.array(True))
    if b.key(node) == "Loop":
        stated, starts = b.operands(node, 2)
        # A count of -1 means no limit, and this makes it the largest number but one.
        counts = [*counts, b.compute("Mod", b.indices(stated), END)]
    b.require(counts, "it slices none of its inputs")
    most = counts[0]
    for count in counts[1:]:
        most = b.compute("Min", most, count)
    return b.scalar(most), b.scalar(starts)


def _joined(b: FromOpenVino, stack: Value, rank: int, entry: _Entry) -> Value:
    """Concatenate the results of all iterations, which `stack` has along a first axis."""
    axis = int(entry["axis"]) % rank
    if int(entry.get("stride", 1)) < 0:
        stack = b.slice(stack, 0, -1, -END, -1)
    stack = b.transpose(stack, [*range(1, axis + 1), 0, *range(axis + 1, rank + 1)])
    before, after = b.op("Shape", stack, end=axis), b.op("Shape", stack, start=axis + 2)
    length = b.op("ReduceProd", b.op("Shape", stack, start=axis, end=axis + 2))
    return b.reshape(stack, b.join(before, length, after))
