import struct
from contextlib import suppress

import flatbuffers
import numpy as np
import pytest

from tests.support.memory import peak_memory
from tests.support.nets import mutations, through_document
from tests.support.shared import zoo_files
from tests.support.tosa_models import Block, padded_conv, stateful
from tests.support.tosa_runs import migrate
from zooport.passes.tosa import PASSES
from zooport_codecs.errors import ModelError
from zooport_codecs.formats import read_net, write_net


def use(path):
    """All that a run does with a model, which may fail with our own error only."""
    with suppress(ModelError):
        net = through_document(read_net(path))
        PASSES.apply(net)
        write_net(net, path.parent / "out" / "same.tosa")
        migrate(net, "1.1")
        PASSES.apply(net)
        write_net(net, path.parent / "out" / "new.tosa")


def use_mutations(path, data, count):
    for damaged in mutations(data, count):
        path.write_bytes(damaged)
        use(path)


@pytest.mark.parametrize("version", ["0.21", "0.25", "0.60", "0.90", "1.1"])
def test_mutations(tmp_path, version):
    path = padded_conv(version).write(tmp_path)
    use_mutations(path, path.read_bytes(), 120)


def test_mutations_of_a_variable(tmp_path):
    path = stateful("0.80.1").write(tmp_path)
    use_mutations(path, path.read_bytes(), 120)


@pytest.mark.slow
@pytest.mark.parametrize("source", zoo_files("tosa/v0.[28]*_[crt]*.tosa"))
def test_mutations_of_the_zoo(tmp_path, source):
    use_mutations(tmp_path / "model.tosa", source.read_bytes(), 25)


def test_mutations_of_a_npy_file(tmp_path):
    block = Block("0.22")
    path = block.returns(block.const(np.int8([[1, 2], [3, 4]]))).write(tmp_path)
    side = tmp_path / "main_0.npy"
    for damaged in mutations(side.read_bytes(), 120):
        side.write_bytes(damaged)
        use(path)


@pytest.mark.parametrize("version", ["0.25", "0.60", "1.0"])
def test_truncation(tmp_path, version):
    path = padded_conv(version).write(tmp_path)
    data = path.read_bytes()
    for size in [*range(1, len(data), 97), len(data) - 1]:
        path.write_bytes(data[:size])
        with pytest.raises(ModelError, match=f"truncated or damaged: it has {size:,} bytes"):
            read_net(path)


def test_a_length_out_of_range_allocates_nothing(tmp_path):
    block = Block("1.0")
    path = block.returns(block.input("INT8", [77777])).write(tmp_path)
    shape = struct.pack("<2i", 1, 77777)
    path.write_bytes(path.read_bytes().replace(shape, struct.pack("<2i", 2**31 - 1, 77777)))

    def refuse():
        with pytest.raises(ModelError, match="8,589,934,588 are needed at offset"):
            read_net(path)

    assert peak_memory(refuse) < 20 << 20


def test_offsets_that_multiply_a_small_file_are_refused(tmp_path):
    builder = flatbuffers.Builder()

    def table(*children):
        builder.StartVector(4, len(children), 4)
        for child in children:
            builder.PrependUOffsetTRelative(child)
        vector = builder.EndVector()
        builder.StartObject(2)
        builder.PrependUOffsetTRelativeSlot(1, vector, 0)
        return builder.EndObject()

    builder.StartObject(0)
    operator = builder.EndObject()
    builder.Finish(table(*[table(*[operator] * 2000)] * 2000), b"TOSA")
    (tmp_path / "bomb.tosa").write_bytes(builder.Output())
    with pytest.raises(ModelError, match="limit for a file of this size"):
        read_net(tmp_path / "bomb.tosa")


def test_mlir_text_is_not_a_flatbuffer(tmp_path):
    (tmp_path / "model.tosa").write_text("module { func.func @main() { return } }")
    with pytest.raises(ModelError, match="not a TOSA flatbuffer"):
        read_net(tmp_path / "model.tosa")


def cycle(block):
    block.operator("ABS", [block.tensor("INT32", [1], "a")], [block.tensor("INT32", [1], "b")])
    block.operator("ABS", ["b"], ["a"])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda b: b.const(np.int32([1, 2, 3]), data=bytes(8)),
            r"8 bytes, but int32\[3\] takes 12",
        ),
        (lambda b: b.tensor("INT8", [2**31 - 1] * 4, data=[b"1"]), "has 1 bytes, but"),
        (lambda b: b.tensor("INT8", [4], offset=1 << 40, size=4), "truncated or damaged"),
        (lambda b: b.tensor("INT8", [-7]), "negative size"),
        (lambda b: b.tensor("INT8", [1] * 65), "65 axes; the limit is 64"),
        (lambda b: b.tensor("INT8", [], "x"), "two tensors of the block 'main' are named 'x'"),
        (lambda b: b.op("ABS", ["ghost"], "INT32", [1]), "'ghost' is read, but no block defines"),
        (lambda b: b.operator("ABS", ["x"], ["ghost"]), "which its block does not list"),
        (lambda b: b.operator("ABS", ["x"], ["x"]), "'x', which already has a source"),
        (cycle, "cycle through ABS"),
    ],
)
def test_a_graph_that_makes_no_sense(tmp_path, spoil, message):
    block = Block("1.0")
    block.input("INT32", [1], "x")
    spoil(block)
    with pytest.raises(ModelError, match=message):
        read_net(block.write(tmp_path))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda side: side.unlink(), r"main_0\.npy is missing"),
        (lambda side: side.write_bytes(side.read_bytes()[:-1]), "truncated"),
        (lambda side: side.write_text("text"), r"not a \.npy file"),
        (
            lambda side: np.save(side, np.int32([1, 2, 3])),
            r"holds int32\[3\], but 't0' is int8\[2\]",
        ),
        (lambda side: np.save(side, np.array([1, None])), "holds object"),
        (lambda side: np.save(side, np.int32([1, 200])), "not a valid int8"),
        (lambda side: np.save(side, np.uint8([1, 200])), "not a valid int8"),
    ],
)
def test_a_bad_npy_file(tmp_path, spoil, message):
    block = Block("0.22")
    path = block.returns(block.const(np.int8([1, 2]))).write(tmp_path)
    spoil(tmp_path / "main_0.npy")
    with pytest.raises(ModelError, match=message):
        through_document(read_net(path))


def test_a_npy_file_must_be_inside_the_folder(tmp_path):
    block = Block("0.22")
    block.operator("CONST", [], [block.tensor("INT8", [1], npy_filename="../outside.npy")])
    with pytest.raises(ModelError, match="not inside the model's folder"):
        read_net(block.write(tmp_path))
