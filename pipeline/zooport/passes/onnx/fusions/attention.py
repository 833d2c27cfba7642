"""Fusing Attention. The rules in `heads` then absorb the reshaping around it."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.dialects.onnx.shapes.sizes import Size, Sizes, at_most, is_length, origins, symbols
from zooport.passes.onnx.fusions.patterns import (
    exactly,
    fits_into,
    from_opset,
    keep_rank,
    scalar_of,
    size_of,
)
from zooport.passes.onnx.simplify.opset_forms import has_one_reader, int64, maker, shape_of
from zooport.rewrite import Replacement, either, op, rule
from zooport_codecs.graph import Node, Value

_MAX_STEPS = 6  # between the product of queries and keys, and the Softmax
_MAX_STEPS_TO_LAYER = 12
_ON_HEADS = ("Expand", "Reshape", "RotaryEmbedding", "Split", "Transpose", "Unsqueeze")
_ABSORBING = -1e30  # adding a score to a number below this leaves it as it is, in float32
_ONE_ULP = 2.0**-24


@dataclass
class _Scores:
    """The scores `scale * query @ key + sum(terms)`, and the nodes that compute them."""

    scale: float = 1.0
    terms: list[Value] = field(default_factory=list)
    operands: list[Value] = field(default_factory=list)  # what each term takes its shape from
    nodes: list[Node] = field(default_factory=list)
    is_filled: bool = False  # whether a Where overwrites some of them


_SOFTMAX = op("Softmax", "scores", name="softmax")
_WITHOUT_NAN = op("Where", op("IsNaN", "p"), exactly(0), either(_SOFTMAX, name="p"), name="guard")


@rule(from_opset(23, op("MatMul", either(_SOFTMAX, _WITHOUT_NAN), "value")))
def fuse_attention(
    m: OnnxMatch, scores: Value, softmax: Node, guard: Node | None, value: Value
) -> Replacement:
    """Turn softmax(scale * Q @ K.T + mask) @ V into Attention (opset 23)."""
    # ONNX Runtime has no Attention for float64, and in float16 it is slower than its parts.
    m.require(m.dialect.dtype(value) == "float32", "the type is not float32")
    rank = len(shape_of(m, value))
    m.require(rank in (3, 4), "the rank is not 3 or 4")
    m.require(softmax.attrs.get("axis", -1) in (-1, rank - 1), "the Softmax is not over the keys")
    found = _Scores()
    product = _read_scores(m, scores, found)
    query, flipped = (_unscaled(m, operand, found) for operand in product.inputs)
    m.require(1e-30 < found.scale < 1e30, "the scale is not positive")
    keep_rank(m, value, found.nodes)

    q, k, v = (shape_of(m, operand, rank) for operand in (query, flipped, value))
    m.require(q[:1] == k[:1] and k[:-2] == v[:-2], "the batches may differ")
    m.require(fits_into(k[:-2], q[:-2]), "the heads may differ")
    m.require(0 not in (*q, *k, *v), "ONNX Runtime refuses empty operands")
    # ONNX's inference, which runtimes believe, would give the result a width of 0.
    m.require(rank == 4 or isinstance(v[-1], int), "the width of V is not fixed")
    _check_lengths(m, q[:-2], q[-2], k[-1])
    for operand in found.operands:
        _check_term(m, operand, (*q[:-1], k[-1]))
    key = _transposed(m, flipped)
    spreads_nan = _share_their_input(m, query, flipped, value)
    m.require(spreads_nan or not found.is_filled, "the fill could hide a NaN in the scores")
    inputs = [query, key, value]
    if found.terms:
        mask = _kept_visible(m, reduce(lambda a, b: m.node("Add", a, b), found.terms), guard)
        inputs.append(_in_full(m, mask, found.operands, query, value))
    heads = {"q_num_heads": 1, "kv_num_heads": 1} if rank == 3 else {}
    result = m.node("Attention", *inputs, attrs={"scale": found.scale, **heads})
    if m.graph is m.dialect.net.graph:  # so every run now needs queries
        m.dialect.inference.nonzero_sizes(m.graph).add(q[-2])
    if spreads_nan or not guard:
        return result
    # Where the scores were NaN, the guard left zeros to be multiplied by V.
    zeros = m.node("ReduceSum", m.node("Mul", value, np.float32(0)), int64([-2]))
    return m.node("Where", m.node("IsNaN", result), zeros, result)


def _check_lengths(m: OnnxMatch, batch: Sizes, queries: Size, keys: Size) -> None:
    """Decline if an operand may be empty even when the model's inputs are not."""
    m.require(at_most(queries, keys) or m.dialect.is_never_zero(keys), "there may be no keys")
    m.require(_is_empty_only_if_given_so(m, queries), "there may be no queries")
    m.require(all(_is_empty_only_if_given_so(m, size) for size in batch), "the batch may be empty")


