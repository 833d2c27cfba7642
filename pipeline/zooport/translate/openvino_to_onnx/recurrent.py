"""Recurrent cells and sequences, and the CTC decoders that follow them."""

from __future__ import annotations

from typing import Any

import numpy as np

from zooport.translate.onnx_builder import END, int64
from zooport.translate.openvino_to_onnx.builder import TABLE, FromOpenVino
from zooport_codecs.graph import Node, Value

_ACTIVATIONS = {"LSTM": "sigmoid,tanh,tanh", "GRU": "sigmoid,tanh", "RNN": "tanh"}


@TABLE.on("LSTMSequence|GRUSequence|RNNSequence")
def sequence(b: FromOpenVino, node: Node) -> None:
    kind = b.key(node).removesuffix("Sequence")
    x, *state, lengths, w, r, bias = b.operands(node, 7 if kind == "LSTM" else 6)
    _check_extras(b, node, 7)
    x, *state = (b.transpose(value, [1, 0, 2]) for value in (x, *state))
    y, *state = _layer(b, node, kind, x, state, b.as_type(lengths, "int32"), [w, r, bias])
    steps = b.transpose(y, [2, 1, 0, 3])
    b.put_outputs(node, steps, *(b.transpose(part, [1, 0, 2]) for part in state))


@TABLE.on("LSTMCell|GRUCell|RNNCell")
def cell(b: FromOpenVino, node: Node) -> None:
    kind = b.key(node).removesuffix("Cell")
    operands = b.operands(node, 6 if kind == "LSTM" else 5)
    _check_extras(b, node, 6)
    x, *state, w, r, bias = (b.unsqueeze(operand, 0) for operand in operands)
    _, *state = _layer(b, node, kind, x, state, None, [w, r, bias])
    b.put_outputs(node, *(b.squeeze(part, 0) for part in state))


def _check_extras(b: FromOpenVino, node: Node, place: int) -> None:
    """Decline the options that only the first LSTM had. `place` is that of its peepholes."""
    if peepholes := b.optional(node, place):
        b.require(not b.array(peepholes, "peephole").any(), "peepholes")
    b.require(not b.flag(node, "input_forget"), "coupled input and forget gates")


def _layer(
    b: FromOpenVino,
    node: Node,
    kind: str,
    x: Value,
    state: list[Value],
    lengths: Value | None,
    weights: list[Value],
) -> list[Value]:
    """Add ONNX's recurrent operator `kind`, and return its results."""
    size, direction = b.integer(node, "hidden_size"), b.text(node, "direction", "forward")
    names = (b.text(node, "activations", "") or _ACTIVATIONS[kind]).split(",")
    activations = [name.strip().capitalize() for name in names]
    b.require({*activations} <= {"Sigmoid", "Tanh", "Relu"}, f"the activations {activations}")
    attrs: dict[str, Any] = {
        "hidden_size": size,
        "direction": direction,
        "activations": activations * (2 if direction == "bidirectional" else 1),
    }
    if 0 < (clip := b.number(node, "clip", 0)) < np.inf:
        attrs["clip"] = clip

    def gates(value: Value, order: list[int]) -> Value:
        parts = (b.slice(value, 1, gate * size, (gate + 1) * size) for gate in order)
        return b.op("Concat", *parts, axis=1)

    w, r, bias = weights
    if kind == "LSTM":
        order = [b.text(node, "weights_format", "fico").index(gate) for gate in "iofc"]
        w, r, bias = (gates(value, order) for value in weights)
    # ONNX has a second bias, for the recurrence. OpenVINO has one only for this GRU's last gate.
    if b.flag(node, "linear_before_reset"):
        attrs["linear_before_reset"] = 1
        first = b.op("Pad", b.slice(bias, 1, 0, 3 * size), int64([0, 0, 0, 2 * size]))
        bias = b.op("Concat", first, b.slice(bias, 1, 3 * size, END), axis=1)
    else:
        bias = b.op("Pad", bias, int64([0, 0, 0, b.size(weights[2], 1)]))
    return b.multi(kind, x, w, r, bias, lengths, *state, outputs=1 + len(state), attrs=attrs)


def _decoded(
    b: FromOpenVino, scores: Value, is_inside: Value, blank: Value, merges: bool
) -> tuple[Value, Value]:
    """Return the labels of each row of `[batch, time, class]`, filled up with -1, and how many."""
    best = b.op("ArgMax", scores, axis=2, keepdims=0)
    is_kept = b.op("And", is_inside, b.op("Not", b.op("Equal", best, blank)))
    if merges:
        previous = b.op("Pad", best, int64([0, 1, 0, -1]), int64(-1))
        is_kept = b.op("And", is_kept, b.op("Not", b.op("Equal", best, previous)))
    kept = b.cast(is_kept, "int64")
    # TopK keeps equal elements in their order, so this moves the labels to the front.
    _, order = b.multi("TopK", kept, b.dims(scores, [1]), outputs=2)
    labels = b.op("GatherElements", b.op("Where", is_kept, best, int64(-1)), order, axis=1)
    return labels, b.op("ReduceSum", kept, int64([1]), keepdims=0)


def _last_class(b: FromOpenVino, scores: Value) -> Value:
    return b.op("Sub", b.dims(scores, [2]), int64(1))


@TABLE.on("CTCGreedyDecoder")
def ctc_greedy_decoder(b: FromOpenVino, node: Node) -> None:
    scores, mask = b.operands(node, 2)
    scores = b.transpose(scores, [1, 0, 2])
    is_zero = b.op("Equal", b.transpose(mask, [1, 0]), b.like(mask, 0))
    is_inside = b.op("Equal", b.op("CumSum", b.cast(is_zero, "int64"), int64(1)), int64(0))
    merges = b.flag(node, "ctc_merge_repeated", True)
    labels, _ = _decoded(b, scores, is_inside, _last_class(b, scores), merges)
    b.put_outputs(node, b.unsqueeze(b.cast(labels, b.dtype(scores)), 2, 3))


@TABLE.on("CTCGreedyDecoderSeqLen")
def ctc_greedy_decoder_with_lengths(b: FromOpenVino, node: Node) -> None:
    (scores, lengths), stated = b.operands(node, 2), b.optional(node, 2)
    blank = b.as_type(stated, "int64") if stated else _last_class(b, scores)
    times = b.count_to(b.dims(scores, [1]))
    is_inside = b.op("Less", times, b.unsqueeze(b.as_type(lengths, "int64"), 1))
    results = _decoded(b, scores, is_inside, blank, b.flag(node, "merge_repeated", True))
    keys = ("classes_index_type", "sequence_length_type")
    types = [b.element_type(node, key, "i32") for key in keys]
    b.put_outputs(node, *map(b.as_type, results, types))
