"""Quantise a model with ONNX Runtime's own tools, in the settings that suit its kind best."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization

from benchmarks.report import has_vnni


class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    """The samples of an `.npz`, one at a time."""

    def __init__(self, path: Path) -> None:
        arrays = dict(np.load(path))
        count = len(next(iter(arrays.values())))
        self._batches = (
            {name: array[index : index + 1] for name, array in arrays.items()}
            for index in range(count)
        )

    def get_next(self) -> dict[str, Any] | None:
        return next(self._batches, None)


def to_int8(source: Path, result: Path, samples: Path) -> None:
    """Quantise a convolutional net statically, and any other dynamically."""
    operators = [node.op_type for node in onnx.load(source, load_external_data=False).graph.node]
    # Without VNNI its eight-bit weights saturate, and it offers seven bits for that.
    settings = {"per_channel": True, "reduce_range": not has_vnni()}
    if operators.count("Conv") > operators.count("MatMul"):
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            source, result, Samples(samples), activation_type=unsigned, **settings
        )
    else:
        quantization.quantize_dynamic(source, result, ["MatMul", "Gather"], **settings)


def to_int4(source: Path, result: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(
        onnx.load(source), block_size=32, op_types_to_quantize=("MatMul", "Gather")
    )
    quantizer.process()
    onnx.save(quantizer.model.model, result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("type", choices=["int8", "int4"])
    for name in ("source", "result", "samples"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    if given.type == "int8":
        to_int8(given.source, given.result, given.samples)
    else:
        to_int4(given.source, given.result)


if __name__ == "__main__":
    main()
