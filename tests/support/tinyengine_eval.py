"""TinyEngine's ops in NumPy, as far as the tests' graphs use them."""

import numpy as np

from zooport_codecs.graph import COMPOSITE


def conv2d(x, w, groups=1):
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], axis=(2, 3))
    windows = windows.reshape(len(x), groups, -1, *windows.shape[2:]).astype(np.float64)
    y = np.einsum("ngihwkl,goikl->ngohw", windows, w.reshape(groups, -1, *w.shape[1:]))
    return y.reshape(len(x), -1, *y.shape[3:]).astype("f4" if w.dtype.kind == "f" else "i4")


def _mcuconv2d(attrs, x, w, bias, zero_x, zero_y, scale):
    y = conv2d(x.astype("i4") - zero_x, w, attrs["groups"]) + bias[:, None, None]
    return np.round(y * scale[:, None, None]).astype("i4") + zero_y


def _reshape(attrs, x):
    return x.reshape([size or x.shape[axis] for axis, size in enumerate(attrs["newshape"])])


def _divide(attrs, a, b):
    return (a / b).astype(a.dtype)


def _reduction(function):
    return lambda a, x: function(x, tuple(a["axis"]), keepdims=bool(a["keepdims"])).astype(x.dtype)


OPS = {
    "nn.mcuconv2d": _mcuconv2d,
    "nn.mcuadd": lambda a, x1, x2: x1 + x2,
    "nn.mcutruncate": lambda a, x: x.clip(a["min"], a["max"]).astype("i1"),
    "nn.conv2d": lambda a, x, w: conv2d(x, w, a["groups"]),
    "nn.conv2d_transpose": lambda a, g, w: conv2d(g, w.swapaxes(0, 1)),  # for 1x1 kernels
    "cast": lambda a, x: x.astype(a["dtype"]),
    "reshape": _reshape,
    "transpose": lambda a, x: x.transpose(a["axes"]),
    "tile": lambda a, x: np.tile(x, a["reps"]),
    "strided_slice": lambda a, x: x[tuple(map(slice, a["begin"], a["end"]))],
    "zeros": lambda a: np.zeros(a["shape"], a["dtype"]),
    "sum": _reduction(np.sum),
    "max": _reduction(np.max),
    "divide": _divide,
}


def apply(op, attrs, operands):
    with np.errstate(all="ignore"):
        return OPS[op](attrs, *operands) if op in OPS else getattr(np, op)(*operands)


def run(graph, inputs):
    """Every value of `graph`, by name. Composites run their bodies."""
    values = {value: value.const.numpy() for value in graph.declared}
    values.update(zip(graph.inputs, inputs, strict=True))
    for node in graph.nodes:
        operands = [values[value] for value in node.inputs]
        if node.domain == COMPOSITE:
            inner = run(node.attrs["body"], operands)
            values.update({output: inner[output.name] for output in node.outputs})
        else:
            values[node.output] = apply(node.op, node.attrs, operands)
    return {value.name: array for value, array in values.items()}
