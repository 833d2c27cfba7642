"""LSTM, GRU and RNN, as a WHILE over the cell.

TFLite's own recurrent operators keep their state from one call to the next, and ONNX's do not.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from zooport.translate.onnx_to_tflite import functions, subgraphs
from zooport.translate.onnx_to_tflite.builder import TABLE, FromOnnx
from zooport.translate.onnx_to_tflite.dense import linear
from zooport.translate.onnx_to_tflite.elementwise import where
from zooport.translate.onnx_to_tflite.shapes import reversed_sequences
from zooport.translate.onnx_to_tflite.target import dims
from zooport_codecs.graph import Node, Value

Activation: TypeAlias = Callable[[FromOnnx, Value], Value]

_ACTIVATIONS = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}
# The activations that take the next number from each list.
_PARAMETERS = {
    "alpha": ("LeakyRelu", "ThresholdedRelu", "HardSigmoid", "Elu"),
    "beta": ("HardSigmoid",),
}


@dataclass(frozen=True)
class _Cell:
    """The recurrent weights of one direction. A step's `x` is the input times its own weights."""

    node: Node
    weights: Value
    bias: Value | None
    peepholes: Value | None
    activations: list[Activation]

    def _gate(self, b: FromOnnx, index: int, x: Value) -> Value:
        if limit := self.node.attrs.get("clip"):
            x = b.clip(x, -limit, limit)
        return self.activations[index](b, x)

    def _sums(self, b: FromOnnx, x: Value, hidden: Value) -> Value:
        return b.op("ADD", x, linear(b, hidden, self.weights, self.bias))

    def rnn(self, b: FromOnnx, x: Value, hidden: Value) -> list[Value]:
        return [self._gate(b, 0, self._sums(b, x, hidden))]

    def lstm(self, b: FromOnnx, x: Value, hidden: Value, cell: Value) -> list[Value]:
        sums = b.split(self._sums(b, x, hidden), 1, 4)  # input, output, forget and cell

        def gate(index: int, state: Value) -> Value:
            if self.peepholes is None:
                return self._gate(b, 0, sums[index])
            seen = b.op("MUL", state, b.split(self.peepholes, 0, 3)[index])
            return self._gate(b, 0, b.op("ADD", sums[index], seen))

        admit = gate(0, cell)
        keep = b.op("SUB", 1, admit) if self.node.attrs.get("input_forget") else gate(2, cell)
        cell = b.op("ADD", b.op("MUL", keep, cell), b.op("MUL", admit, self._gate(b, 1, sums[3])))
        return [b.op("MUL", gate(1, cell), self.activations[2](b, cell)), cell]

    def gru(self, b: FromOnnx, x: Value, hidden: Value) -> list[Value]:
        inputs, weights = b.split(x, 1, 3), b.split(self.weights, 0, 3)
        biases = b.split(self.bias, 0, 3) if self.bias else [None] * 3

        def recurrent(index: int, state: Value) -> Value:
            return linear(b, state, weights[index], biases[index])

        update = self._gate(b, 0, b.op("ADD", inputs[0], recurrent(0, hidden)))
        reset = self._gate(b, 0, b.op("ADD", inputs[1], recurrent(1, hidden)))
        if self.node.attrs.get("linear_before_reset"):
            recalled = b.op("MUL", reset, recurrent(2, hidden))
        else:
            recalled = recurrent(2, b.op("MUL", reset, hidden))
        new = self._gate(b, 1, b.op("ADD", inputs[2], recalled))
        return [b.op("ADD", new, b.op("MUL", update, b.op("SUB", hidden, new)))]


def _activations(b: FromOnnx, node: Node, directions: int) -> list[Activation]:
    names = node.attrs.get("activations") or _ACTIVATIONS[node.op] * directions
    numbers = {key: list(node.attrs.get(f"activation_{key}", ())) for key in _PARAMETERS}
    found: list[Activation] = []
    for name in names:
        b.require(functions.is_function(name), f"the activation {name}")
        keys = [key for key, takers in _PARAMETERS.items() if name in takers and numbers[key]]
        attrs = {key: numbers[key].pop(0) for key in keys}
        found.append(partial(functions.apply, op=name, attrs=attrs))
    b.require(len(found) >= len(_ACTIVATIONS[node.op]) * directions, "an activation is missing")
    return found


def _run(
    b: FromOnnx, cell: _Cell, gates: Value, initial: list[Value], lengths: Value | None
) -> tuple[list[Value], Value]:
    """Return the last state and the hidden state of every step."""
    advance: Callable[..., list[Value]] = getattr(cell, cell.node.op.lower())

    def step(inner: FromOnnx, trip: Value, state: list[Value]) -> tuple[list[Value], list[Value]]:
        is_only = dims(gates)[0] == 1
        x = inner.reshape(gates, dims(gates)[1:]) if is_only else inner.take(gates, trip, 0)
        new = advance(inner, x, *state)
        if lengths is None:
            return new, new[:1]
        is_on = inner.op("LESS", trip, inner.reshape(lengths, [-1, 1]))
        kept = [where(inner, is_on, *pair) for pair in zip(new, state, strict=True)]
        return kept, [where(inner, is_on, new[0], 0)]

    last, [steps] = subgraphs.repeat(b, dims(gates)[0], initial, step)
    return last, steps


@TABLE.on("LSTM|GRU|RNN")
def recurrent_layer(b: FromOnnx, node: Node) -> None:
    source, _, weights = b.inputs(node, 3)
    b.require(b.rank(source) == 3, "its operand does not have 3 axes")
    swap = (1, 0, 2) if node.attrs.get("layout") else None
    x, (directions, _, size) = b.get(source, swap), b.shape(weights)
    lengths, activations = b.optional(node, 4), _activations(b, node, directions)
    count = len(_ACTIVATIONS[node.op])

    def own(index: int, direction: int, layout: tuple[int, ...] | None = None) -> Value | None:
        """Return one direction's part of an operand."""
        operand = node.input(index)
        if operand is None:
            return None
        part = b.slice(b.get(operand, layout), {0: range(direction, direction + 1)})
        return b.reshape(part, dims(part)[1:])

    def backwards(sequence: Value) -> Value:
        return reversed_sequences(b, sequence, lengths) if lengths else b.reverse(sequence, 0)

    state_inputs = [5, 6] if node.op == "LSTM" else [5]
    results = []
    for direction in range(directions):
        is_reversed = direction == 1 or node.attrs.get("direction") == "reverse"
        forward, recurrent, bias = (own(index, direction) for index in (1, 2, 3))
        assert forward is not None and recurrent is not None
        biases = b.split(bias, 0, 2) if bias else [None, None]
        chosen = activations[direction * count : (direction + 1) * count]
        cell = _Cell(node, recurrent, biases[1], own(7, direction), chosen)
        states = [own(index, direction, swap) for index in state_inputs]
        initial = [state or b.zeros([dims(x)[1], size]) for state in states]
        gates = linear(b, backwards(x) if is_reversed else x, forward, biases[0])
        last, steps = _run(b, cell, gates, initial, lengths)
        steps = b.reshape(backwards(steps) if is_reversed else steps, [dims(x)[0], 1, -1, size])
        results.append([steps, *(b.reshape(state, [1, -1, size]) for state in last)])

    sequences, *final_states = zip(*results, strict=True)
    joined = [b.concat(sequences, 1), *(b.concat(states, 0) for states in final_states)]
    if swap:
        joined = [b.transpose(joined[0], [2, 0, 1, 3]), *(b.transpose(y, swap) for y in joined[1:])]
    b.put_outputs(node, *joined)
