"""A zoo with one small model of every format, each in a folder of its own."""

import importlib

from tests.support.weight_files import write_checkpoint, write_gguf
from tests.support.zoos import save_convnet

_WITH_SAMPLES = ("openvino", "safetensors", "sima", "tflite", "tinyengine", "tosa")
FORMATS = ("onnx", *_WITH_SAMPLES, "gguf", "pytorch")


def write_mixed_zoo(folder):
    for format in FORMATS:
        (folder / format).mkdir(parents=True)
    save_convnet(folder / "onnx" / "net.onnx")
    write_gguf(folder / "gguf")
    write_checkpoint(folder / "pytorch")
    for format in _WITH_SAMPLES:
        importlib.import_module(f"tests.support.{format}_models").write_sample(folder / format)
    return folder
