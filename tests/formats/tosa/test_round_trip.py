import math

import numpy as np
import pytest

from tests.support.nets import through_document
from tests.support.shared import zoo_files
from tests.support.tosa_models import SAMPLE_WEIGHT, Block, padded_conv, random, stateful
from tests.support.tosa_runs import run
from zooport_codecs.errors import ModelError
from zooport_codecs.formats import Source, read_net, write_net
from zooport_codecs.formats.source import SourceFile
from zooport_codecs.formats.tosa import FORMAT, encode, wire
from zooport_codecs.formats.tosa.layout import layout
from zooport_codecs.formats.tosa.versions import ORDER, PRERELEASE
from zooport_codecs.graph import Tensor


def content(path, version):
    """Every field that is not at its default, in the file's order."""

    def clean(item):
        if isinstance(item, dict):
            fields = {key: clean(field) for key, field in item.items()}
            return {key: field for key, field in fields.items() if field}
        if isinstance(item, list):
            return [*map(clean, item)]
        return item.tobytes() if isinstance(item, Tensor) else item

    file = Source.at(path).main
    return file.head(8)[4:] == b"TOSA", clean(wire.Reader(file).read(layout(version)))


def round_trip(path, folder):
    net = read_net(path)
    main, *sides = write_net(through_document(net), folder / "out" / path.name)
    for version in net.extras["layouts"]:
        assert content(main, version) == content(path, version)
    for side in sides:
        np.testing.assert_array_equal(np.load(side), np.load(path.parent / side.name), strict=True)
    assert [side.name for side in sides] == list(FORMAT.side_files(net, path.name))
    return net


@pytest.mark.parametrize("version", ORDER)
def test_every_layout(tmp_path, version):
    path = padded_conv(version).write(tmp_path, stored=False if version == PRERELEASE else None)
    net = round_trip(path, tmp_path)
    assert [node.op for node in FORMAT.operators(net)] == ["PAD", "CONV2D"]
    weight = net.graph.nodes[1].inputs[1].const.numpy()
    np.testing.assert_array_equal(weight, SAMPLE_WEIGHT, strict=True)


@pytest.mark.parametrize("path", zoo_files("tosa/**/*.tosa"))
def test_the_zoo(tmp_path, path):
    if "rc0" in path.name:
        with pytest.raises(ModelError, match="drafts of 2024"):
            read_net(path)
        return
    net = round_trip(path, tmp_path)
    if path.name.startswith("v"):
        named = path.name[1:].partition("_")[0]
        assert any(name.startswith(named) for name in net.extras["layouts"])


@pytest.mark.parametrize(
    ("version", "type", "data", "dtype", "numbers"),
    [
        ("0.30", "BOOL", "010001", "bool", [1, 0, 1]),
        ("0.30", "INT4", "f107", "int4", [1, -1, 7]),
        ("0.30", "INT48", "feffffffffff000000000001", "int48", [-2, 1 << 40]),
        ("0.30", "UINT16", "ffff", "uint16", [65535]),
        ("0.80.1", "BF16", "0000c03f", "bfloat16", [1.5]),
        ("1.0", "BF16", "c03f", "bfloat16", [1.5]),
        ("0.80.1", "SHAPE", "030000000000", "int64", [3]),
        ("0.90", "SHAPE", "0300000000000000", "int64", [3]),
        ("1.0", "INT8", "0102030000000000", "int8", [1, 2, 3]),
        ("1.0", "FP8E4M3", "38", "float8_e4m3fn", [1]),
        ("1.1", "FP6E2M3", "080a", "float6_e2m3fn", [1, -1]),
        ("1.1", "FP4E2M1", "a2", "float4_e2m1fn", [1, -1]),
        ("1.1", "MXINT8", "40", "int8", [64]),
        ("1.0", "FP32", "", "float32", []),
    ],
)
def test_the_bytes_of_constants(tmp_path, version, type, data, dtype, numbers):
    block = Block(version)
    block.returns(block.const(np.zeros(len(numbers)), type, bytes.fromhex(data)))
    tensor = round_trip(block.write(tmp_path, stored=True), tmp_path).graph.outputs[0].const
    assert (tensor.dtype, tensor.numpy().astype(float).tolist()) == (dtype, numbers)


def test_a_bfloat16_that_is_none_is_not_rounded_in_silence(tmp_path):
    block = Block("0.80.1")
    net = read_net(block.returns(block.const(np.float32([0.1]), "BF16")).write(tmp_path))
    with pytest.raises(ModelError, match="'t0' holds a number that is not a valid bfloat16"):
        through_document(net)


