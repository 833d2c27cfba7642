"""Converting between MatMul and Gemm, to whichever takes fewer nodes."""

from __future__ import annotations

from zooport.dialects.onnx.dialect import OnnxMatch
from zooport.passes.onnx.fusions.patterns import add, fits_into
from zooport.passes.onnx.fusions.weights import FLOATS
from zooport.passes.onnx.simplify.opset_forms import maker, shape_of
from zooport.rewrite import Replacement, const, either, op, optional, rule
from zooport_codecs.graph import Node, Tensor, Value


def _require_matrices(m: OnnxMatch, a: Value, b: Value) -> None:
    m.require(len(shape_of(m, a)) == len(shape_of(m, b)) == 2, "Gemm needs rank 2")
    m.require(m.dialect.dtype(a) in FLOATS, "runtimes have no Gemm for the type")
    quantised = maker(m, a, "DequantizeLinear") or maker(m, b, "DequantizeLinear")
    m.require(not quantised, "runtimes look for the quantised MatMul")


@rule(add(op("MatMul|Gemm", "a", "b", name="product"), "c"))
def fuse_gemm(m: OnnxMatch, product: Node, a: Value, b: Value, c: Value) -> Replacement:
    """Turn the product of two matrices, plus a term, into Gemm."""
    _require_matrices(m, a, b)
    m.require(c is not product.output, "the term is the product")
    m.require(fits_into(shape_of(m, c), shape_of(m, product.output)), "the term may be larger")
    attrs = {name: attr for name, attr in product.attrs.items() if name != "beta"}
    return m.node("Gemm", a, b, c, attrs=attrs, like=product)


_FLIPPED = op("Transpose", "x", name="flip")


@rule(
    either(
        op("MatMul|Gemm", either(_FLIPPED, name="a"), "b", ...),
        op("MatMul|Gemm", "a", either(_FLIPPED, name="b"), ...),
    )
)
def fold_transpose_into_gemm(m: OnnxMatch, a: Value, b: Value, x: Value, flip: Node) -> Replacement:
    """Let Gemm transpose an operand itself."""
    _require_matrices(m, a, b)
    m.require(flip.attrs.get("perm", [1, 0]) == [1, 0], "the Transpose does nothing")
    m.require(m.root.input(2) or m.dialect.opset >= 11, "Gemm needs a bias before opset 11")
    attrs, inputs = dict(m.root.attrs), list(m.root.inputs)
    for index, flag in enumerate(("transA", "transB")):
        if inputs[index] is flip.output:
            inputs[index], attrs[flag] = x, int(not attrs.get(flag))
    return m.node("Gemm", *inputs, attrs=attrs, like=m.root)


_ON_ROWS = op("Gemm", op("Reshape|Flatten", "x", ...), "w", optional(const("bias")), name="gemm")


@rule(op("Reshape", _ON_ROWS, ...))
def unflatten_gemm(
    m: OnnxMatch, x: Value, w: Value, bias: Tensor | None, gemm: Node
) -> Replacement:
    """Use MatMul where a tensor is flattened for a Gemm and then given its shape back."""
    plain = all(gemm.attrs.get(name, 1) == 1 for name in ("alpha", "beta"))
    m.require(plain and not gemm.attrs.get("transA") and not gemm.attrs.get("transB"), "not plain")
    before, (depth, width) = shape_of(m, x), shape_of(m, w, 2)
    m.require(len(before) > 2 and before[-1:] == (depth,), "the rows are not the last axis")
    m.require(shape_of(m, m.root.output) == (*before[:-1], width), "the shape changes")
    m.require(not bias or fits_into(bias.shape, (1, width)), "the bias varies by row")
    product = m.node("MatMul", x, w, attrs={}, like=gemm)
    return m.node("Add", product, gemm.input(2)) if bias else product


RULES = [fuse_gemm, fold_transpose_into_gemm, unflatten_gemm]
