"""The step to 1.0: the graph that it gives, and then its results in the reference model."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.tosa_models import UNIT_CONV, Block, conv, random, stateful
from tests.support.tosa_runs import conv2d, migrate, migrated, operands, ops, run
from zooport_codecs.errors import ModelError
from zooport_codecs.formats import read_net


def at_1_0(block, folder, *others):
    return migrated(block.write(folder, *others, stored=True), "1.0")


def test_renumbered_operators_keep_their_meaning(tmp_path):
    block, x = Block("0.30"), np.int32([[5, -3, 0], [2, 9, 4]])
    a, two = block.input("INT32", [2, 3]), block.const(np.int32([[2]]))
    big = block.op("GREATER_EQUAL", [a, two], "BOOL", [2, 3])
    expected = {
        block.op("REDUCE_ANY", [big], "BOOL", [2, 1], axis=1): [[True], [True]],
        block.op("REDUCE_ALL", [big], "BOOL", [2, 1], axis=1): [[False], [True]],
        block.op("REDUCE_MIN", [a], "INT32", [1, 3]): [[2, -3, 0]],
        block.op("INTDIV", [a, two], "INT32", [2, 3]): [[2, -1, 0], [1, 4, 2]],
        block.op("MAXIMUM", [a, two], "INT32", [2, 3]): [[5, 2, 2], [2, 9, 4]],
        block.op("MUL", [a, two], "INT32", [2, 3], shift=2): [[3, -1, 0], [1, 5, 2]],
        block.op("ARITHMETIC_RIGHT_SHIFT", [a, two], "INT32", [2, 3], round=True): (x + 2) >> 2,
        block.op("ARGMAX", [block.op("CAST", [a], "INT8", [2, 3])], "INT32", [2], axis=1): [0, 1],
        block.op("PAD", [big], "BOOL", [2, 4], padding=[0, 0, 0, 1], pad_const_int=1): [
            [1, 0, 0, 1],
            [1, 1, 1, 1],
        ],
    }
    net = at_1_0(block.returns(*expected), tmp_path)
    propagating = [node.op for node in net.graph.nodes if node.attrs.get("nan_mode") == "PROPAGATE"]
    assert propagating == ["REDUCE_MIN", "MAXIMUM", "ARGMAX"]
    for result, want in zip(run(net, tmp_path, x), expected.values(), strict=True):
        assert_array_equal(result, want)


@pytest.mark.parametrize("type", ["INT8", "INT4"])
def test_fully_connected_becomes_a_convolution(tmp_path, type):
    block, x, weight = Block("0.25"), random([2, 2]), np.int8([[1, -2], [7, 3]])
    kernel = block.const(weight, type, b"\xe1\x37" if type == "INT4" else None)
    inputs = [block.input("INT8", [2, 2]), kernel, block.const(np.int32([10, 20]))]
    block.returns(block.op("FULLY_CONNECTED", inputs, "INT32", [2, 2], quant={"input_zp": -12}))
    net = at_1_0(block, tmp_path)
    assert ops(net) == ["RESHAPE"] * (2 if type == "INT8" else 1) + ["CONV2D", "RESHAPE"]
    assert operands(net.graph.nodes[-2])[-2:] == [[-12], [0]]
    assert_array_equal(run(net, tmp_path, x)[0], (x.astype(int) + 12) @ weight.T + [10, 20])


def test_conv3d_and_depthwise(tmp_path):
    block, x, bias = Block("0.25"), np.int8([3, 5]), np.int32([1])
    attrs = {"pad": [0] * 6, "stride": [1] * 3, "dilation": [1] * 3}
    a, b = block.input("INT8", [1, 2, 1, 1, 1]), block.input("INT8", [1, 2, 1, 1])
    block.returns(
        conv(block, a, x.reshape(1, 2, 1, 1, 1), bias, [1] * 5, (1, 2), "CONV3D", **attrs),
        conv(block, b, x.reshape(2, 1, 1, 1), bias, [1] * 4, (1, 2), "DEPTHWISE_CONV2D"),
    )
    net = at_1_0(block, tmp_path)
    assert [operands(node)[2:] for node in net.graph.nodes] == [[[1], [2]]] * 2
    results = run(net, tmp_path, x.reshape(1, 2, 1, 1, 1), x.reshape(1, 2, 1, 1))
    assert [result.item() for result in results] == [2 * 1 + 4 * 3 + 1] * 2


@pytest.mark.parametrize(
    ("pad", "size", "expected", "trimmed"),
    [([1, 1, 1, 1], 3, ["CONV2D"], [1, 0, 1, 0]), ([0] * 4, 2, ["SLICE", "CONV2D"], [0] * 4)],
)
def test_edges_that_no_window_reads_are_cut_off(tmp_path, pad, size, expected, trimmed):
    block, x, weight = Block("0.23"), random([1, 6, 6, 2]), random([1, 3, 3, 2], seed=1)
    name, shape = block.input("INT8", x.shape), [1, size, size, 1]
    block.returns(conv(block, name, weight, np.int32([0]), shape, pad=pad, stride=[2, 2]))
    net = at_1_0(block, tmp_path)
    assert (ops(net), net.graph.nodes[-1].attrs["pad"]) == (expected, trimmed)
    assert_array_equal(run(net, tmp_path, x)[0], conv2d(x.astype(int), weight, 0, pad, [2, 2]))


def test_a_pool_is_cut_too(tmp_path):
    block, attrs = Block("0.23"), {"pad": [0] * 4, "kernel": [2, 1], "stride": [2, 1]}
    x = block.input("FP32", [1, 5, 1, 1])
    net = at_1_0(
        block.returns(block.op("AVG_POOL2D", [x], "FP32", [1, 2, 1, 1], **attrs)), tmp_path
    )
    assert ops(net) == ["SLICE", "AVG_POOL2D"]
    (result,) = run(net, tmp_path, np.arange(5, dtype="f4").reshape(1, 5, 1, 1))
    assert result.ravel().tolist() == [0.5, 2.5]


def test_a_half_convolution_with_a_float_result(tmp_path):
    block, x, weight = Block("0.80.1"), random([1, 2, 2, 8], "f2"), random([1, 1, 1, 8], "f2", 1)
    inputs = [block.input("FP16", x.shape), block.const(weight), block.const(np.float32([0.1]))]
    net = at_1_0(
        block.returns(block.op("CONV2D", inputs, "FP32", [1, 2, 2, 1], **UNIT_CONV)), tmp_path
    )
    assert ops(net) == ["CAST", "CAST", "CONV2D"]
    want = conv2d(x.astype(float), weight.astype(float), 0.1)
    assert_allclose(run(net, tmp_path, x)[0], want, rtol=0, atol=1e-6)


HALVE = {"multiplier": [1 << 30], "shift": [31], "scale32": True}


@pytest.mark.parametrize(("bits", "version"), [(8, "0.25"), (16, "0.30"), (8, "0.90")])
def test_unsigned_tensors_keep_their_bits(tmp_path, bits, version):
    block, middle, signed, unsigned = Block(version), 1 << bits - 1, f"INT{bits}", f"UINT{bits}"
    x = np.array([0, middle + 10, 2 * middle - 2], unsigned.lower())
    inner = [
        block.op("RESCALE", [source], signed, [3], input_zp=middle, **HALVE)
        for source in (block.input(unsigned, [3], "x"), block.const(x))
    ]
    y = block.op("RESCALE", inner[:1], unsigned, [3], output_zp=middle, **HALVE)
    net = read_net(block.returns(y, inner[1]).write(tmp_path))
    assert migrate(net, "1.0").warnings[0] == (
        f"TOSA 1.0 has no uint{bits}, so 'x' is now int{bits} with the same bits"
    )
    assert operands(net.graph.nodes[0])[2:] == [[-middle], [0]]
    result, of_constant = run(net, tmp_path, x.view(signed.lower()))
    assert of_constant.tolist() == [-middle // 2, 5, middle // 2 - 1]
    assert (result.view(x.dtype).astype(int) - middle).tolist() == [-middle // 4, 3, middle // 4]


@pytest.mark.parametrize(
    ("attrs", "mode", "dtype", "result"),
    [
        ({"multiplier": [1 << 30], "shift": [32], "scale32": True}, "DOUBLE_ROUND", "int32", 1),
        ({"multiplier": [1 << 14], "shift": [16]}, "SINGLE_ROUND", "int16", 0),
    ],
)
def test_rescale_rounds_twice_only_with_32_bits(tmp_path, attrs, mode, dtype, result):
    block = Block("0.30")
    y = block.op("RESCALE", [block.input("INT32", [1])], "INT8", [1], double_round=True, **attrs)
    net = at_1_0(block.returns(y), tmp_path)
    (node,) = net.graph.nodes
    assert (node.attrs["rounding_mode"], node.inputs[1].dtype) == (mode, dtype)
    assert run(net, tmp_path, np.int32([1]))[0].item() == result


@pytest.mark.parametrize(
    ("type", "dtype", "bounds"),
    [
        ("INT8", "int8", [-128, 5]),
        ("FP16", "f2", [-1.5, 6]),
        ("BF16", ml_dtypes.bfloat16, [-1.5, 6]),
    ],
)
def test_clamp_takes_bounds_of_its_own_type(tmp_path, type, dtype, bounds):
    block, attrs = Block("0.50"), {"min_int": -1000, "max_int": 5, "min_fp": -1.5, "max_fp": 6}
    block.returns(block.op("CLAMP", [block.input(type, [2])], type, [2], **attrs))
    net = at_1_0(block, tmp_path)
    assert [net.graph.nodes[0].attrs[key] for key in ("min_val", "max_val")] == bounds
    assert run(net, tmp_path, np.array([-128, 100], dtype))[0].astype(float).tolist() == bounds


def test_shape_arithmetic_is_folded(tmp_path):
    block = Block("0.90")
    x = block.input("INT8", [4, 6])
    rows, columns = (block.op("DIM", [x], "SHAPE", [1], axis=axis) for axis in (0, 1))
    parts = [
        block.op("MUL_SHAPE", [rows, block.shape(2)], "SHAPE", [1]),
        block.op("DIV_SHAPE", [columns, block.shape(2)], "SHAPE", [1]),
    ]
    shape = block.op("CONCAT_SHAPE", parts, "SHAPE", [2])
    net = at_1_0(block.returns(block.op("RESHAPE", [x, shape], "INT8", [8, 3])), tmp_path)
    assert (ops(net), operands(net.graph.nodes[0])) == (["RESHAPE"], [[8, 3]])
    assert len(net.graph.declared) == 1
    assert_array_equal(run(net, tmp_path, random([4, 6]))[0], random([4, 6]).reshape(8, 3))


def branch(version, name, op, type="INT32"):
    block = Block(version, name)
    x, limit = block.input("INT32", []), block.const(np.int32(100 if op == "GREATER" else 3))
    attrs = {"shift": 0} if op == "MUL" else {}
    return block.returns(block.op(op, [limit, x], type, [], **attrs))


@pytest.mark.parametrize("version", ["0.21", "0.25", "0.80.1"])
def test_control_flow_names_regions(tmp_path, version):
    block = Block(version)
    flag, x = block.input("BOOL", []), block.input("INT32", [])
    y = block.op("COND_IF", [flag, x], "INT32", [], then_branch="add", else_branch="triple")
    block.returns(
        block.op("WHILE_LOOP", [y], "INT32", [], cond_branch="small", body_branch="triple")
    )
    others = [("add", "ADD"), ("triple", "MUL"), ("small", "GREATER", "BOOL")]
    net = at_1_0(block, tmp_path, *(branch(version, *other) for other in others))
    assert [graph.extras.get("region", graph.name) for graph in net.others] == [
        "add",
        "triple",
        "small",
    ]
    assert net.graph.nodes[1].attrs == {"cond_graph": "small", "body_graph": "triple"}
    assert run(net, tmp_path, np.array(True), np.int32(2))[0] == 135
    assert run(net, tmp_path, np.array(False), np.int32(2))[0] == 162


def test_a_variable_keeps_its_first_value(tmp_path):
    net = at_1_0(stateful("0.80.1"), tmp_path)
    assert net.graph.declared[0].extras["variable"]
    assert run(net, tmp_path, np.float32([4]))[0].tolist() == [7]


@pytest.mark.parametrize(
    ("op", "type", "shape", "attrs", "message"),
    [
        ("CAST", "UINT8", [2], {}, "it works on uint8"),
        (
            "NEGATE",
            "INT16",
            [2],
            {"input1_zp": 3},
            "its input1_zp is 3, but int16 has no zero point",
        ),
        ("NEGATE", "INT8", [2], {"output_zp": 300}, "300 does not fit int8"),
        ("CLAMP", "INT32", [2], {}, "CLAMP does not take int32"),
        ("DIM", "INT8", [-1], {}, "the size of axis 0 is not known"),
        ("COND_IF", "BOOL", [], {"then_branch": "gone"}, "there is no block named 'gone'"),
        (
            "MAX_POOL2D",
            "INT8",
            [1, 4, 4, 1],
            {"pad": [0] * 4, "kernel": [2, 2], "stride": [2, 2]},
            "do not give the size 4",
        ),
    ],
)
def test_refusals_name_the_node(tmp_path, op, type, shape, attrs, message):
    block = Block("0.80.1")
    block.returns(block.op(op, [block.input(type, shape)], type, shape, **attrs))
    with pytest.raises(ModelError, match=rf"to TOSA 1\.0: {op} node 't1': .*{message}"):
        at_1_0(block, tmp_path)
