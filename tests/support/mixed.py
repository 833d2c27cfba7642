"""A zoo with one small model of every format, each in a folder of its own."""

import importlib

from tests.support.zoos import save_convnet

FORMATS = ("onnx", "openvino", "safetensors", "sima", "tflite", "tinyengine", "tosa")


def write_mixed_zoo(folder):
    save_convnet(folder / "onnx" / "net.onnx")
    for format in FORMATS[1:]:
        (folder / format).mkdir()
        importlib.import_module(f"tests.support.{format}_models").write_sample(folder / format)
    return folder
