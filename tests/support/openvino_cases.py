"""Small OpenVINO models, each run in OpenVINO and, once translated, in ONNX Runtime."""

import tempfile
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

from tests.support.openvino_models import Ir
from tests.support.tflite_cases import X, assert_close, context_in, run_onnx
from zooport.dialects.openvino.runtime import OpenVinoProgram, load_openvino
from zooport.translate.openvino_to_onnx import TRANSLATOR
from zooport_codecs.formats import read_net, write_net
from zooport_codecs.formats.openvino.types import element_type


@cache
def core():
    return load_openvino().Core()


@dataclass(frozen=True)
class Packed:
    """A constant of a type that NumPy lacks, with random bits."""

    type: str
    shape: tuple


@dataclass(frozen=True)
class Case:
    """A layer. An operand is an input, a constant or another layer."""

    op: str
    version: int
    operands: tuple
    attrs: dict = field(default_factory=dict)
    outputs: int = 1
    tolerance: float = 2e-5

    def but(self, version=None, **attrs):
        return replace(self, version=version or self.version, attrs=self.attrs | attrs)

    def within(self, tolerance):
        return replace(self, tolerance=tolerance)

    def add_to(self, ir, specs):
        operands = [_operand(ir, item, specs) for item in self.operands]
        data = {key: _text(value) for key, value in self.attrs.items()}
        ports = [("f32", ())] * self.outputs
        return ir.multi(self.op, operands, ports, version=f"opset{self.version}", **data)

    def ir(self):
        """Return the IR, whose ports state nothing true, and its inputs."""
        ir, specs = Ir(), []
        for port in self.add_to(ir, specs):
            ir.multi("Result", [port], [])
        return ir, specs


def case(name, *operands, outputs=1, **attrs):
    """`name` is an operator, and after a dash its operator set if that is not the first."""
    op, _, version = name.partition("-")
    return Case(op, int(version or 1), operands, attrs, outputs)


def _text(value):
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else value


def _operand(ir, item, specs):
    if isinstance(item, Case):
        return item.add_to(ir, specs)[0]
    if isinstance(item, X):
        specs.append(item)
        shape = ["?" if isinstance(size, tuple) else size for size in item.shape]
        return ir.input(f"x{len(specs)}", shape, element_type(item.dtype))
    if isinstance(item, Packed):
        size = (
            load_openvino().Tensor(getattr(load_openvino().Type, item.type), item.shape).byte_size
        )
        return ir.raw(item.type, item.shape, np.random.default_rng(size).bytes(size))
    array = np.asarray(item)
    if array.dtype == np.float64:
        array = array.astype(np.float32)
    return ir.raw(element_type(array.dtype.name), array.shape, array.tobytes())


def weights(*shape, dtype="float32", low=-1, high=1):
    return np.random.default_rng(shape).uniform(low, high, shape).astype(dtype)


def translate_file(path):
    """Return the translation of an IR, and its journal."""
    context = context_in(path.parent)
    write_net(TRANSLATOR.translate(read_net(path), context), path.with_suffix(".onnx"))
    proto = onnx.load(path.with_suffix(".onnx"))
    onnx.checker.check_model(proto, full_check=True)
    return proto, context.journal


def session(proto, optimised):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimised:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    # By default, a MatMul with quantised weights rounds its other operand to int8.
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    return ort.InferenceSession(proto.SerializeToString(), options)


def assert_model_agrees(model, specs, tolerance=2e-5, calls=1):
    """Check both sizes of the inputs, with and without ONNX Runtime's optimisations."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "net.xml"
        load_openvino().save_model(model, path, compress_to_fp16=False)
        proto, journal = translate_file(path)
        runtimes = [session(proto, optimised) for optimised in (False, True)]
        source = OpenVinoProgram(path, integer_kernels=False).open()
        for trial in (0, 1) if calls == 1 else (0,):
            rng, names = np.random.default_rng(trial), [port.name for port in source.inputs]
            feeds = [[spec.sample(trial, rng) for spec in specs] for _ in range(calls)]
            expected = [source.run(dict(zip(names, feed, strict=True))) for feed in feeds]
            for runtime in runtimes:
                for ours, theirs in zip(run_onnx(runtime, journal, feeds), expected, strict=True):
                    for got, wanted in zip(ours, theirs.values(), strict=True):
                        assert_close(got, wanted, tolerance=tolerance)
    return proto, journal


def assert_agrees(layer):
    """OpenVINO first writes the model again, with the types and shapes that it infers."""
    ir, specs = layer.ir()
    with tempfile.TemporaryDirectory() as folder:
        model = core().read_model(ir.write(folder))
        return assert_model_agrees(model, specs, layer.tolerance)[0]
