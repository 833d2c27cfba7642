"""TFLite models made, read and run by ai-edge-litert alone, to check our codec against."""

import io
import zipfile
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as tfl


def weights(*shape, seed=0):
    return np.random.default_rng(seed).normal(0, 0.3, shape).astype(np.float32)


def quant(scale, zero_point=0, axis=0):
    scales = np.atleast_1d(np.float32(scale))
    zeros = np.broadcast_to(np.int64(zero_point), scales.shape).copy()
    return tfl.QuantizationParametersT(scale=scales, zeroPoint=zeros, quantizedDimension=axis)


class Builder:
    """Tensors are their indices in the current subgraph."""

    def __init__(self):
        self.model = tfl.ModelT(3, [], [], buffers=[tfl.BufferT()])
        self.subgraph("main")

    def subgraph(self, name):
        self.graph = tfl.SubGraphT([], [], [], [], name)
        self.model.subgraphs.append(self.graph)

    def buffer(self, data):
        self.model.buffers.append(tfl.BufferT(np.frombuffer(data, np.uint8)))
        return len(self.model.buffers) - 1

    def tensor(self, shape, dtype="float32", name=None, **fields):
        """A size of -1 is dynamic."""
        index = len(self.graph.tensors)
        if shape is not None and -1 in shape:
            fields["shapeSignature"], shape = shape, [abs(size) for size in shape]
        kind = getattr(tfl.TensorType, dtype.upper())
        name = f"t{index}" if name is None else name
        self.graph.tensors.append(tfl.TensorT(shape, kind, name=name, **fields))
        return index

    def input(self, shape, dtype="float32", **fields):
        self.graph.inputs.append(self.tensor(shape, dtype, **fields))
        return self.graph.inputs[-1]

    def const(self, array, **fields):
        array = np.asarray(array)
        number = self.buffer(array.tobytes())
        return self.tensor(list(array.shape), array.dtype.name, buffer=number, **fields)

    def operator(self, op, inputs, outputs, options=None, version=1, custom=None, **fields):
        number = getattr(tfl.BuiltinOperator, op)
        code = tfl.OperatorCodeT(min(number, 127), custom, version, number)
        known = [vars(other) for other in self.model.operatorCodes]
        if vars(code) not in known:
            self.model.operatorCodes.append(code)
            known.append(vars(code))
        if options is not None:
            kind = getattr(tfl.BuiltinOptions, type(options).__name__[:-1])
            fields.update(builtinOptionsType=kind, builtinOptions=options)
        operator = tfl.OperatorT(known.index(vars(code)), inputs, outputs, **fields)
        self.graph.operators.append(operator)

    def op(self, op, inputs, shape, options=None, dtype="float32", **fields):
        """The result of an operator; `fields` are the result's."""
        result = self.tensor(shape, dtype, **fields)
        self.operator(op, inputs, [result], options)
        return result

    def dense(self, x, shape, seed=0, bias=True, activation=0):
        w = self.const(weights(shape[-1], self.graph.tensors[x].shape[-1], seed=seed))
        b = self.const(weights(shape[-1], seed=seed + 1)) if bias else -1
        return self.op("FULLY_CONNECTED", [x, w, b], shape, tfl.FullyConnectedOptionsT(activation))

    def metadata(self, name, data):
        self.model.metadata = [*(self.model.metadata or ()), tfl.MetadataT(name, self.buffer(data))]

    def signature(self, key, inputs, outputs):
        maps = ([tfl.TensorMapT(*pair) for pair in side.items()] for side in (inputs, outputs))
        signature = tfl.SignatureDefT(*maps, key, len(self.model.subgraphs) - 1)
        self.model.signatureDefs = [*(self.model.signatureDefs or ()), signature]
        self.graph.outputs = list(outputs.values())

    def save(self, path, *outputs):
        self.graph.outputs = list(outputs) or self.graph.outputs
        path.write_bytes(pack(self.model))
        return path


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def unpack(path):
    return tfl.ModelT.InitFromPackedBuf(Path(path).read_bytes(), 0)


def write_sample(folder):
    """A dense layer with 4 KiB of weights, and a RELU that fuses into it."""
    b = Builder()
    x = b.input([-1, 64], name="features")
    y = b.op("RELU", [b.dense(x, [-1, 16])], [-1, 16], name="scores")
    b.signature("serving_default", {"x": x}, {"y": y})
    return b.save(Path(folder) / "dense.tflite")


def describe(path):
    """Every field, with the bytes in place of file offsets, and the files of an appended zip."""
    data = Path(path).read_bytes()

    def plain(item):
        if isinstance(item, np.ndarray):
            return item.dtype.name, item.tobytes()
        if isinstance(item, list):
            return list(map(plain, item))
        if not hasattr(item, "Pack"):
            return repr(item)
        fields = dict(vars(item))
        for offset, size in [
            ("offset", "size"),
            ("largeCustomOptionsOffset", "largeCustomOptionsSize"),
        ]:
            if size in fields and fields[offset] > 1:
                fields[offset] = data[fields[offset] :][: fields[size]]
        return {name: plain(field) for name, field in fields.items()}

    files = None
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            files = [(i.filename, i.date_time, archive.read(i)) for i in archive.infolist()]
    return {**plain(unpack(path)), "zip": files}


def run(path, *arrays):
    """The outputs of the first subgraph."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path))
    inputs = [details["index"] for details in interpreter.get_input_details()]
    for index, array in zip(inputs, arrays, strict=True):
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()
    for index, array in zip(inputs, arrays, strict=True):
        interpreter.set_tensor(index, array)
    interpreter.invoke()
    return [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]
