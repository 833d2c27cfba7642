"""Seeded ONNX models for the suites that need more, deeper or larger ones than a zoo has."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

Shape = list[int | str]

_WIDTH, _HEADS = 16, 2  # of the transformer
_LARGE_LAYERS = 24
_BLOCK_ELEMENTS = 1 << 22


class Builder:
    def __init__(self, seed: int) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: list[TensorProto] = []
        self._random = np.random.default_rng(seed)

    def __call__(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(self, value: Any, dtype: str = "int64") -> str:
        name = f"tensor_{len(self.tensors)}"
        self.tensors.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def scalar(self, value: float) -> str:
        return self.constant(value, "float32")

    def weight(self, *shape: int, mean: float = 0.0) -> str:
        return self.constant(self._random.normal(mean, 0.05, shape), "float32")

    def save(self, path: Path, takes: Shape, gives: Shape, dtype: int = TensorProto.FLOAT) -> None:
        """Make the model, whose input is `x` and whose output is the last node's."""
        inputs = [helper.make_tensor_value_info("x", dtype, takes)]
        outputs = [helper.make_tensor_value_info(self.nodes[-1].name, TensorProto.FLOAT, gives)]
        graph = helper.make_graph(self.nodes, path.stem, inputs, outputs, self.tensors)
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        path.write_bytes(model.SerializeToString())


def small_models(folder: Path, count: int) -> list[Path]:
    """Classifiers of nine nodes that share no weights. Those already in `folder` are kept."""
    folder.mkdir(exist_ok=True)
    paths = [folder / f"model-{seed:05d}.onnx" for seed in range(count)]
    for seed, path in enumerate(paths):
        if path.exists():
            continue
        op, x = Builder(seed), "x"
        for before, after in ((3, 16), (16, 16)):
            x = op("Conv", x, op.weight(after, before, 3, 3), pads=[1, 1, 1, 1])
            statistics = [op.weight(after, mean=mean) for mean in (1, 0, 0, 1)]
            x = op("Relu", op("BatchNormalization", x, *statistics))
        op("Gemm", op("Flatten", op("GlobalAveragePool", x)), op.weight(16, 10), op.weight(10))
        op.save(path, ["batch", 3, 32, 32], ["batch", 10])
    return paths


def deep_model(path: Path, nodes: int) -> int:
    """Write a transformer with about `nodes` nodes, and return the exact count."""
    op, x = Builder(0), "x"
    while len(op.nodes) < nodes:
        x = op("Add", x, _attention(op, _layer_norm(op, x)))
        x = op("Add", x, _linear(op, _gelu(op, _linear(op, _layer_norm(op, x)))))
    op.save(path, ["batch", "length", _WIDTH], ["batch", "length", _WIDTH])
    return len(op.nodes)


def large_model(folder: Path, width: int) -> list[int]:
    """Write a model whose embedding table is a quarter of it, and return the tensors' sizes."""
    folder.mkdir()
    op, x, sizes = Builder(0), "x", []
    block = np.random.default_rng(0).normal(0, 0.02, _BLOCK_ELEMENTS).astype("float32")
    with (folder / "large.data").open("wb") as stream:
        for index, rows in enumerate([_LARGE_LAYERS // 3 * width] + [width] * _LARGE_LAYERS):
            offset = stream.tell()
            for left in range(rows * width, 0, -_BLOCK_ELEMENTS):
                block *= np.float32(-1.0001)  # no two blocks are equal, and none costs much
                stream.write(block[:left].data)
            sizes.append(stream.tell() - offset)
            tensor = TensorProto(name=f"w{index}", data_type=TensorProto.FLOAT, dims=[rows, width])
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in {
                "location": "large.data",
                "offset": offset,
                "length": sizes[-1],
            }.items():
                tensor.external_data.add(key=key, value=str(value))
            op.tensors.append(tensor)
            x = op("Relu", op("MatMul", x, tensor.name)) if index else op("Gather", tensor.name, x)
    op.save(folder / "large.onnx", ["length"], ["length", width], TensorProto.INT64)
    return sizes


def sharded_checkpoint(folder: Path, shards: int, shard_bytes: int) -> list[Path]:
    """Write safetensors shards of 16 tensors each, and their index. Return the shards' paths."""
    folder.mkdir()
    size = shard_bytes // 64 * 4
    tensor = np.random.default_rng(0).normal(0, 0.02, size // 4).astype("float32")
    paths = [folder / f"model-{i + 1:05}-of-{shards:05}.safetensors" for i in range(shards)]
    weight_map = {}
    for path in paths:
        header = {}
        for index in range(16):
            name, span = f"layer{len(weight_map)}.weight", [index * size, (index + 1) * size]
            header[name] = {"dtype": "F32", "shape": [tensor.size], "data_offsets": span}
            weight_map[name] = path.name
        text = json.dumps(header).encode()
        with path.open("wb") as stream:
            stream.write(len(text).to_bytes(8, "little") + text)
            for _ in header:
                tensor *= np.float32(-1.0001)  # no two are equal, and none costs much
                stream.write(tensor.data)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    return paths


def _linear(op: Builder, x: str) -> str:
    return op("Add", op("MatMul", x, op.weight(_WIDTH, _WIDTH)), op.weight(_WIDTH))


def _layer_norm(op: Builder, x: str) -> str:
    centred = op("Sub", x, op("ReduceMean", x, axes=[-1]))
    variance = op("ReduceMean", op("Pow", centred, op.scalar(2)), axes=[-1])
    normal = op("Div", centred, op("Sqrt", op("Add", variance, op.scalar(1e-5))))
    return op("Add", op("Mul", normal, op.weight(_WIDTH, mean=1)), op.weight(_WIDTH))


def _gelu(op: Builder, x: str) -> str:
    gate = op("Add", op("Erf", op("Div", x, op.scalar(2**0.5))), op.scalar(1))
    return op("Mul", op("Mul", x, gate), op.scalar(0.5))


def _reshape(op: Builder, x: str, *last: int) -> str:
    """Keep the first two sizes, which are worked out from the shape."""
    sizes = [op("Gather", op("Shape", x), op.constant(axis)) for axis in (0, 1)]
    sizes = [op("Unsqueeze", size, op.constant([0])) for size in sizes]
    return op("Reshape", x, op("Concat", *sizes, op.constant(last), axis=0))


def _attention(op: Builder, x: str) -> str:
    def heads(*order: int) -> str:
        return op("Transpose", _reshape(op, _linear(op, x), _HEADS, _WIDTH // _HEADS), perm=order)

    scores = op("MatMul", heads(0, 2, 1, 3), heads(0, 2, 3, 1))
    shares = op("Softmax", op("Div", scores, op.scalar((_WIDTH // _HEADS) ** 0.5)), axis=-1)
    mixed = op("Transpose", op("MatMul", shares, heads(0, 2, 1, 3)), perm=[0, 2, 1, 3])
    return _linear(op, _reshape(op, mixed, _WIDTH))
