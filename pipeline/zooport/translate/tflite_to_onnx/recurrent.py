"""Recurrent layers, which keep their state in variable tensors from one call to the next.

A sequence becomes a Scan over the cell. ONNX's own LSTM would not do: it cannot clip the cell's
state, as nearly every converted Keras layer asks, and has no projection or normalisation.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from zooport.translate.onnx_builder import END, int64
from zooport.translate.tflite_to_onnx.builder import TABLE, FromTflite
from zooport.translate.tflite_to_onnx.dense import weights_for
from zooport.translate.tflite_to_onnx.state import read_state
from zooport.translate.tflite_to_onnx.tensors import numbered
from zooport_codecs.graph import Node, Value

_TRANSPOSED = (1, 0)
_NORM_EPSILON = 1e-8  # LiteRT's
INTEGER_LSTM = "an integer LSTM computes its gates in float, not with LiteRT's fixed-point tables"


class Cell(ABC):
    """One direction of a layer."""

    projected: Value  # the input times its weights, for all steps at once
    variables: list[Value]  # the hidden state first

    @abstractmethod
    def step(self, b: FromTflite, projected: Value, state: Sequence[Value]) -> list[Value]:
        """Return the state after one step."""


class SimpleCell(Cell):
    def __init__(self, b: FromTflite, node: Node, x: Value, operands: Sequence[Value]) -> None:
        weights, recurrent, bias, hidden = operands
        product = b.op("MatMul", b.real(x), weights_for(b, x, weights, _TRANSPOSED))
        self.projected = b.op("Add", product, b.real(bias))
        self.variables = [hidden]
        self._recurrent = weights_for(b, x, recurrent, _TRANSPOSED)
        self._activation = node.attrs.get("fused_activation_function")

    def step(self, b: FromTflite, projected: Value, state: Sequence[Value]) -> list[Value]:
        total = b.op("Add", projected, b.op("MatMul", state[0], self._recurrent))
        return [b.activation(self._activation, total, self.variables[0])]


class LstmCell(Cell):
    """An LSTM cell. Its `operands` are TFLite's 17 weights and biases, 2 states and 4 norms."""

    def __init__(
        self, b: FromTflite, node: Node, x: Value, operands: Sequence[Value | None]
    ) -> None:
        def by_gate(gates: str, first: int) -> dict[str, Value]:
            pairs = zip(gates, operands[first:], strict=False)
            return {gate: value for gate, value in pairs if value}

        def joined(weights: dict[str, Value]) -> Value:
            parts = [weights_for(b, x, part, _TRANSPOSED) for part in weights.values()]
            return b.op("Concat", *parts, axis=1)

        weights, recurrent, biases = (by_gate("ifco", first) for first in (0, 4, 11))
        self.variables = [value for value in operands[17:19] if value]
        self._gates = "".join(weights)  # without "i", the input gate is 1 - the forget gate
        is_whole = list(weights) == list(recurrent) == list(biases) and len(self.variables) == 2
        b.require(is_whole and self._gates in ("ifco", "fco"), "an input is missing")
        b.require(not node.attrs.get("diagonal_recurrent_tensors"), "diagonal recurrent weights")
        # An integer layer states the ranges of its gates' sums, and of what it projects.
        self._ranges: dict[str, Value | None] = {}
        if b.quantisation(x):
            b.warn(INTEGER_LSTM)
            stated = [numbered(node.graph, index) for index in node.extras.get("intermediates", ())]
            if len(stated) == len("ifcoh"):
                self._ranges = dict(zip("ifcoh", stated, strict=True))
        self._options = node.attrs
        self._recurrent = joined(recurrent)
        self._peepholes = {gate: weights_for(b, x, w) for gate, w in by_gate("ifo", 8).items()}
        self._norms = {gate: b.real(norm) for gate, norm in by_gate("ifco", 19).items()}
        self._biases = {gate: b.real(bias) for gate, bias in biases.items()}
        self._projection = operands[15] and weights_for(b, x, operands[15], _TRANSPOSED)
        self._projection_bias = operands[16] and b.real(operands[16])
        self.projected = b.op("MatMul", b.real(x), joined(weights))
        if not self._norms:  # otherwise the biases follow the normalisation
            all_biases = b.op("Concat", *self._biases.values(), axis=0)
            self.projected = b.op("Add", self.projected, all_biases)

    def step(self, b: FromTflite, projected: Value, state: Sequence[Value]) -> list[Value]:
        hidden, cell = state
        total = b.op("Add", projected, b.op("MatMul", hidden, self._recurrent))
        count = len(self._gates)
        parts = b.multi("Split", total, outputs=count, attrs={"axis": 1, "num_outputs": count})
        sums = dict(zip(self._gates, parts, strict=True))

        def gate(name: str, cell: Value) -> Value:
            value = sums[name]
            if name in self._peepholes:
                value = b.op("Add", value, b.op("Mul", self._peepholes[name], cell))
            if name in self._norms:
                operands = self._round(b, value, name), self._norms[name], self._biases[name]
                value = b.op("LayerNormalization", *operands, epsilon=_NORM_EPSILON)
            return self._activate(b, value) if name == "c" else b.op("Sigmoid", value)

        forget = gate("f", cell)
        admit = gate("i", cell) if "i" in sums else b.op("Sub", np.float32(1), forget)
        cell = b.op("Add", b.op("Mul", forget, cell), b.op("Mul", admit, gate("c", cell)))
        cell = b.rounded(self._clip(b, cell, "cell_clip"), self.variables[1])
        hidden = b.op("Mul", gate("o", cell), self._activate(b, cell))
        if self._projection:
            hidden = b.op("MatMul", self._round(b, hidden, "h"), self._projection)
            if self._projection_bias:
                hidden = b.op("Add", hidden, self._projection_bias)
            hidden = self._clip(b, hidden, "proj_clip")
        return [b.rounded(hidden, self.variables[0]), cell]

    def _activate(self, b: FromTflite, value: Value) -> Value:
        name = self._options.get("fused_activation_function")
        return b.activation(name, value, self.variables[0])

    def _round(self, b: FromTflite, value: Value, name: str) -> Value:
        like = self._ranges.get(name)
        return b.rounded(value, like) if like else value

    def _clip(self, b: FromTflite, value: Value, option: str) -> Value:
        limit = np.float32(self._options.get(option, 0))
        return b.op("Clip", value, -limit, limit) if limit > 0 else value