@pytest.mark.parametrize(
    ("version", "type", "fields", "attrs"),
    [
        (
            "0.50",
            "FP32",
            {"min_fp": -0.1, "max_fp": math.inf},
            {"min_fp": -0.1, "max_fp": math.inf},
        ),
        (
            "0.80.1",
            "FP16",
            {"min_fp": "000080bf", "max_fp": "0000c040"},
            {"min_fp": -1, "max_fp": 6},
        ),
        ("1.0", "FP16", {"min_val": "0000", "max_val": "0046"}, {"min_val": 0, "max_val": 6}),
        ("1.0", "BF16", {"min_val": "80bf", "max_val": "c040"}, {"min_val": -1, "max_val": 6}),
        ("1.0", "INT8", {"min_val": "80" + "00" * 7}, {"min_val": -128}),
    ],
)
def test_bounds_are_numbers_in_the_graph(tmp_path, version, type, fields, attrs):
    block = Block(version)
    fields = {key: [bytes.fromhex(f)] if isinstance(f, str) else f for key, f in fields.items()}
    block.returns(block.op("CLAMP", [block.input(type, [2])], type, [2], **fields))
    net = round_trip(block.write(tmp_path, stored=True), tmp_path)
    assert net.graph.nodes[0].attrs == attrs


def test_the_rarer_fields(tmp_path):
    block, helper = Block("1.1"), Block("1.1", "helper")
    unranked = block.tensor("FP32", [], "naïve: [x]\n", is_unranked=True)
    block.record["inputs"] += [unranked, block.tensor("INT8", [2], data=[b"\1\2"])]
    scaled = {"scale_type": "FP8UE8M0", "scale_data": [b"\x7f"], "block_shape": "BLOCK_SHAPE_32"}
    block.operator("CONST", [], [block.tensor("FP8E4M3", [32], data=[bytes(range(32))], **scaled)])
    block.operator("CONST", [], [block.tensor("FP32", [4])])  # whose data a test generator supplies
    block.record["shapes"] = [{"name": "s", "rank": 1, "data": [np.int64(4).tobytes()]}]
    block.operator("CONST_SHAPE", [], ["s"])
    custom = {"operator_name": "a", "domain_name": "b", "implementation_attrs": [b"\0\xff"]}
    y = block.op("CUSTOM", [unranked, "s"], "FP32", [-1, 2], **custom)
    for operator in block.record["operators"]:
        operator["location"] = {"text": f"loc({operator['op']})"}
    block.record["operators"].reverse()
    block.returns(y, y)
    helper.returns(helper.op("ABS", [y], "FP32", [-1, 2]))  # which it does not list itself

    net = round_trip(helper.write(tmp_path, block), tmp_path)
    assert (net.graph.name, net.graph.inputs[0].shape) == ("main", None)
    assert net.graph.outputs[0].pinned
    assert net.others[0].nodes[0].inputs[0].shape == (None, 2)


def test_a_variable_is_read_before_it_is_written(tmp_path):
    net = round_trip(stateful("0.80.1").write(tmp_path), tmp_path)
    read, _, write = net.graph.nodes
    assert read.inputs[0].name == write.output.name == "state"
    assert read.inputs[0].const is None


def test_weights_that_a_flatbuffer_cannot_hold_follow_it(tmp_path, monkeypatch):
    path, x = padded_conv("1.0").write(tmp_path), random([1, 6, 6, 8])
    with monkeypatch.context() as patch:
        patch.setattr(encode, "MAX_INLINE_BYTES", 1000)
        (out,) = write_net(read_net(path), tmp_path / "out.tosa")
        tensors = content(out, "1.0")[1]["regions"][0]["blocks"][0]["tensors"]
        weight = next(tensor for tensor in tensors if tensor.get("size") == SAMPLE_WEIGHT.size)
        assert out.read_bytes()[weight["offset"] :].startswith(SAMPLE_WEIGHT.tobytes())
    assert content(write_net(read_net(out), tmp_path / "in.tosa")[0], "1.0") == content(path, "1.0")
    (expected,) = run(read_net(path), tmp_path, x)
    monkeypatch.setattr(encode, "MAX_INLINE_BYTES", 1000)
    np.testing.assert_array_equal(run(read_net(path), tmp_path, x)[0], expected)


def test_older_layouts_cannot_hold_them(tmp_path, monkeypatch):
    net = read_net(padded_conv("0.90").write(tmp_path))
    monkeypatch.setattr(wire, "MAX_FLATBUFFER_BYTES", 1000)
    with pytest.raises(ModelError, match=r"needs TOSA 1\.0"):
        write_net(net, tmp_path / "out.tosa")


def test_decoding_reads_no_weights(tmp_path, monkeypatch):
    block, sizes, read = Block("0.30"), [], SourceFile.read
    path = block.returns(block.const(np.zeros(4 << 20, np.int8))).write(tmp_path)
    monkeypatch.setattr(SourceFile, "read", lambda f, at, n: sizes.append(n) or read(f, at, n))
    assert read_net(path).graph.outputs[0].const.size == 4 << 20
    assert sum(sizes) < 100_000


@pytest.mark.parametrize("saved", [np.int8, np.int64, np.asfortranarray, np.ravel])
def test_npy_files_of_other_writers(tmp_path, saved):
    block, weight = Block("0.22"), random([2, 3, 4])
    path = block.returns(block.const(weight)).write(tmp_path)
    np.save(tmp_path / "main_0.npy", saved(weight.astype(np.int32)))
    np.testing.assert_array_equal(
        read_net(path).graph.outputs[0].const.numpy(), weight, strict=True
    )
