"""Building, running and comparing ONNX models with ONNX's own libraries."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from google.protobuf.message import Message
from onnx import TensorProto, numpy_helper

from zooport_codecs.formats.onnx.encode import to_proto
from zooport_codecs.graph import inline_composites


def parse(graph, opset=17, ir_version=10, **weights):
    """A model from ONNX's text syntax, with arrays as further initializers."""
    header = f'<ir_version: {ir_version}, opset_import: ["" : {opset}]>'
    model = onnx.parser.parse_model(graph if graph.lstrip()[0] == "<" else f"{header}\n{graph}")
    for name, array in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


def to_model(net):
    """The whole model in memory. This uses `net` up."""
    inline_composites(net)
    return to_proto(net, large_bytes=float("inf")).model


def run(model, feeds, optimise=False):
    """The outputs of a proto or a file by name, from ONNX Runtime, by default unoptimised."""
    options = onnxruntime.SessionOptions()
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    data = model.SerializeToString() if isinstance(model, Message) else str(model)
    session = onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))


def assert_same_outputs(actual, expected, tolerance=None):
    assert list(actual) == list(expected)
    for name, want in expected.items():
        got = actual[name]
        assert (got.dtype, got.shape) == (want.dtype, want.shape), name
        if want.dtype.kind == "f":
            limit = tolerance or (1e-2 if want.dtype == np.float16 else 1e-4)
            np.testing.assert_allclose(got, want, rtol=limit, atol=limit, err_msg=name)
        else:
            np.testing.assert_array_equal(got, want, err_msg=name)


def recorded_runs(path):
    """The (inputs, outputs) pairs in the .npz beside a trap."""
    with np.load(path.with_suffix(".npz")) as arrays:
        parts = {}
        for key in arrays:
            part, name = key.split(":", 1)
            parts.setdefault(part, {})[name] = arrays[key]
    numbers = [part.removeprefix("out") for part in parts if part.startswith("out")]
    return [(parts.get(f"in{i}", {}), parts[f"out{i}"]) for i in numbers]


def with_raw_tensors(message):
    """`message`, changed so that models that differ only in how tensors are stored are equal."""
    if isinstance(message, TensorProto):
        if message.data_type != TensorProto.STRING:
            raw = numpy_helper.from_array(numpy_helper.to_array(message)).raw_data
            for field in ("float", "double", "int32", "int64", "uint64", "external"):
                message.ClearField(f"{field}_data")
            message.ClearField("data_location")
            message.raw_data = raw
        return message
    for field, value in message.ListFields():
        if field.message_type:
            for item in [value] if isinstance(value, Message) else value:
                with_raw_tensors(item)
    return message
