"""Small OpenVINO IRs, written as text without our codec, and the runtime as their judge."""

from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from zooport.dialects.openvino.runtime import load_openvino

needs_openvino = pytest.mark.skipif(not find_spec("openvino"), reason="openvino is not installed")

_PRECISIONS = {"f16": "FP16", "f32": "FP32", "f64": "FP64", "boolean": "BOOL", "u1": "BIN"}


class Port(NamedTuple):
    layer: int
    id: int
    type: str
    shape: tuple


def _attrs(attrs):
    return "".join(f' {key}="{value}"' for key, value in attrs.items())


def _indented(lines):
    return [f"\t{line}" for line in lines]


def element(tag, lines=(), **attrs):
    if not lines:
        return [f"<{tag}{_attrs(attrs)} />"]
    return [f"<{tag}{_attrs(attrs)}>", *_indented(lines), f"</{tag}>"]


def _port(id, type, shape, **attrs):
    dims = [f"<dim>{dim if isinstance(dim, int) else -1}</dim>" for dim in shape]
    return element("port", dims, id=id, precision=_PRECISIONS.get(type, type.upper()), **attrs)


class Ir:
    """Layers in the order in which they are added. A body shares its parent's weights."""

    def __init__(self, version=11, weights=None):
        self.version = version
        self.weights = bytearray() if weights is None else weights
        self.layers, self.edges, self.tail = [], [], []

    def body(self):
        return Ir(weights=self.weights)

    def multi(self, op, inputs, outputs, version="opset1", name="", names="", xml=(), **data):
        """A layer with an output for each `(type, shape)`; `names` go on the first."""
        id, lines = len(self.layers), element("data", **data) if data else []
        ports = [Port(id, len(inputs) + i, t, tuple(s)) for i, (t, s) in enumerate(outputs)]
        ins = [line for i, port in enumerate(inputs) for line in _port(i, port.type, port.shape)]
        outs = []
        for port in ports:
            outs += _port(*port[1:], **({"names": names} if names and not outs else {}))
        lines += element("input", ins) if ins else []
        lines += element("output", outs) if outs else []
        name = name or f"{op}_{id}"
        self.layers.append(
            element("layer", [*lines, *xml], id=id, name=name, type=op, version=version)
        )
        self.edges += [(port.layer, port.id, id, i) for i, port in enumerate(inputs)]
        return ports

    def op(self, op, *inputs, shape=None, type=None, **rest):
        """A layer whose one output is like its first input, unless told otherwise."""
        output = type or inputs[0].type, inputs[0].shape if shape is None else shape
        return self.multi(op, inputs, [output], **rest)[0]

    def input(self, name, shape, type="f32", **rest):
        text = ",".join(map(str, shape))
        outputs = [(type, shape)]
        return self.multi(
            "Parameter", [], outputs, name=name, shape=text, element_type=type, **rest
        )[0]

    def raw(self, type, shape, data=b"", offset=None, size=None, **rest):
        place = {
            "offset": len(self.weights) if offset is None else offset,
            "size": len(data) if size is None else size,
        }
        self.weights += data
        text = ", ".join(map(str, shape))
        return self.multi(
            "Const", [], [(type, shape)], element_type=type, shape=text, **place, **rest
        )[0]

    def const(self, values, dtype=None, **rest):
        array = np.asarray(values, dtype)
        type = "boolean" if array.dtype == bool else f"{array.dtype.kind}{array.itemsize * 8}"
        return self.raw(type, array.shape, array.tobytes(), **rest)

    def convert(self, x, type):
        return self.op("Convert", x, type=type, destination_type=type)

    def conv(self, x, w, op="Convolution", **rest):
        channels = int(np.prod(w.shape[:-3]))
        shape = (
            x.shape[0],
            channels,
            *(n - k + 1 for n, k in zip(x.shape[2:], w.shape[-2:], strict=True)),
        )
        pairs = {"strides": "1, 1", "dilations": "1, 1", "pads_begin": "0, 0", "pads_end": "0, 0"}
        return self.op(op, x, w, shape=shape, **pairs, auto_pad="explicit", **rest)

    def output(self, *ports):
        for port in ports:
            self.multi("Result", [port], [])
        return self

    def element(self, tag, **attrs):
        keys = "from-layer", "from-port", "to-layer", "to-port"
        edges = [element("edge", **dict(zip(keys, edge, strict=True)))[0] for edge in self.edges]
        layers = [line for layer in self.layers for line in layer]
        return element(
            tag, [*element("layers", layers), *element("edges", edges), *self.tail], **attrs
        )

    def text(self):
        net = self.element("net", name="test", version=self.version)
        return "\n".join(['<?xml version="1.0"?>', *net, ""])

    def write(self, folder, name="model") -> Path:
        Path(folder).mkdir(parents=True, exist_ok=True)
        path = Path(folder, f"{name}.xml")
        path.write_bytes(self.text().encode())
        path.with_suffix(".bin").write_bytes(self.weights)
        return path


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def sample():
    """IR v10: a convolution with quantised weights, another with a factor, and a MaxPool-1."""
    ir = Ir(version=10)
    x = ir.input("image", (1, 16, 10, 10))
    low, high = ir.const(-2.5, np.float32), ir.const(2.5, np.float32)
    w = ir.const(normal(8, 16, 3, 3), name="w")
    y = ir.conv(x, ir.op("FakeQuantize", w, low, high, low, high, levels=255))
    y = ir.conv(ir.op("ReLU", y), ir.const(normal(4, 8, 3, 3, seed=1)))
    y = ir.op("Multiply", y, ir.const(normal(1, 4, 1, 1, seed=2)))
    pool = {"strides": "2, 2", "pads_begin": "0, 0", "pads_end": "0, 0", "kernel": "2, 2"}
    return ir.output(ir.op("MaxPool", y, shape=(1, 4, 3, 3), name="pooled", **pool))