def _is_empty_only_if_given_so(m: OnnxMatch, size: Size) -> bool:
    """Return whether `size` is positive while no input is empty, as `n` is and `n - 1` is not."""
    if m.dialect.is_never_zero(size):
        return True
    if not (origins(size) <= m.dialect.input_symbols() and is_length(size - 1)):
        return False
    operands = [operand for symbol in symbols(size) for operand in symbol.operands]
    return all(_is_empty_only_if_given_so(m, operand) for operand in operands)


def _share_their_input(m: OnnxMatch, *operands: Value) -> bool:
    """Return whether all `operands` are linear projections of one tensor.

    A NaN in the queries or keys then comes with one in V, which reaches the result in any case.
    """
    sources = {_projected(m, operand) for operand in operands}
    return len(sources) == 1 and None not in sources


def _projected(m: OnnxMatch, value: Value | None) -> Value | None:
    """Return the input of the linear layer that `value` comes from."""
    for _ in range(_MAX_STEPS_TO_LAYER):
        node = maker(m, value, "MatMul", "Gemm", "Add", "Mul", "Div", *_ON_HEADS)
        if node is None:
            return None
        varying = [x for x in node.inputs if x and m.dialect.constant(x) is None]
        if node.op not in _ON_HEADS and len(varying) != 1:
            return None
        value = node.input(0) if node.op in _ON_HEADS else varying[0]
        if node.op in ("MatMul", "Gemm"):
            return value if value is node.input(0) else None
        if node.op == "Split" and node.attrs.get("axis") not in (-1, len(shape_of(m, value)) - 1):
            return None
    return None


def _inner(m: OnnxMatch, value: Value | None, *ops: str) -> Node | None:
    """Return the producer of `value`, if it is one of `ops` and only the attention reads it."""
    private = value and has_one_reader(value) and value.graph is m.root.graph
    node = maker(m, value, *ops) if private else None
    is_whole = node and all(node.inputs) and len(node.inputs) == (3 if node.op == "Where" else 2)
    return node if is_whole else None


def _leads_to_product(m: OnnxMatch, value: Value | None, steps: int = _MAX_STEPS) -> bool:
    node = _inner(m, value, "MatMul", "Add", "Mul", "Div", "Where")
    if node is None or node.op == "MatMul":
        return node is not None
    return steps > 0 and any(_leads_to_product(m, x, steps - 1) for x in node.inputs)


def _read_scores(m: OnnxMatch, value: Value, found: _Scores) -> Node:
    """Collect the masks and scales between `value` and the MatMul in `found`. Return the MatMul."""
    m.require(_leads_to_product(m, value), "the scores are not a product that only it reads")
    while node := _inner(m, value, "Add", "Where"):
        *conditions, first, second = filter(None, node.inputs)
        value, other = (first, second) if _leads_to_product(m, first) else (second, first)
        m.require(_leads_to_product(m, value), "the scores are not a product that only it reads")
        found.nodes.append(node)
        found.operands.append(conditions[0] if conditions else other)
        if conditions:
            fill = scalar_of(m, other)
            m.require(fill is not None and fill < _ABSORBING, "adding the fill would differ")
            m.require(not found.is_filled, "there are two fills")
            found.is_filled = True
            # The terms that come before the fill would be overwritten by it, not added to it.
            m.require(not _inner(m, value, "Add"), "a term is added before the fill")
            choices = (np.float32(0), other) if value is first else (other, np.float32(0))
            other = m.node("Where", conditions[0], *choices)
        found.terms.insert(0, other)
    product = _inner(m, _unscaled(m, value, found), "MatMul")
    return m.known(product, "the scores are not a product that only it reads")


