"""Letting Attention repeat, split and merge its heads itself."""

from __future__ import annotations

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.passes.onnx.fusions.patterns import from_opset
from zooport.passes.onnx.simplify.opset_forms import shape_of
from zooport.rewrite import Pattern, Replacement, either, op, optional, rule
from zooport_codecs.graph import Node, Value

_SWAP_HEADS_AND_TOKENS = [0, 2, 1, 3]


def _repeated(name: str) -> Pattern:
    spaced = either(op("Unsqueeze|Reshape", name, ...), name=f"{name}_spaced")
    tiled = either(op("Expand|Tile", spaced, ...), name=f"{name}_tiled")
    return op("Reshape", tiled, ...)


@rule(from_opset(23, op("Attention", "q", _repeated("k"), _repeated("v"), optional("mask"))))
def group_attention_heads(
    m: OnnxMatch,
    k: Value,
    k_spaced: Value,
    k_tiled: Value,
    v: Value,
    v_spaced: Value,
    v_tiled: Value,
) -> Replacement:
    """Let Attention repeat the heads of its keys and values for each group of queries."""
    query, keys, values, *mask = m.root.inputs
    m.require("kv_num_heads" not in m.root.attrs, "the number of heads is stated")
    m.require(shape_of(m, k)[:2] == shape_of(m, v)[:2], "keys and values may differ in heads")
    for steps in (k, k_spaced, k_tiled, keys), (v, v_spaced, v_tiled, values):
        ranks = zip(steps, (4, 5, 5, 4), strict=True)
        source, spaced, tiled, result = (shape_of(m, value, rank) for value, rank in ranks)
        batch, heads, *rest = source
        in_turn = (
            spaced == (batch, heads, 1, *rest)
            and (*tiled[:2], *tiled[3:]) == source
            and (result[0], *result[2:]) == (batch, *rest)
        )
        m.require(in_turn, "the heads are not each repeated in turn")
    return m.node("Attention", query, k, v, *mask, like=m.root)


def _split(name: str) -> Pattern:
    """Return a pattern for heads split from a tensor's last axis, with an optional rotation."""
    heads = op("Transpose", either(op("Reshape", name, ...), name=f"{name}_cut"))
    return either(heads, op("RotaryEmbedding", heads, ..., name=f"{name}_rotary"))


_ON_HEADS = op("Attention", *map(_split, "qkv"), optional("mask"), name="attention")


@rule(from_opset(23, op("Reshape", either(op("Transpose", _ON_HEADS), name="joined"), "target")))
def merge_attention_heads(
    m: OnnxMatch,
    attention: Node,
    joined: Value,
    target: Value,
    mask: Value | None,
    q: Value,
    q_cut: Value,
    q_rotary: Node | None,
    k: Value,
    k_cut: Value,
    k_rotary: Node | None,
    v: Value,
    v_cut: Value,
    v_rotary: Node | None,
) -> Replacement:
    """Let Attention split its inputs into heads, and merge those of its result."""
    perms = [node.attrs.get("perm") for node in m.nodes if node.op == "Transpose"]
    m.require(all(perm == _SWAP_HEADS_AND_TOKENS for perm in perms), "other axes are swapped")
    m.require(not any(attention.outputs[1:]), "the Attention has further results")
    m.require(isinstance(shape_of(m, v, 3)[2], int), "the width of V is not fixed")
    operands = (q, q_cut, q_rotary), (k, k_cut, k_rotary), (v, v_cut, v_rotary)
    (query, q_heads), (key, kv_heads), (value, _) = (_uncut(m, *operand) for operand in operands)
    attrs = {**attention.attrs, "q_num_heads": q_heads, "kv_num_heads": kv_heads}
    inputs = filter(None, [query, key, value, mask])
    result = m.node("Attention", *inputs, attrs=attrs, like=attention)
    shape = m.dialect.shape(m.root.output) or ()
    if len(shape) == 3 and shape[:2] == shape_of(m, joined)[:2]:
        return result
    # A zero in the target copies a size of the operand, which is about to lose an axis.
    m.require(len(shape) in (1, 2) or m.root.attrs.get("allowzero"), "the heads are not merged")
    return m.node("Reshape", result, target, like=m.root)


def _uncut(m: OnnxMatch, whole: Value, cut: Value, rotary: Node | None) -> tuple[Value, int]:
    """Return an operand as it was before its split into heads, and the number of heads."""
    batch, tokens, heads, _ = shape_of(m, cut, 4)
    m.require(shape_of(m, whole, 3)[:2] == (batch, tokens), "more than the last axis is cut")
    if not isinstance(heads, int):
        m.decline("the number of heads is not fixed")
    if rotary:
        attrs = {**rotary.attrs, "num_heads": heads}
        whole = m.node("RotaryEmbedding", whole, *rotary.inputs[1:], attrs=attrs, like=rotary)
    return whole, heads


RULES = [group_attention_heads, merge_attention_heads]
