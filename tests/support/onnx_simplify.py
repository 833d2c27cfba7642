"""Running the default passes on ONNX models, and checking what comes out."""

from collections import Counter

import numpy as np
import onnx

from tests.support.onnx_models import assert_same_outputs, parse, run, to_model
from zooport.options import ModelOptions
from zooport.passes.onnx.default import PASSES
from zooport_codecs.formats.onnx.decode import from_proto

SIZES = ({"a": 2, "b": 3, "c": 5}, {"a": 1, "b": 1, "c": 1}, {"a": 4, "b": 4, "c": 2})


def optimise(model, skip=()):
    """The optimised model, and how often each rule fired."""
    net = from_proto(model)
    journal = PASSES.apply(net, ModelOptions(skip_rule=tuple(skip)))
    return to_model(net), journal.rules


def operators(graph):
    """The operators at any depth, without Constants."""
    found = Counter(node.op_type for node in graph.node if node.op_type != "Constant")
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                found += operators(attribute.g)
    return found


def random_feeds(model, sizes, seed=0):
    rng, feeds = np.random.default_rng(seed), {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        data = rng.normal(size=shape) * 3
        feeds[value.name] = np.asarray(data > 0 if dtype == np.bool_ else data).astype(dtype)
    return feeds


def check(text, expected, *, opset=17, sizes=SIZES, **weights):
    """Optimise a model: `expected` operators must be left, and the outputs must stay the same."""
    source = parse(text, opset, **weights)
    result, rules = optimise(source)
    assert operators(result.graph) == Counter(expected.split())
    onnx.shape_inference.infer_shapes(result, check_type=True, strict_mode=True)
    for seed, chosen in enumerate(sizes):
        feeds = random_feeds(source, chosen, seed)
        assert_same_outputs(run(result, feeds), run(source, feeds), 1e-5)
    return rules


def check_strictly(source, sizes, tolerance=1e-4):
    """Optimise a model, which must keep its outputs at both of the runtime's levels.

    `sizes` holds the named sizes, or the inputs, of each run. The result must pass the checker.
    """
    onnx.checker.check_model(source, full_check=True)
    result, rules = optimise(source)
    onnx.checker.check_model(result, full_check=True)
    for seed, chosen in enumerate(sizes):
        are_inputs = any(isinstance(item, np.ndarray) for item in chosen.values())
        feeds = chosen if are_inputs else random_feeds(source, chosen, seed)
        expected = run(source, feeds)
        for level in (False, True):
            assert_same_outputs(run(result, feeds, optimise=level), expected, tolerance)
    return result, rules
