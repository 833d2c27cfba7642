"""An empty tensor whose other axes are vast could be stored, but NumPy could never load it."""

import json
import struct

import pytest

from tests.support import sima_models
from tests.support.nets import through_document
from tests.support.openvino_models import Ir
from tests.support.tflite_models import Builder
from tests.support.tosa_models import Block
from tests.support.zoos import convnet
from zooport_codecs.errors import ModelError
from zooport_codecs.formats import read_net
from zooport_codecs.formats.ndarray import npy_header


def onnx(folder, shape):
    model = convnet()
    model.graph.initializer.add(name="empty", data_type=7, dims=shape)
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


def openvino(folder, shape):
    ir = Ir()
    return ir.output(ir.raw("f32", shape)).write(folder)


def tosa(folder, shape):
    block = Block("1.0")
    block.operator("CONST", [], [block.tensor("FP32", shape)])
    return block.write(folder)


def tflite(folder, shape):
    b = Builder()
    no_strings = b.buffer(struct.pack("<2i", 0, 8))
    return b.save(folder / "m.tflite", b.tensor(shape, "string", buffer=no_strings))


def sima(folder, shape):
    net = sima_models.net(sima_models.node("c", "constant", [], {"data": "np_arr_0"}))
    arrays = sima_models.zipped({"np_arr_0.npy": npy_header("<f4", shape)})
    return sima_models.write(folder / "m.sima", net, arrays)


def safetensors(folder, shape):
    header = json.dumps({"a": {"dtype": "F32", "shape": shape, "data_offsets": [0, 0]}}).encode()
    (path := folder / "m.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    return path


@pytest.mark.parametrize("write", [onnx, openvino, tosa, tflite, sima, safetensors])
def test_vast_empty_tensors_are_refused(write, tmp_path):
    through_document(read_net(write(tmp_path, [0, 1 << 20, 1 << 20])))
    with pytest.raises(ModelError, match="has impossible sizes"):
        read_net(write(tmp_path, [0, *[1 << 30] * 3]))
