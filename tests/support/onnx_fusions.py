"""Checking a fusion against ONNX Runtime."""

import re
from dataclasses import dataclass

import numpy as np
import onnx

from tests.support.onnx_models import assert_same_outputs, parse, run, to_model
from zooport.passes.onnx.default import PASSES
from zooport.rewrite import Journal
from zooport_codecs.formats.onnx.decode import from_proto


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


@dataclass
class Outcome:
    model: onnx.ModelProto
    journal: Journal

    @property
    def ops(self):
        return [node.op_type for node in self.model.graph.node]

    def declined(self, rule, reason):
        return not self.journal.rules[rule] and self.journal.declined[rule, reason] > 0


def optimised(inputs, body, opset=17, outputs="y", feeds=None, **weights):
    """The default passes on a graph in ONNX's text syntax, whose outputs they must keep.

    In `body`, `#0.5` is a constant of the first input's type and `#[1, 2]` is one of int64.
    Inputs that `feeds` leaves out are random, with 2 and then 5 for each named size.
    """
    kind = inputs.partition("[")[0]
    dtype = {"float": "float32", "double": "float64"}.get(kind, kind)

    def constant(match):
        name, text = f"literal{len(weights)}", match[1]
        is_list = text[0] == "["
        weights[name] = np.int64(text[1:-1].split(",")) if is_list else np.array(text).astype(dtype)
        return name

    body = re.sub(r"#(\[.*?\]|[-\w.]+)", constant, body)
    results = ", ".join(f"{kind}[] {name}" for name in outputs.split())
    model = parse(f"graph ({inputs}) => ({results}) {{ {body} }}", opset, **weights)
    net = from_proto(model)
    journal = PASSES.apply(net)
    result = to_model(net)
    for size in (2, 5):
        feed = {x.name: _random(x, size, seed) for seed, x in enumerate(model.graph.input)}
        feed |= feeds or {}
        assert_same_outputs(run(result, feed), run(model, feed))
    return Outcome(result, journal)


def _random(value, size, seed):
    tensor = value.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return normal(*(dim.dim_value or size for dim in tensor.shape.dim), dtype=dtype, seed=seed)
