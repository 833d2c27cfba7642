"""The simpler operators that ONNX Runtime's optimiser writes into models."""

from __future__ import annotations

from functools import partial, reduce

from zooport.translate.builder import any_used
from zooport.translate.onnx_to_tflite.builder import TABLE, FromOnnx
from zooport.translate.onnx_to_tflite.dense import matmul
from zooport.translate.onnx_to_tflite.functions import swish
from zooport.translate.onnx_to_tflite.norms import standardised
from zooport.translate.onnx_to_tflite.target import dims
from zooport_codecs.graph import Node


@TABLE.on("com.microsoft.Gelu|com.microsoft.BiasGelu|com.microsoft.FastGelu")
def gelu(b: FromOnnx, node: Node) -> None:
    operands, layout = b.aligned([value for value in node.inputs if value])
    x = reduce(partial(b.op, "ADD"), operands)
    b.put(node.output, b.op("GELU", x, approximate=node.op == "FastGelu"), layout)


@TABLE.on("com.microsoft.QuickGelu")
def quick_gelu(b: FromOnnx, node: Node) -> None:
    x, layout = b.as_made(node)
    b.put(node.output, swish(b, x, {"alpha": node.attrs.get("alpha", 1.702)}), layout)


@TABLE.on("com.microsoft.FusedMatMul")
def fused_matmul(b: FromOnnx, node: Node) -> None:
    moves_batch = node.attrs.get("transBatchA") or node.attrs.get("transBatchB")
    b.require(not moves_batch, "it transposes its batch")
    operands = []
    for source, flag in zip(b.inputs(node, 2), ("transA", "transB"), strict=True):
        axes = list(range(b.rank(source)))
        swapped = (*axes[:-2], *axes[-2:][::-1])
        operands.append(b.get(source, swapped if node.attrs.get(flag) else None))
    b.put(node.output, b.scaled(matmul(b, *operands), node.attrs.get("alpha", 1.0)))


@TABLE.on("com.microsoft.SkipLayerNormalization")
def skip_layer_norm(b: FromOnnx, node: Node) -> None:
    b.require(not any_used(node.outputs[1:3]), "it also gives its statistics")
    x, skip, scale = map(b.get, b.inputs(node, 3))
    total = reduce(partial(b.op, "ADD"), filter(None, (x, skip, b.optional(node, 4))))
    normal = standardised(b, total, [len(dims(total)) - 1], node.attrs.get("epsilon", 1e-12))
    result, shift = b.op("MUL", normal, scale), b.optional(node, 3)
    b.put(node.output, b.op("ADD", result, shift) if shift else result)
    for output in filter(None, node.outputs[3:]):
        b.put(output, total)
