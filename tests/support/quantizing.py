"""Small models to quantise, their samples, and ways to look at the results."""

import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime

from tests.support.nets import through_document
from tests.support.onnx_models import parse, run, to_model
from zooport.options import ModelOptions
from zooport.quantize.quantizer import quantize
from zooport.rewrite import Journal
from zooport_codecs.formats.onnx.decode import from_proto


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def weight(*shape, depth=None, seed=0):
    """Weights that keep the size of their inputs."""
    return normal(*shape, seed=seed) / np.float32(np.sqrt(depth or shape[0]))


def mlp(opset=17):
    return parse(
        """g (float[batch, 6, 128] x) => (float[batch, 6, 64] y) {
            [up] a = MatMul(x, w1) b = Add(a, b1) c = Relu(b)
            [middle] d = MatMul(c, w2) e = Tanh(d)
            [down] y = MatMul(e, w3) }""",
        opset=opset,
        w1=weight(128, 256),
        b1=normal(256) / 4,
        w2=weight(256, 128),
        w3=weight(128, 64),
    )


def rows(count=32, seed=1):
    return {"x": normal(count, 6, 128, seed=seed)}


def resnet():
    """A stem, a residual block with a depthwise convolution, and a classifier."""
    sizes = np.logspace(-1, 1, 16, dtype=np.float32)  # of the stem's channels
    return parse(
        """g (float[batch, 3, 16, 16] x) => (float[batch, 40] logits) {
            [stem] a = Conv <pads = [1, 1, 1, 1]> (x, k1, b1) b = Relu(a)
            c = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (b)
            [expand] d = Conv(c, k2) e = Clip(d, zero, six)
            [depthwise] f = Conv <group = 32, pads = [1, 1, 1, 1]> (e, k3) h = Relu(f)
            [project] i = Conv(h, k4) j = Add(i, c) k = Relu(j)
            [last] l = Conv(k, k5) m = Relu(l) n = GlobalAveragePool(m) o = Flatten(n)
            [head] logits = Gemm <transB = 1> (o, w, b2) }""",
        k1=weight(16, 3, 3, 3, depth=27) * sizes[:, None, None, None],
        b1=normal(16) * sizes / 4,
        k2=weight(32, 16, 1, 1, depth=4) / sizes[:, None, None],
        k3=weight(32, 1, 3, 3, depth=9),
        k4=weight(16, 32, 1, 1, depth=128) * sizes[:, None, None, None],
        k5=weight(32, 16, 3, 3, depth=144) / sizes[:, None, None],
        w=weight(40, 32, depth=32),
        b2=normal(40) / 4,
        zero=np.float32(0),
        six=np.float32(6),
    )


def images(count=32, seed=1):
    return {"x": normal(count, 3, 16, 16, seed=seed)}


def embedder():
    return parse(
        """g (int64[batch, length] ids) => (float[batch, length, 48] y) {
            [words] a = Gather(table, ids) [layer] y = MatMul(a, w) }""",
        table=normal(500, 72) + 3 * normal(72),
        w=weight(72, 48),
    )


def tokens(count=32, seed=1):
    return {"ids": np.random.default_rng(seed).integers(500, size=(count, 8))}


class Quantized(NamedTuple):
    model: onnx.ModelProto
    journal: Journal

    @property
    def details(self):
        return self.journal.details["quantization"]

    @property
    def precisions(self):
        return {name: layer["precision"] for name, layer in self.details["layers"].items()}


def quantized(model, samples=None, kind="int8", samples_file=None, **options):
    """The result, after a trip through a graph document and ONNX's checker."""
    journal = Journal()
    with tempfile.TemporaryDirectory() as scratch:
        if samples is not None:
            samples_file = f"{scratch}/given.npz"
            np.savez(samples_file, **samples)
        settings = ModelOptions(
            quantize=kind, samples=samples_file and str(samples_file), **options
        )
        net = quantize(from_proto(model), settings, journal, Path(scratch), {})
    result = to_model(through_document(net))
    onnx.checker.check_model(result, full_check=True)
    return Quantized(result, journal)


def deployed(model, save_to=None):
    """A session with the runtime's default optimisations, which bring in its integer kernels."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.optimized_model_filepath = str(save_to or "")
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def kernels(model, tmp_path):
    deployed(model, tmp_path / "optimised.onnx")
    return Counter(node.op_type for node in onnx.load(tmp_path / "optimised.onnx").graph.node)


def relative(got, want):
    return np.linalg.norm(got.astype(float) - want) / np.linalg.norm(want.astype(float))


def error(result, source, feeds):
    """The relative L2 error of the first output."""
    return relative(deployed(result).run(None, feeds)[0], next(iter(run(source, feeds).values())))
