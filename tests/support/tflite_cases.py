"""Small TFLite models, each run in LiteRT and, once translated, in ONNX Runtime."""

import tempfile
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from ai_edge_litert import schema_py_generated as tfl
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.support.tflite_models import Builder, pack, quant
from zooport.options import ModelOptions
from zooport.rewrite import Journal
from zooport.stages.stage import Resources, StageContext
from zooport.translate.tflite_to_onnx import TRANSLATOR
from zooport_codecs.formats import read_net, write_net

SAME, VALID = tfl.Padding.SAME, tfl.Padding.VALID
RESOURCE = tfl.TensorType.RESOURCE
RELU, RELU1, RELU6, TANH = 1, 2, 3, 4

# The tables of options whose names do not follow from their operators'.
_OPTIONS = {
    "Pool2D": "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "Conv3D": "CONV_3D_TRANSPOSE",
    "Reducer": "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL",
    "L2Norm": "L2_NORMALIZATION",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
}


def options_table(op, fields):
    """Return the options of `op`. `act` is short for the fused activation."""
    name = next((name for name, ops in _OPTIONS.items() if op in ops.split()), op.replace("_", ""))
    kind = next((k for k in dir(tfl) if k.lower() == f"{name.lower()}optionst"), None)
    fields = {
        key.replace("act", "fusedActivationFunction", key == "act"): v for key, v in fields.items()
    }
    return getattr(tfl, kind)(**fields) if kind or fields else None


@dataclass(frozen=True)
class X:
    """An input. A size is free if it is a pair, whose two numbers are tried."""

    shape: tuple = ()
    dtype: str = "float32"
    low: float = -3
    high: float = 3
    q: tuple | None = None  # scale and zero point
    value: object = None

    def sample(self, trial, rng):
        if self.value is not None:
            return np.asarray(self.value, self.dtype)
        shape = [size[trial] if isinstance(size, tuple) else size for size in self.shape]
        if self.q:
            limits = np.iinfo(self.dtype)
            return rng.integers(limits.min, limits.max, shape, self.dtype, endpoint=True)
        if self.dtype == "bool":
            return np.asarray(rng.random(shape) < 0.5)
        return np.asarray(rng.uniform(self.low, self.high, shape)).astype(self.dtype)


def given(value, dtype="int32"):
    """Return an input that always has this value, which the translation cannot know."""
    return X(np.shape(value), dtype, value=value)


@dataclass(frozen=True)
class Q:
    """A quantised constant."""

    array: np.ndarray
    scale: object
    zero_point: int = 0
    axis: int = 0


@dataclass(frozen=True)
class State:
    """A variable tensor."""

    shape: tuple
    dtype: str = "float32"
    q: tuple | None = None


@dataclass(frozen=True)
class T:
    """A tensor of the model that is being built."""

    index: int


class Model(Builder):
    """Builds a model without stating its shapes, which `state_shapes` learns from LiteRT."""

    def __init__(self):
        super().__init__()
        self.specs = []
        self.kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES

    def operand(self, item):
        """Return the index of an operand. Plain integers become int32, and floats float32."""
        if item is None:
            return -1
        if isinstance(item, T):
            return item.index
        if isinstance(item, Q):
            return self.const(
                item.array, quantization=quant(item.scale, item.zero_point, item.axis)
            )
        if not isinstance(item, X | State):
            array = np.asarray(item)
            narrow = {"i": np.int32, "f": np.float32}.get(array.dtype.kind, array.dtype)
            return self.const(
                array if isinstance(item, np.ndarray | np.generic) else array.astype(narrow)
            )
        quantization = item.q and quant(*item.q)
        if isinstance(item, State):
            return self.tensor(item.shape, item.dtype, quantization=quantization, isVariable=True)
        if self.graph is self.model.subgraphs[0]:
            self.specs.append(item)
        shape = [-1 if isinstance(size, tuple) else size for size in item.shape]
        return self.input(shape, item.dtype, quantization=quantization, hasRank=True)

    def take(self, item):
        return T(self.operand(item))

    def add(self, op, *operands, out=None, q=None, shape=(), custom=None, version=1, **options):
        """Add an operator. `out` is the type of its result, or a list for several."""
        inputs = list(map(self.operand, operands))
        if out is None:
            out = next(k for k, v in vars(tfl.TensorType).items() if v == self.type_of(inputs[0]))
        types = out if isinstance(out, list) else [out]
        outputs = [
            self.tensor(
                list(shape), dtype, quantization=q and quant(*q) if _is_narrow(dtype) else None
            )
            for dtype in types
        ]
        if custom is None:
            table = options_table(op, options)
            if kind := getattr(tfl.BuiltinOptions2, type(table).__name__[:-1], None):
                second = {"builtinOptions2Type": kind, "builtinOptions2": table}
                self.operator(op, inputs, outputs, **second)
            else:
                self.operator(op, inputs, outputs, table, version)
        else:
            self.operator("CUSTOM", inputs, outputs, custom=op, customOptions=list(custom))
        results = list(map(T, outputs))
        return results if isinstance(out, list) else results[0]

    def type_of(self, index):
        return self.graph.tensors[index].type

    def returns(self, *results):
        self.graph.outputs = [result.index for result in results]

    def feeds(self, trial):
        rng = np.random.default_rng(trial)
        return [spec.sample(trial, rng) for spec in self.specs]

    def run(self, *calls):
        """Return the interpreter after the calls, and the outputs of each."""
        interpreter = Interpreter(
            model_content=pack(self.model),
            experimental_op_resolver_type=self.kernels,
            num_threads=1,
        )
        inputs = [details["index"] for details in interpreter.get_input_details()]
        for index, array in zip(inputs, calls[0], strict=True):
            interpreter.resize_tensor_input(index, array.shape)
        interpreter.allocate_tensors()
        results = []
        for feeds in calls:
            for index, array in zip(inputs, feeds, strict=True):
                interpreter.set_tensor(index, array)
            interpreter.invoke()
            outputs = interpreter.get_output_details()
            results.append([interpreter.get_tensor(details["index"]) for details in outputs])
        return interpreter, results

    def state_shapes(self):
        """State the main graph's shapes as a converter would, with -1 where they vary."""
        main = self.model.subgraphs[0]
        first, second = (
            {d["index"]: d["shape"] for d in self.run(self.feeds(trial))[0].get_tensor_details()}
            for trial in (0, 1)
        )
        for index in {index for operator in main.operators for index in operator.outputs}:
            if not len(main.tensors[index].shape) and main.tensors[index].type != RESOURCE:
                signature = np.where(first[index] == second[index], first[index], -1).tolist()
                main.tensors[index].shape = [abs(size) for size in signature]
                main.tensors[index].shapeSignature = signature
                main.tensors[index].hasRank = True