def write_sample(folder) -> Path:
    """A small v10 model with weights above 1 KiB, on which passes and migrations fire."""
    return sample().write(folder, "sample")


def branching(then=lambda body, x: body.op("ReLU", x)):
    """An If, whose first branch is `then`."""
    ir = Ir()
    condition, x = ir.input("condition", (), "boolean"), ir.input("x", (1, 2, 4, 4))
    xml = []
    for side, build in (("then", then), ("else", lambda body, x: body.op("Abs", x))):
        body = ir.body()
        body.output(build(body, body.input("inner", x.shape)))
        entries = element("input", external_port_id=1, internal_layer_id=0)
        entries += element("output", external_port_id=2, internal_layer_id=len(body.layers) - 1)
        xml += [*element(f"{side}_port_map", entries), *body.element(f"{side}_body")]
    return ir.output(
        ir.op("If", condition, x, type="f32", shape=x.shape, version="opset8", xml=xml)
    )


def looping(op="Loop"):
    """`x` plus 1.5, three times, in a body that has an unused layer before its ends."""
    ir = Ir()
    x, body = ir.input("x", (1, 2)), ir.body()
    body.const(7, np.int32)
    state = body.input("state", x.shape)
    step = body.const(1.5, np.float32) if op == "Loop" else body.input("step", (1, 1))
    body.output(body.op("Add", state, step))
    result = len(body.layers) - 1
    if op == "Loop":
        inputs = ir.const(3, np.int64), ir.const(True), x
        body.output(body.const(True))
        more = element(
            "output",
            external_port_id=-1,
            internal_layer_id=result + 2,
            purpose="execution_condition",
        )
    else:
        inputs = ir.const(np.full((3, 1), 1.5, np.float32)), x
        rows = {"axis": 0, "start": 0, "end": -1}
        more = element("input", external_port_id=0, internal_layer_id=step.layer, **rows)
    entries = element("input", external_port_id=len(inputs) - 1, internal_layer_id=state.layer)
    entries += element("output", external_port_id=len(inputs), internal_layer_id=result)
    back = element("edge", **{"from-layer": result, "to-layer": state.layer})
    xml = [
        *element("port_map", entries + more),
        *element("back_edges", back),
        *body.element("body"),
    ]
    version = "opset5" if op == "Loop" else "opset1"
    return ir.output(ir.op(op, *inputs, type="f32", shape=x.shape, version=version, xml=xml))


def read(path):
    return load_openvino().Core().read_model(path)


def infer(path, *feeds):
    """The outputs for `feeds`, or for seeded normal ones."""
    model = read(path)
    feeds = feeds or [normal(*end.shape, seed=9 + i) for i, end in enumerate(model.inputs)]
    config = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}
    return list(load_openvino().Core().compile_model(model, "CPU", config)(list(feeds)).values())


def contents(path):
    return path.read_bytes(), path.with_suffix(".bin").read_bytes()


def ops(net):
    return [node.op for graph in net.walk() for node in graph.nodes]
