"""A refusal says what kind of fault it is, even after a decoder has added where it lies."""

import json
import struct

import onnx
import pytest

from tests.support import sima_models, tinyengine_models
from tests.support.openvino_models import Ir
from tests.support.tflite_models import Builder, tfl
from tests.support.tosa_models import Block
from tests.support.zoos import convnet
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats import read_net


def onnx_external(location):
    def write(folder):
        model = convnet()
        tensor = model.graph.initializer.add(name="far", data_type=1, data_location=1)
        tensor.external_data.add(key="location", value=location)
        onnx.save(model, folder / "m.onnx")
        return folder / "m.onnx"

    return write


def openvino_rank(folder):
    ir = Ir()
    return ir.output(ir.raw("f32", [0] * 65)).write(folder)


def openvino_version(folder):
    (folder / "m.xml").write_text('<net version="7"><layers/></net>')
    return folder / "m.xml"


def tflite_type(folder):
    builder = Builder()
    builder.graph.tensors.append(tfl.TensorT(type=99))
    return builder.save(folder / "m.tflite")


def tosa_rank(folder):
    block = Block("1.0")
    block.operator("CONST", [], [block.tensor("FP32", [0] * 65)])
    return block.write(folder)


def sima_depth(folder):
    (folder / "m.sima").write_bytes(
        sima_models.zipped({"m.sima.yaml": b"[" * 999, "m.sima.npz": sima_models.zipped({})})
    )
    return folder / "m.sima"


def tinyengine_alone(folder):
    path = tinyengine_models.write_sample(folder)
    for params in folder.glob("*.pkl"):
        params.unlink()
    return path


def safetensors_type(folder):
    header = json.dumps({"a": {"dtype": "F3", "shape": [0], "data_offsets": [0, 0]}}).encode()
    (folder / "m.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    return folder / "m.safetensors"


@pytest.mark.parametrize(
    ("write", "kind"),
    [
        (onnx_external("gone.bin"), ErrorKind.MISSING_FILE),
        (onnx_external("../up.bin"), ErrorKind.OUTSIDE_FOLDER),
        (onnx_external(""), ErrorKind.BAD_FILE),
        (openvino_rank, ErrorKind.OVER_LIMIT),
        (openvino_version, ErrorKind.UNKNOWN_VERSION),
        (tflite_type, ErrorKind.UNKNOWN_VERSION),
        (tosa_rank, ErrorKind.OVER_LIMIT),
        (sima_depth, ErrorKind.OVER_LIMIT),
        (tinyengine_alone, ErrorKind.MISSING_FILE),
        (safetensors_type, ErrorKind.UNKNOWN_VERSION),
    ],
)
def test_a_refusal_has_its_kind(write, kind, tmp_path):
    with pytest.raises(ModelError) as caught:
        read_net(write(tmp_path))
    assert caught.value.kind is kind, caught.value
