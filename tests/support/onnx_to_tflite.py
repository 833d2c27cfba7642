"""Small ONNX models, and the comparison of their TFLite translations with ONNX Runtime."""

import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx import helper, numpy_helper

from tests.support.onnx_models import run
from zooport.dialects.tflite.runtime import TfliteProgram
from zooport.options import ModelOptions
from zooport.rewrite import Journal
from zooport.stages.stage import Resources, StageContext
from zooport.translate.onnx_to_tflite import SIGNATURE, TRANSLATOR
from zooport_codecs.formats import read_net, write_net
from zooport_codecs.formats.onnx.decode import from_proto


@dataclass(frozen=True)
class Fed:
    """An operand that is an input of the model. Any other is a constant."""

    array: np.ndarray


def w(*shape, dtype="float32", low=-2, high=2):
    rng = np.random.default_rng([*shape, len(shape)])
    return np.asarray(rng.uniform(low, high, shape)).astype(dtype)


def x(*shape, dtype="float32", low=-2, high=2, seed=0):
    numbers = np.asarray(np.random.default_rng([seed, *shape]).uniform(low, high, shape))
    return Fed(np.asarray(numbers > 0 if dtype == "bool" else numbers).astype(dtype))


def fed(numbers, dtype="int64"):
    return Fed(np.array(numbers, dtype))


@dataclass
class Case:
    op: str
    operands: tuple
    attrs: dict
    outputs: int
    opset: int

    def __str__(self):
        return "-".join([self.op, *(f"{key}={value}" for key, value in self.attrs.items())])

    def build(self, rotated=False):
        """The model and its inputs. If `rotated`, the first operand arrives in another layout."""
        nodes, names, feeds, weights = [], [], {}, []
        for index, operand in enumerate(self.operands):
            name = "" if operand is None else f"x{index}"
            names.append(name)
            if isinstance(operand, Fed) and rotated and index == 0 and operand.array.ndim > 1:
                axes = [*range(1, operand.array.ndim), 0]
                feeds["rotated"] = operand.array.transpose(np.argsort(axes)).copy()
                nodes.append(helper.make_node("Transpose", ["rotated"], [name], perm=axes))
            elif isinstance(operand, Fed):
                feeds[name] = operand.array
            elif operand is not None:
                array = np.float32(operand) if type(operand) is float else operand
                weights.append(numpy_helper.from_array(np.asarray(array), name))
        results = [f"y{index}" for index in range(self.outputs)]
        domain, _, op = self.op.rpartition(".")
        nodes.append(helper.make_node(op, names, results, domain=domain, **self.attrs))
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in feeds.items()
        ]
        outputs = list(map(helper.make_empty_tensor_value_info, results))
        graph = helper.make_graph(nodes, "case", inputs, outputs, weights)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def case(op, *operands, outputs=1, opset=21, **attrs):
    return Case(op, operands, attrs, outputs, opset)


def translate(model):
    """Return the translation of a proto, and its journal."""
    context = StageContext(ModelOptions(), Journal(), Resources(Path(), 1 << 30, 1, 60))
    net = from_proto(type(model).FromString(model.SerializeToString()))
    return TRANSLATOR.translate(net, context), context.journal


def run_tflite(net, calls, kernels=("default", "builtin")):
    """Yield the outputs of each call with each set of kernels."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "net.tflite"
        write_net(net, path)
        assert len(read_net(path).graph.nodes) == len(net.graph.nodes)
        for name in kernels:
            runtime = TfliteProgram(path, name).open(SIGNATURE)
            yield from (runtime.run(feeds) for feeds in calls)


def assert_agrees(model, *calls, absolute=0.0, tolerance=2e-5):
    """Compare the two runtimes, and return how often each operator is in the main graph."""
    expected = [run(model, feeds) for feeds in calls]
    net, _ = translate(model)
    for want, got in zip(expected * 2, run_tflite(net, calls), strict=True):
        assert got.keys() == want.keys()
        for name, array in want.items():
            assert (got[name].dtype, got[name].shape) == (array.dtype, array.shape), name
            is_float = array.dtype.kind == "f"
            peak = np.abs(array[np.isfinite(array)]).max(initial=0) if is_float else 0
            ours, theirs = got[name].astype(np.float64), array.astype(np.float64)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=absolute + tolerance * peak)
    return Counter(node.op for node in net.graph.nodes)
