"""Constants that share bytes are read once, and cannot multiply a file without bound."""

import struct

import numpy as np
import pytest

from tests.support.tflite_models import Builder, tfl
from tests.support.tosa_models import Block
from zooport_codecs.errors import ModelError
from zooport_codecs.formats import overlap, read_net

SIZE = 1 << 16


@pytest.fixture(autouse=True)
def no_allowance(monkeypatch):
    monkeypatch.setattr(overlap, "MAX_OVERLAP_BYTES", 0)


def with_tail(path):
    path.write_bytes(path.read_bytes() + bytes(SIZE))
    return path


def tflite_ranges(folder, count):
    b = Builder()
    b.model.buffers += [tfl.BufferT(offset=2 + index, size=SIZE) for index in range(count)]
    return with_tail(b.save(folder / "model.tflite", b.input([1])))


def tflite_vectors(folder, count):
    class Shared:
        offset = None

        def Pack(self, builder):
            self.offset = self.offset or tfl.BufferT(np.zeros(SIZE, np.uint8)).Pack(builder)
            return self.offset

    b = Builder()
    b.model.buffers += [Shared()] * count
    return b.save(folder / "model.tflite", b.input([1]))


def tflite_shapes(folder, count):
    b = Builder()
    buffer = b.buffer(bytes(SIZE))
    views = [b.tensor([1] * rank + [SIZE], "int8", buffer=buffer) for rank in range(count)]
    return b.save(folder / "model.tflite", *views)


def tosa_ranges(folder, count):
    block = Block("1.0")
    for index in range(count):
        block.operator("CONST", [], [block.tensor("INT8", [SIZE], offset=2 + index, size=SIZE)])
    return with_tail(block.write(folder))


def tosa_files(folder, count):
    block = Block("0.22")
    block.files["w.npy"] = np.zeros(SIZE, np.int32)
    for _ in range(count):
        block.operator("CONST", [], [block.tensor("INT32", [SIZE], npy_filename="w.npy")])
    return block.write(folder)


@pytest.mark.parametrize(
    "write", [tflite_ranges, tflite_vectors, tflite_shapes, tosa_ranges, tosa_files]
)
def test_overlap_is_bounded(write, tmp_path):
    read_net(write(tmp_path, 10))
    with pytest.raises(ModelError, match="overlapping constants add up to more than"):
        read_net(write(tmp_path, 40))


def test_tflite_tensors_that_read_a_buffer_alike_count_once(tmp_path):
    b = Builder()
    buffer = b.buffer(struct.pack("<3i", 1, 12, 12 + SIZE) + bytes(SIZE))
    outputs = [b.tensor([1], "string", buffer=buffer) for _ in range(100)]
    net = read_net(b.save(tmp_path / "model.tflite", *outputs))
    (tensor,) = {value.const for value in net.graph.outputs}
    assert tensor.items == (bytes(SIZE),)