def _unscaled(m: OnnxMatch, value: Value | None, found: _Scores) -> Value:
    """Return `value` without its scalar factors and divisors, and record those in `found`."""
    while node := _inner(m, value, "Mul", "Div"):
        first, second = node.inputs
        if node.op == "Mul" and scalar_of(m, second) is None:
            first, second = second, first
        if not (factor := scalar_of(m, second)):
            break
        found.scale *= factor if node.op == "Mul" else 1 / factor
        found.nodes.append(node)
        value = first
    return m.known(value, "an operand is missing")


def _check_term(m: OnnxMatch, term: Value, scores: Sizes) -> None:
    shape = shape_of(m, term)
    m.require(fits_into(shape, scores), "the mask may be larger than the scores")
    # Preparing a mask takes a few passes over it, which must be cheap or serve several layers.
    is_small = len(shape) < 3 or shape[-3] == 1 or shape[-2] == 1
    is_reused = len(term.uses) > 1 or m.dialect.constant(term)
    m.require(is_small or is_reused, "the mask is as large as the scores")


def _transposed(m: OnnxMatch, flipped: Value) -> Value:
    """Return the keys, given the operand that holds them with the last two axes swapped."""
    shape = shape_of(m, flipped)
    if node := maker(m, flipped, "Transpose"):
        *outer, a, b = node.attrs.get("perm", range(len(shape))[::-1])
        perm, source = [*outer, b, a], m.known(node.input(0), "an operand is missing")
        is_plain = perm == sorted(perm)
        return source if is_plain else m.node("Transpose", source, attrs={"perm": perm})
    # PyTorch's dynamo exporter merges the batch with the heads while it transposes.
    reason = "the keys are not transposed"
    unmerge = m.known(maker(m, flipped, "Reshape"), reason)
    flip = m.known(maker(m, unmerge.input(0), "Transpose"), reason)
    merge = m.known(maker(m, flip.input(0), "Reshape"), reason)
    key = m.known(merge.input(0), reason)
    before = shape_of(m, key)
    m.require(flip.attrs.get("perm") == [0, 2, 1], reason)
    m.require(shape_of(m, flip.input(0))[1:] == before[-2:], reason)
    m.require(before == (*shape[:-2], shape[-1], shape[-2]), reason)
    return key


def _kept_visible(m: OnnxMatch, mask: Value, guard: Node | None) -> Value:
    """Return `mask`, adjusted so that Attention treats a fully masked row as the Softmax did.

    ONNX Runtime gives zeros for a row that has nothing above the lowest float32. Softmax gives the
    mean of V for a row of that number, so such rows are raised by one ulp. For a row of -inf it
    gives NaN, unless a `guard` turns that into zeros.
    """
    if guard:
        # The guard also gave zeros for a row with NaN or +inf in it.
        excess = m.node("ReduceSum", m.node("Relu", mask), int64([-1]))
        raised = m.node("Mul", mask, np.float32(1 - _ONE_ULP))
        is_sound = m.node("Less", excess, np.float32(np.inf))
        return m.node("Where", is_sound, raised, np.float32(-np.inf))
    # Softmax ignores what is added to a whole row, and in a row of -inf this makes NaN.
    peaks = m.node("ReduceMax", mask, int64([-1]))
    return m.node("Sub", mask, m.node("Mul", peaks, np.float32(_ONE_ULP)))


def _in_full(m: OnnxMatch, mask: Value, parts: list[Value], query: Value, value: Value) -> Value:
    """Return `mask` expanded to [queries, keys] in its last axes, as ONNX Runtime requires."""
    shapes = [shape_of(m, part) for part in parts]
    m.require(any(shapes), "the mask is a number")
    sizes = {-2: shape_of(m, query)[-2], -1: shape_of(m, value)[-2]}
    if not all(any(len(s) > 1 and s[axis] == size for s in shapes) for axis, size in sizes.items()):
        lengths = size_of(m, query, -2), size_of(m, value, -2)
        mask = m.node("Expand", mask, m.node("Concat", *lengths, attrs={"axis": 0}))
    if len(shape_of(m, query)) == max(map(len, shapes)) == 3:
        return m.node("Unsqueeze", mask, int64([1]))  # the one head
    return mask


RULES = [fuse_attention]
