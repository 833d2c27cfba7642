"""Build a small zoo of ONNX models with random weights, without a network.

Usage: make_zoo.py ZOO [SAMPLES]. The folder SAMPLES gets inputs to quantise each model with.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

rng = np.random.default_rng(0)


def weight(*shape: int) -> np.ndarray:
    return (rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)


def model(text: str, weights: dict[str, np.ndarray]) -> onnx.ModelProto:
    proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {text}')
    for name, array in weights.items():
        proto.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return proto


def classifier(blocks: int = 4, width: int = 32) -> onnx.ModelProto:
    """Return a net of convolutions, each with a batch normalisation to fold into it."""
    lines, weights = ["x0 = Identity(image)"], {}
    for i in range(blocks):
        lines += [
            f"conv{i} = Conv <pads = [1, 1, 1, 1]> (x{i}, kernel{i})",
            f"norm{i} = BatchNormalization(conv{i}, scale{i}, bias{i}, mean{i}, variance{i})",
            f"x{i + 1} = Relu(norm{i})",
        ]
        weights[f"kernel{i}"] = weight(width, width if i else 3, 3, 3)
        weights |= {f"{name}{i}": weight(width) for name in ("scale", "bias", "mean")}
        weights[f"variance{i}"] = 1 + weight(width) ** 2
    lines += [
        f"pooled = GlobalAveragePool(x{blocks})",
        "flat = Flatten(pooled)",
        "product = MatMul(flat, head)",
        "logits = Add(product, head_bias)",
    ]
    weights |= {"head": weight(width, 10), "head_bias": weight(10)}
    interface = "(float[batch, 3, 32, 32] image) => (float[batch, 10] logits)"
    return model(f"classifier {interface} {{ {' '.join(lines)} }}", weights)


def encoder(width: int = 64) -> onnx.ModelProto:
    """Return a net with a layer norm and a computed shape, spelled out as exporters do."""
    text = """encoder (int64[batch, seq] input_ids) => (float[batch, seq, 4, 16] heads) {
        x = Gather(embedding, input_ids)
        mean = ReduceMean <axes = [-1]> (x)
        centred = Sub(x, mean)
        squared = Pow(centred, two)
        variance = ReduceMean <axes = [-1]> (squared)
        padded = Add(variance, epsilon)
        deviation = Sqrt(padded)
        normal = Div(centred, deviation)
        scaled = Mul(normal, gamma)
        shifted = Add(scaled, beta)
        query = MatMul(shifted, projection)
        leading = Shape <end = 2> (query)
        shape = Concat <axis = 0> (leading, head_shape)
        heads = Reshape(query, shape)
    }"""
    weights = {"embedding": weight(1000, width), "projection": weight(width, width)}
    weights |= {"gamma": weight(width), "beta": weight(width), "head_shape": np.array([4, 16])}
    return model(text, weights | {"two": np.float32(2), "epsilon": np.float32(1e-5)})


def main(dest: Path) -> None:
    for folder in ("vision", "text"):
        (dest / folder).mkdir(parents=True, exist_ok=True)
    onnx.save(classifier(), dest / "vision" / "classifier.onnx")
    data = dest / "vision" / "wide.onnx.data"
    data.unlink(missing_ok=True)  # ONNX would append to it
    wide = classifier(blocks=6, width=128)
    onnx.save(wide, data.with_suffix(""), save_as_external_data=True, location=data.name)
    onnx.save(encoder(), dest / "text" / "encoder.onnx")
    (dest / "vision" / "labels.txt").write_text("".join(f"class {i}\n" for i in range(10)))


def write_samples(dest: Path, count: int = 32) -> None:
    """Write one `.npz` for each model, with an array for each input and a row for each sample."""
    dest.mkdir(parents=True, exist_ok=True)
    colours = rng.normal(size=(count, 3, 1, 1))  # noise alone would make all logits alike
    images = (colours + rng.normal(size=(count, 3, 32, 32)) / 4).astype(np.float32)
    np.savez(dest / "classifier.npz", image=images)
    np.savez(dest / "wide.npz", image=images)
    np.savez(dest / "encoder.npz", input_ids=rng.integers(1000, size=(count, 16)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    if len(sys.argv) > 2:
        write_samples(Path(sys.argv[2]))
