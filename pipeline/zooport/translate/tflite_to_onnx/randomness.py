"""Operators that draw random numbers."""

from __future__ import annotations

import numpy as np

from zooport.translate.onnx_builder import OTHER_GENERATOR
from zooport.translate.tflite_to_onnx.builder import TABLE, FromTflite
from zooport_codecs.graph import Node


@TABLE.on("RANDOM_UNIFORM|RANDOM_STANDARD_NORMAL")
def random_numbers(b: FromTflite, node: Node) -> None:
    b.warn(OTHER_GENERATOR)
    template = b.op("Expand", np.float32(0), b.indices(*b.inputs(node, 1)))
    op = "RandomUniformLike" if node.op == "RANDOM_UNIFORM" else "RandomNormalLike"
    b.put(node.output, b.op(op, template))


@TABLE.on("MULTINOMIAL")
def multinomial(b: FromTflite, node: Node) -> None:
    b.warn(OTHER_GENERATOR)
    logits, count = b.inputs(node, 2)
    samples = b.op("Multinomial", b.get(logits), sample_size=b.integer(count, "number of samples"))
    b.put(node.output, b.cast(samples, node.output.dtype))