def _is_narrow(dtype):
    return dtype.lower() in ("int8", "uint8", "int16")


def context_in(folder, **options):
    return StageContext(ModelOptions(**options), Journal(), Resources(folder, 1 << 30, 1, 60))


def op_counts(proto):
    return Counter(node.op_type for node in proto.graph.node)


def translate(model, **options):
    """Return the translation of a built model, and its journal."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "net.tflite").write_bytes(pack(model.model))
        context = context_in(folder, **options)
        write_net(
            TRANSLATOR.translate(read_net(folder / "net.tflite"), context), folder / "net.onnx"
        )
        proto = onnx.load(folder / "net.onnx")
    onnx.checker.check_model(proto, full_check=True)
    return proto, context.journal


def session(proto, optimised=False, saved_as=None):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    levels = ort.GraphOptimizationLevel
    options.graph_optimization_level = (
        levels.ORT_ENABLE_ALL if optimised else levels.ORT_DISABLE_ALL
    )
    if saved_as:
        options.optimized_model_filepath = str(saved_as)
    return ort.InferenceSession(proto.SerializeToString(), options)


def run_onnx(runtime, journal, calls):
    """Return the outputs of each call. The state that one call returns is given to the next."""
    state, results = {}, []
    for feeds in calls:
        named = {port.name: x for port, x in zip(runtime.get_inputs(), feeds, strict=True)}
        names = [port.name for port in runtime.get_outputs()]
        outputs = dict(zip(names, runtime.run(None, named | state), strict=True))
        state = {taken: outputs.pop(returned) for taken, returned in journal.correspondence.state}
        results.append(list(outputs.values()))
    return results


def assert_agrees(model, steps=1, tolerance=2e-5, calls=1, states_shapes=True):
    """Check both sizes of the inputs, with and without ONNX Runtime's optimisations."""
    if states_shapes:
        model.state_shapes()
    proto, journal = translate(model)
    main = model.model.subgraphs[0]
    are_quantised = [main.tensors[index].quantization is not None for index in main.outputs]
    runtimes = [session(proto), session(proto, optimised=True)]
    for trial in (0, 1):
        rng = np.random.default_rng(trial)
        feeds = [[spec.sample(trial, rng) for spec in model.specs] for _ in range(calls)]
        _, expected = model.run(*feeds)
        for runtime in runtimes:
            for ours, theirs in zip(run_onnx(runtime, journal, feeds), expected, strict=True):
                for got, wanted, is_quantised in zip(ours, theirs, are_quantised, strict=True):
                    assert_close(got, wanted, steps if is_quantised else 0, tolerance)
    return proto, journal


def assert_close(got, wanted, steps=0, tolerance=2e-5):
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    if wanted.dtype.kind == "f":
        margin = tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=margin)
    else:
        np.testing.assert_allclose(
            got.astype(np.int64), wanted.astype(np.int64), atol=steps, rtol=0
        )


@dataclass(frozen=True)
class Case:
    """One operator with its operands. `options` go to `Model.add`."""

    op: str
    operands: tuple
    options: dict = field(default_factory=dict)
    limits: dict = field(default_factory=dict)  # for `assert_agrees`

    def within(self, **limits):
        return replace(self, limits=limits)

    def quantised(self, q=(0.03, -7), dtype="int8", out=None):
        """Return the case with quantised inputs, and a result that is quantised as `out` says."""
        operands = [
            replace(x, dtype=dtype, q=q) if isinstance(x, X) and x.dtype == "float32" else x
            for x in self.operands
        ]
        types = self.options.get("out", "float32")
        if isinstance(types, list):
            types = [kind.replace("float32", dtype) for kind in types]
        else:
            types = types.replace("float32", dtype)
        return replace(
            self, operands=tuple(operands), options=self.options | {"q": out or q, "out": types}
        )

    @property
    def has_images(self):
        return any(map(_is_image, self.operands))

    def build(self, after_pool=False):
        """Return the model. A pool of one pixel changes no image, but makes ONNX transpose it."""
        model, operands = Model(), list(self.operands)
        if after_pool:
            index = next(i for i, x in enumerate(operands) if _is_image(x))
            operands[index] = pooled(model, operands[index])
        results = model.add(self.op, *operands, **self.options)
        model.returns(*results if isinstance(results, list) else [results])
        return model


def case(op, *operands, **options):
    return Case(op, operands, options)


def _is_image(x):
    return isinstance(x, X) and len(x.shape) == 4 and (x.dtype == "float32" or x.q is not None)


def pooled(model, x):
    window = {"strideW": 1, "strideH": 1, "filterWidth": 1, "filterHeight": 1}
    return model.add("MAX_POOL_2D", x, q=getattr(x, "q", None), **window)
