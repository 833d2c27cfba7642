"""Rules that precompute on the weights what the net would do at every load or run."""

from __future__ import annotations

import numpy as np

from zooport.dialects.openvino.dialect import FLOATS, OpenVinoMatch
from zooport.passes.scaling import scaled
from zooport.rewrite import const, op, rule
from zooport_codecs.graph import Array, ArrayTensor, Node, Tensor, Value, derived

MAX_RANGE_ELEMENTS = 1 << 22  # ranges are held in memory, unlike the weights
# A zero point this close to an integer is that integer, up to the rounding of its range.
_WHOLE = 2.0**-15
# The runtime carries integers through these, from a FakeQuantize to the layer that multiplies.
_KEEP_QUANTISED = {
    *("AvgPool", "Concat", "Convert", "Gather", "MaxPool", "Multiply", "ReduceMean", "ReLU"),
    *("Reshape", "Split", "Squeeze", "StridedSlice", "Transpose", "Unsqueeze", "VariadicSplit"),
}
_FARTHEST = 32
_NUMPY = {"auto_broadcast": "numpy"}


@rule(op("FakeQuantize", *map(const, ("x", "in_low", "in_high", "out_low", "out_high"))))
def compress_fake_quantize(
    m: OpenVinoMatch, x: Tensor, in_low: Tensor, in_high: Tensor, out_low: Tensor, out_high: Tensor
) -> Value:
    """Store weights under a FakeQuantize as int8 or int4, with a zero point and a scale."""
    name, ranges = m.root.name, (in_low, in_high, out_low, out_high)
    text = str(m.root.attrs.get("levels", "")).strip()
    levels = int(text) if text.isdecimal() and len(text) < 10 else 0
    m.require(2 < levels <= 256, "the levels do not suit int4 or int8")
    m.require(x.dtype in FLOATS and m.root.output.dtype == x.dtype, "the weights are not floats")
    m.require(all(r.dtype == x.dtype for r in ranges), "a range is not of the weights' type")
    m.require(_broadcasts(m.root, x.shape, *ranges), "a range does not broadcast to the weights")
    size = np.prod(np.broadcast_shapes(*(r.shape for r in ranges)))
    m.require(size <= MAX_RANGE_ELEMENTS, "the ranges are too large")
    m.require(all(np.isfinite(r.numpy()).all() for r in ranges), "a range is not finite")
    m.require(not any(np.isnan(block).any() for block in x.blocks()), "a weight is NaN")

    # In float16, rounding the scale would move the weights by as much as an eighth of a level.
    wide = "float32" if x.dtype == "float16" else x.dtype
    lowest = -(levels // 2)
    low, high = (r.numpy().astype(np.float64) for r in (out_low, out_high))
    flat = low == high  # no step to scale, so such a channel is (1 - 0) * low
    with np.errstate(all="ignore"):
        scale = np.where(flat, low, (high - low) / (levels - 1))
        zero = np.where(flat, 0, lowest - low / scale)
        zero = np.where(abs(zero - zero.round()) < _WHOLE, zero.round() + 0, zero).astype(wide)
        scale = scale.astype(wide)
    normal = flat | (abs(scale) >= np.finfo(wide).tiny)
    m.require((normal & np.isfinite(scale) & np.isfinite(zero)).all(), "the scale is out of range")
    m.require(
        (zero == zero.round()).all() or not _feeds_integer_matmul(m.root.output),
        "the runtime's integer MatMul would round the zero point",
    )

    def quantised(x: Array, low: Array, high: Array, flat: Array) -> Array:
        x, low, high = x.astype(wide), low.astype(wide), high.astype(wide)
        level = np.rint((x - low) / (high - low) * (levels - 1))
        level = np.where(x > np.maximum(low, high), levels - 1, level)
        level = np.where(x <= np.minimum(low, high), 0, level)
        return np.where(flat, 1, level + lowest).astype(np.int8)

    def step(kind: str, *inputs: Value, dtype: str = wide) -> Value:
        attrs = {"destination_type": f"f{dtype[5:]}"} if kind == "Convert" else _NUMPY.copy()
        like = Node(kind, name=f"{name}/{kind.lower()}", version="opset1")
        result = m.node(kind, *inputs, attrs=attrs, like=like)
        result.name, result.dtype, result.shape = like.name, dtype, x.shape
        return result

    narrow = "int4" if levels <= 16 else "int8"
    q = derived.elementwise(quantised, narrow, x, in_low, in_high, ArrayTensor(flat))
    y = step("Convert", m.const(q, f"{name}/quantized"))
    if zero.any():
        y = step("Subtract", y, m.const(zero, f"{name}/zero_point"))
    y = step("Multiply", y, m.const(scale, f"{name}/scale"))
    return _named_as_root(m, y if wide == x.dtype else step("Convert", y, dtype=x.dtype))


@rule(
    op(
        "Multiply",
        op("Convolution|GroupConvolution", "x", "weights", name="conv"),
        const("scale"),
        commutes=True,
    )
)
def fold_multiply_into_convolution(
    m: OpenVinoMatch, conv: Node, x: Value, weights: Value, scale: Tensor
) -> Value:
    """Fold a factor for each output channel into the weights of the convolution before it."""
    w = m.known(weights.const, "the weights are not stored as they are used")
    m.require(w.dtype in ("float32", "float64"), "the scaled weights would be rounded")
    m.require(scale.dtype == w.dtype, "the factor is not of the weights' type")
    m.require(len(weights.uses) == 1 and not weights.is_exposed, "the weights are shared")
    channels = w.shape[:2] if conv.op == "GroupConvolution" else w.shape[:1]
    spatial = len(w.shape) - len(channels) - 1
    per_channel = (1, int(np.prod(channels)), *[1] * spatial)
    m.require(spatial > 0 and _broadcasts(m.root, per_channel, scale), "not a factor per channel")
    m.require(np.isfinite(scale.numpy()).all(), "the factor is not finite")
    factor = np.broadcast_to(scale.numpy(), per_channel).reshape(*channels, *[1] * (spatial + 1))
    m.require(w.size, "the weights are empty")
    folded = m.const(scaled(m, w, factor), weights.name)
    return _named_as_root(m, m.node(conv.op, x, folded, like=conv))


def _feeds_integer_matmul(weights: Value) -> bool:
    """Return whether a MatMul multiplies `weights` by a quantised value, even indirectly."""
    pending = [weights]
    while pending:
        for node, index in pending.pop().uses:
            if node.op in _KEEP_QUANTISED and index == 0:
                pending += filter(None, node.outputs)
            elif node.op == "MatMul" and index < 2 and _is_quantised(node.input(1 - index)):
                return True
    return False


def _is_quantised(value: Value | None) -> bool:
    node = value.producer if value else None
    for _ in range(_FARTHEST):
        if node is None or node.op not in _KEEP_QUANTISED:
            return node is not None and node.op == "FakeQuantize"
        source = node.input(0)
        node = source.producer if source else None
    return True


def _broadcasts(node: Node, shape: tuple[int, ...], *tensors: Tensor) -> bool:
    """Return whether `node` broadcasts each tensor to `shape` as NumPy does, without growing it."""
    if str(node.attrs.get("auto_broadcast", "numpy")).lower() not in ("numpy", "none"):
        return False
    return all(
        len(tensor.shape) <= len(shape)
        and all(n in (1, size) for n, size in zip(tensor.shape[::-1], shape[::-1], strict=False))
        for tensor in tensors
    )


def _named_as_root(m: OpenVinoMatch, result: Value) -> Value:
    """Give `result`'s producer the root's name, which in IR v10 also names the model's output."""
    assert result.producer is not None
    result.producer.name = m.root.name
    return result
