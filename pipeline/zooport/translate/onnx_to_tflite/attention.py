"""Attention and rotary embeddings."""

from __future__ import annotations

import math

import numpy as np

from zooport.translate.builder import any_used
from zooport.translate.onnx_to_tflite.builder import TABLE, FromOnnx
from zooport.translate.onnx_to_tflite.dense import matmul
from zooport.translate.onnx_to_tflite.elementwise import where
from zooport.translate.onnx_to_tflite.target import LARGEST_FLOAT, dims, int32
from zooport_codecs.graph import Node, Value

_SWAP_HEADS = (0, 2, 1, 3)
_KNOWN_ATTRIBUTES = frozenset(
    {"is_causal", "kv_num_heads", "q_num_heads", "scale", "softcap"}
    | {"qk_matmul_output_mode", "softmax_precision"}
)


def _heads(b: FromOnnx, source: Value, count: int | None) -> Value:
    """Return an operand with the axes batch, head, position and feature."""
    x = b.get(source)
    if len(dims(x)) == 4:
        return x
    count = b.known(count, "it does not state its number of heads")
    return b.transpose(b.reshape(x, [*dims(x)[:2], count, -1]), _SWAP_HEADS)


def _grouped_product(b: FromOnnx, x: Value, y: Value) -> Value:
    """Multiply each head of `x` by the head of `y` that its group shares."""
    batch, heads, rows, width = dims(x)
    stacked = b.reshape(x, [batch, dims(y)[1], -1, width])
    return b.reshape(matmul(b, stacked, y), [batch, heads, rows, -1])


def _bias(b: FromOnnx, node: Node, queries: int, keys: int, past: int) -> Value | None:
    """Return what the masks add to the scores: minus infinity where a key is hidden."""
    bias = b.optional(node, 3)
    if bias is not None:
        if bias.dtype == "bool":
            bias = where(b, bias, np.float32(0), -math.inf)
        margins = [(0, 0)] * (len(dims(bias)) - 1) + [(0, keys - dims(bias)[-1])]
        bias = b.pad(b.cast(bias, "float32"), margins, -math.inf)
    if node.attrs.get("is_causal"):
        is_seen = b.op("LESS_EQUAL", int32(range(keys)), int32(range(queries))[:, None] + past)
        bias = where(b, is_seen, bias or np.float32(0), -math.inf)
    return bias


@TABLE.on("Attention")
def attention(b: FromOnnx, node: Node) -> None:
    attrs, (query, key, value) = node.attrs, b.inputs(node, 3)
    b.require(not any(node.inputs[6:]), "it takes the lengths of its keys")
    for name in sorted(attrs.keys() - _KNOWN_ATTRIBUTES):
        b.require(attrs[name] == -1, f"the attribute {name}")
    b.require(not any_used(node.outputs[3:]), "it also gives its scores")
    q = _heads(b, query, attrs.get("q_num_heads"))
    k, v = (_heads(b, source, attrs.get("kv_num_heads")) for source in (key, value))
    new = dims(k)[2]
    if node.input(4):
        past_key, past_value = map(b.get, filter(None, node.inputs[4:6]))
        k, v = b.concat([past_key, k], 2), b.concat([past_value, v], 2)

    q = b.scaled(q, attrs.get("scale", 1 / math.sqrt(dims(q)[3])))
    scores = _grouped_product(b, q, b.transpose(k, [0, 1, 3, 2]))
    if cap := attrs.get("softcap"):
        scores = b.scaled(b.op("TANH", b.scaled(scores, 1 / cap)), cap)
    if bias := _bias(b, node, dims(q)[2], dims(k)[2], dims(k)[2] - new):
        scores = b.op("ADD", scores, b.op("MAXIMUM", bias, -LARGEST_FLOAT))
    result = _grouped_product(b, b.op("SOFTMAX", scores, beta=1.0), v)
    if bias and node.input(3):  # a query that sees no key gives zeros
        best = b.reduce("REDUCE_MAX", bias, [len(dims(bias)) - 1])
        result = b.op("MUL", result, b.cast(b.op("GREATER", best, -math.inf), "float32"))
    if b.rank(query) == 3:
        result = b.reshape(b.transpose(result, _SWAP_HEADS), [*b.shape(query)[:2], -1])
    for output, tensor in zip(node.outputs, (result, k, v), strict=False):  # without the scores
        if output is not None:
            b.put(output, tensor)


@TABLE.on("RotaryEmbedding")
def rotary_embedding(b: FromOnnx, node: Node) -> None:
    source, *caches = b.inputs(node, 3)
    if b.rank(source) == 4:
        x = b.get(source, _SWAP_HEADS)
    else:
        heads = b.known(node.attrs.get("num_heads"), "it does not state its number of heads")
        x = b.reshape(b.get(source), [*b.shape(source)[:2], heads, -1])
    width = dims(x)[3]
    turned = node.attrs.get("rotary_embedding_dim") or width
    half, positions = turned // 2, b.optional(node, 3)

    def angles(cache: Value) -> Value:
        rows = b.take(b.get(cache), positions, 0) if positions else b.get(cache)
        return b.reshape(b.slice(rows, {2: range(half)}), [*dims(rows)[:2], 1, half])

    cos, sin = map(angles, caches)
    is_interleaved = node.attrs.get("interleaved")
    cuts = (range(0, turned, 2), range(1, turned, 2))
    if not is_interleaved:
        cuts = (range(half), range(half, turned))
    real, imaginary = (b.slice(x, {3: cut}) for cut in cuts)
    first = b.op("SUB", b.op("MUL", real, cos), b.op("MUL", imaginary, sin))
    second = b.op("ADD", b.op("MUL", real, sin), b.op("MUL", imaginary, cos))
    result = b.concat([first, second], 3)
    if is_interleaved:
        result = b.take(result, int32(np.argsort([*cuts[0], *cuts[1]])), 3)
    if turned < width:
        result = b.concat([result, b.slice(x, {3: range(turned, width)})], 3)
    if b.rank(source) == 4:
        b.put(node.output, result, _SWAP_HEADS)
    else:
        b.put(node.output, b.reshape(result, b.shape(source)))
