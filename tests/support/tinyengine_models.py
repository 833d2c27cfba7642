"""Training graphs written as TinyEngine's exporter writes them."""

import json
import pickle
from pathlib import Path

import numpy as np

from tests.support.tinyengine_eval import apply

CONV = {"strides": [1, 1], "padding": [0, 0, 0, 0], "dilation": [1, 1], "channels": None}


class Builder:
    """Runs each op as it is added, which gives the shapes, and the values that tests expect."""

    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.ops, self.params, self.scales = [], {}, {}
        self.arrays, self.inputs = {}, []

    def random(self, shape, dtype="int8"):
        return self.rng.integers(-128, 128, shape).astype(dtype)

    def input(self, name, shape, dtype="int8"):
        self.inputs.append(name)
        self.arrays[name] = self.random(shape, dtype)
        return name

    def param(self, name, array):
        self.params[name] = self.arrays[name] = array
        return name

    def op(self, kind, *operands, **attrs):
        """An operand is a tensor's name, or a NumPy scalar for an inline constant."""
        name, inputs, arrays = f"{kind}@{len(self.ops)}", [], []
        for x in operands:
            if isinstance(x, str):
                arrays.append(self.arrays[x])
                role = "activation" if x.startswith("out_") else "parameter"
                inputs.append(_tensor(x, role, arrays[-1]))
            else:
                arrays.append(x.reshape(1))
                data = {"data": x.item()}
                inputs.append(_tensor(f"{name}-constant", "constant", arrays[-1], data))
        result = self.arrays[f"out_{name}"] = apply(kind, attrs, arrays)
        outputs = [_tensor(f"out_{name}", "activation", result, {"children": 1})]
        op = {"name": name, "type": kind, "attrs": attrs, "inputs": inputs, "outputs": outputs}
        self.ops.append(op)
        return f"out_{name}"

    def output(self, name, info="fwd@output"):
        meta = {"children": 0, "output_info": info}
        self.ops[int(name.rpartition("@")[2])]["outputs"][0]["meta"] = meta
        return name

    def forward(self, x, prefix="v0", channels=40, groups=1):
        shape = [channels, self.arrays[x].shape[1] // groups, 1, 1]
        params = {
            "weight": self.random(shape),
            "bias": self.random([channels], "int32"),
            "zero_x": np.array([-3], "int8"),
            "zero_y": np.array([5], "int8"),
            "scale": np.arange(1, channels + 1, dtype="float32") / 4096,
        }
        self.scales |= {f"{prefix}_x_scale": 0.25, f"{prefix}_y_scale": 0.5}
        names = [self.param(f"{prefix}_{key}", array) for key, array in params.items()]
        return self.op("nn.mcuconv2d", x, *names, **CONV, groups=groups)

    def cast(self, x, dtype="float32"):
        return self.op("cast", x, dtype=dtype)

    def mask(self, y, low=-128, high=127, above="greater_equal", below="less_equal"):
        number = self.arrays[y].dtype.type
        return self.op("multiply", self.op(above, y, number(low)), self.op(below, y, number(high)))

    def where(self, mask, x):
        like = self.arrays[x]
        zeros = self.op("zeros", shape=list(like.shape), dtype=like.dtype.name)
        return self.op("where", mask, x, zeros)

    def channels(self, x, first, last):
        n, _, h, w = self.arrays[x].shape
        return self.slice(x, [0, first, 0, 0], [n, last, h, w])

    def slice(self, x, begin, end):
        attrs = {"strides": [1], "slice_mode": "end", "axes": None}
        return self.op("strided_slice", x, begin=begin, end=end, **attrs)

    def gradient_conv(self, x, g, depthwise=False):
        groups = self.arrays[x].shape[1]
        x = self.op("reshape", x, newshape=[1, -1, 0, 0])
        g = self.op("tile", g, reps=[1, 1 if depthwise else groups, 1, 1])
        g = self.op("reshape", g, newshape=[-1, 1, 0, 0])
        return self.op("nn.conv2d", x, g, **CONV, groups=groups)

    def weight_gradient(self, x, g, depthwise=False, axis=0, axes=(1, 0, 2, 3)):
        inputs = 1 if depthwise else self.arrays[x].shape[1]
        y = self.op("reshape", self.gradient_conv(x, g, depthwise), newshape=[1, inputs, -1, 1, 1])
        y = self.op("sum", y, axis=[axis], keepdims=0, exclude=0)
        return self.op("transpose", y, axes=list(axes))

    def peak(self, t, axis=1):
        return self.op("max", self.op("abs", t), axis=[axis], keepdims=1, exclude=0)

    def norm(self, t, limit=127, axis=1, dtype="int8", peak_of=None):
        step = self.op("divide", self.peak(peak_of or t, axis), self.arrays[t].dtype.type(limit))
        return self.cast(self.op("divide", t, step), dtype)

    def norm_multiply(self, t, limit=127, axis=1, dtype="int8", via=None, peak_of=None):
        wide, peak = t, self.peak(peak_of or t, axis)
        if via:
            wide, peak = self.cast(t, via), self.cast(peak, via)
        scaled = self.op("multiply", wide, self.arrays[wide].dtype.type(limit))
        return self.cast(self.op("divide", scaled, peak), dtype)

    def write(self, folder, stem="tiny", params=None, protocol=4):
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / (params or f"{stem}-params.pkl")).write_bytes(pickle.dumps(self.params, protocol))
        if self.scales:
            (folder / "scale.json").write_text(json.dumps(self.scales, indent=2))
        path = folder / f"{stem}-graph.json"
        path.write_text(json.dumps(self.ops, indent=2))
        return path


def _tensor(name, role, array, meta=None):
    shape, dtype = list(array.shape), array.dtype.name
    return {"name": name, "var_type": role, "shape": shape, "dtype": dtype, "meta": meta}


def sample(channels=40):
    """One layer and its backward pass, on which most rules fire. It trains 8 of 32 inputs."""
    b = Builder()
    x, label = b.input("input", [1, 32, 2, 2]), b.input("label", [1, channels, 2, 2], "float32")
    y = b.forward(x, channels=channels)
    error = b.op("subtract", b.cast(b.op("nn.mcutruncate", y, min=-128, max=127)), label)
    b.output(b.op("abs", error))
    g = b.where(b.mask(b.cast(y)), error)
    b.output(b.op("sum", g, axis=[0, 2, 3], keepdims=0, exclude=0), "v0_bias")
    b.output(b.norm(b.weight_gradient(b.channels(b.cast(x), 0, 8), g)), "v0_weight")
    b.output(b.op("nn.conv2d_transpose", g, b.cast("v0_weight"), **CONV, groups=1), "input@grad")
    return b


def write_sample(folder):
    return sample().write(folder)