def _run_step(b: FromTflite, cell: Cell) -> Value:
    """Run `cell` once, and return its hidden state."""
    state = cell.step(b, cell.projected, [read_state(b, variable) for variable in cell.variables])
    for variable, value in zip(cell.variables, state, strict=True):
        b.put_real(variable, value)
    return state[0]


def _run_sequence(b: FromTflite, cell: Cell, time_axis: int, backwards: bool = False) -> Value:
    """Run `cell` along `time_axis`, and return its hidden state after each step."""
    body = b.nested(b.name_for("step"))
    matrix = Value(body.name_for("result"), "float32", (None, None))
    *state, projected = (
        body.add_input(body.name_for("operand"), matrix.dtype, matrix.shape)
        for _ in range(len(cell.variables) + 1)
    )
    state = cell.step(body, projected, state)
    for value in (*state, state[0]):
        body.add_output(value, matrix)
    attrs = {"body": body.graph, "num_scan_inputs": 1}
    for side in ("input", "output"):
        attrs |= {f"scan_{side}_axes": [time_axis], f"scan_{side}_directions": [int(backwards)]}
    initial = [read_state(b, variable) for variable in cell.variables]
    *final, steps = b.multi("Scan", *initial, cell.projected, outputs=len(state) + 1, attrs=attrs)
    for variable, value in zip(cell.variables, final, strict=True):
        b.put_real(variable, value)
    return steps


def _time_axis(node: Node) -> int:
    default = node.op == "BIDIRECTIONAL_SEQUENCE_LSTM"
    return 0 if node.attrs.get("time_major", default) else 1


def _put_both_directions(b: FromTflite, node: Node, forward: Cell, backward: Cell) -> None:
    axis = _time_axis(node)
    results = [_run_sequence(b, forward, axis), _run_sequence(b, backward, axis, backwards=True)]
    if node.attrs.get("merge_outputs"):
        results = [b.op("Concat", *results, axis=2)]
    for output, result in zip(b.outputs(node, len(results)), results, strict=True):
        b.put_real(output, result)


@TABLE.on("RNN|UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(b: FromTflite, node: Node) -> None:
    x, *operands = b.inputs(node, 5)
    cell = SimpleCell(b, node, x, operands)
    result = _run_step(b, cell) if node.op == "RNN" else _run_sequence(b, cell, _time_axis(node))
    b.put_real(node.output, result)


@TABLE.on("BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(b: FromTflite, node: Node) -> None:
    x, *operands = b.inputs(node, 9)
    b.require(not any(node.inputs[10:]), "auxiliary weights")
    backward = SimpleCell(b, node, node.input(9) or x, operands[4:])
    _put_both_directions(b, node, SimpleCell(b, node, x, operands[:4]), backward)


@TABLE.on("LSTM|UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(b: FromTflite, node: Node) -> None:
    b.require("kernel_type" not in node.attrs, "the basic kernel")
    cell = LstmCell(b, node, b.inputs(node, 1)[0], node.inputs[1:])
    result = _run_step(b, cell) if node.op == "LSTM" else _run_sequence(b, cell, _time_axis(node))
    b.put_real(node.output, result, like=cell.variables[0])


@TABLE.on("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(b: FromTflite, node: Node) -> None:
    (x,), inputs = b.inputs(node, 1), node.inputs
    b.require(not any(inputs[40:]), "auxiliary weights")
    forward = LstmCell(b, node, x, [*inputs[1:18], *inputs[35:37]])
    backward = LstmCell(b, node, node.input(39) or x, [*inputs[18:35], *inputs[37:39]])
    _put_both_directions(b, node, forward, backward)


@TABLE.on("SVDF")
def svdf(b: FromTflite, node: Node) -> None:
    """Append each filter's new feature to its history, and weigh the history by age."""
    x, feature_weights, time_weights = b.inputs(node, 3)
    variable = b.known(node.input(4), "an input is missing")
    filters, memory = b.size(time_weights, 0), b.size(time_weights, 1)
    rank = node.attrs.get("rank", 0)
    b.require(rank > 0 and filters % rank == 0, "the rank does not divide the filters")
    features = b.op("Gemm", b.real(x), weights_for(b, x, feature_weights), transB=1)
    older = b.slice(b.reshape(read_state(b, variable), [-1, filters, memory]), 2, 1, END)
    history = b.op("Concat", older, b.op("Unsqueeze", features, int64([2])), axis=2)
    b.put_real(variable, b.reshape(history, [-1, filters * memory]))

    def weigh(history: Value, weights: Value) -> Value:
        weighed = b.op("Mul", b.reshape(history, [-1, filters, memory]), weights)
        by_unit = b.reshape(weighed, [-1, filters // rank, rank * memory])
        return b.op("ReduceSum", by_unit, int64([2]), keepdims=0)

    bias = node.input(3)
    of_state, of_weights = b.quantisation(variable), b.quantisation(time_weights)
    if of_state is None or of_weights is None:
        total = weigh(b.real(variable), weights_for(b, x, time_weights))
        b.put_activated(node, b.op("Add", total, b.real(bias)) if bias else total)
        return
    # LiteRT's integer kernel sums in 32 bits, which wrap around, and applies no activation.
    b.require(of_state.is_symmetric, "its state has a zero point")
    total = weigh(*(b.cast(b.stored(source), "int64") for source in (variable, time_weights)))
    if bias:
        total = b.op("Add", total, b.cast(b.stored(bias), "int64"))
    of_total = of_state.times(of_weights, "int32")
    b.put_real(node.output, b.dequantize(b.cast(total, "int32"), of_total))
