"""Each step up to 0.90: the graph that it gives, and then its results in the reference model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.tosa_models import Block, conv, pad, random
from tests.support.tosa_runs import migrated, operands, ops, resize, run, transpose_conv2d
from zooport_codecs.errors import ModelError


def unary(version, op, type, shape, result=None, result_type=None, **attrs):
    block = Block(version)
    x = block.input(type, shape)
    return block.returns(block.op(op, [x], result_type or type, result or shape, **attrs))


def refused(block, folder, target, message):
    with pytest.raises(ModelError, match=message):
        migrated(block.write(folder, stored=True), target)


def test_identityn_becomes_identities(tmp_path):
    block = Block("0.21")
    results = [block.tensor("INT8", [2]), block.tensor("FP32", [3])]
    block.operator("IDENTITYN", [block.input("INT8", [2]), block.input("FP32", [3])], results)
    net = migrated(block.returns(*results).write(tmp_path), "0.22")
    assert [(n.op, n.inputs[0].name, n.output.name) for n in net.graph.nodes] == [
        ("IDENTITY", "t2", "t0"),
        ("IDENTITY", "t3", "t1"),
    ]


def test_matmul_gains_a_batch(tmp_path):
    block, a, b = Block("0.21"), random([2, 3]), random([3, 4], seed=1)
    operands = [block.input("INT8", [2, 3]), block.const(b)]
    block.returns(block.op("MATMUL", operands, "INT32", [2, 4], quant={"a_zp": 5, "b_zp": -6}))
    net = migrated(block.write(tmp_path), "0.30")
    assert ops(net) == ["RESHAPE", "RESHAPE", "MATMUL", "RESHAPE"]
    assert net.graph.nodes[2].attrs == {"a_zp": 5, "b_zp": -6}
    assert_array_equal(run(net, tmp_path, a)[0], (a.astype(int) - 5) @ (b.astype(int) + 6))


@pytest.mark.parametrize(
    ("type", "dtype", "expected"),
    [("FP32", "float32", ["CLAMP"]), ("INT32", "int32", ["MINIMUM", "MAXIMUM"])],
)
def test_relun(tmp_path, type, dtype, expected):
    block = unary("0.22", "RELUN", type, [1, 3], max_int=6, max_fp=6.0)
    net = migrated(block.write(tmp_path), "0.23")
    assert ops(net) == expected
    assert run(net, tmp_path, np.array([[-2, 3, 9]], dtype))[0].tolist() == [[0, 3, 6]]


def test_constant_operands_become_attributes(tmp_path):
    block, table, x = Block("0.22"), random([256]), random([2, 3], seed=1)
    y = block.op("TABLE", [block.input("INT8", [2, 3]), block.const(table)], "INT8", [2, 3])
    block.returns(block.op("TRANSPOSE", [y, block.const(np.int32([1, 0]))], "INT8", [3, 2]))
    net = migrated(block.write(tmp_path), "0.24")
    assert [node.attrs for node in net.graph.nodes] == [
        {"table": table.tolist()},
        {"perms": [1, 0]},
    ]
    assert not net.graph.declared
    assert_array_equal(run(net, tmp_path, x)[0], table[x.astype(int) + 128].T)


def test_an_operand_that_is_no_constant_is_refused(tmp_path):
    block = Block("0.22")
    operands = [block.input("INT8", [2, 2]), block.input("INT32", [2], "perms")]
    block.returns(block.op("TRANSPOSE", operands, "INT8", [2, 2]))
    refused(
        block, tmp_path, "1.0", r"to TOSA 0\.23: TRANSPOSE node 't2': 'perms' is not a constant"
    )


def test_an_early_pad_of_int16_keeps_its_value(tmp_path):
    block = Block("0.22")
    block.returns(pad(block, block.input("INT16", [1]), "INT16", [2], [1, 0], zero_point=9))
    net = migrated(block.write(tmp_path), "0.30")
    assert net.graph.nodes[0].attrs == {"padding": [1, 0], "pad_const_int": 9}


def test_a_table_entry_beyond_int16_is_refused(tmp_path):
    block = unary("0.23", "TABLE", "INT16", [2], table=[40000] * 513)
    refused(block, tmp_path, "0.24", "40000 does not fit int16")


def test_reshape_loses_minus_one(tmp_path):
    block = unary("0.23", "RESHAPE", "INT8", [2, 6], [3, 4], new_shape=[3, -1])
    assert migrated(block.write(tmp_path), "0.25").graph.nodes[0].attrs == {"new_shape": [3, 4]}


@pytest.mark.parametrize(
    ("version", "out_pad", "dilation", "size", "expected", "kernel"),
    [
        ("0.23", [1, 0], [1, 1], [5, 5], [-1, -1, 0, -1], [3, 2]),
        ("0.23", [0, 1], [2, 3], [9, 6], [0, 0, -1, -1], [5, 4]),
        ("0.23", [0, 0], [1, 1], [8, 7], [0, 0, 0, 0], [4, 3]),
        ("0.24", [1, 2, 0, 0], [2, 1], [6, 6], [-1, -2, 0, 0], [5, 2]),
        ("0.25", [2, 1, 0, 1], None, [4, 5], [-2, -1, 0, -1], [3, 2]),
    ],
)
def test_transpose_conv(tmp_path, version, out_pad, dilation, size, expected, kernel):
    x, weight, bias = random([1, 3, 3, 2]), random([4, 3, 2, 2], seed=1), random([4], "int32")
    block, shape = Block(version), [1, *size, 4]
    attrs = {"out_pad": out_pad, "stride": [2, 2], "output_shape": shape}
    attrs |= {"dilation": dilation} if dilation else {}
    name = block.input("INT8", x.shape)
    block.returns(conv(block, name, weight, bias, shape, (6, -9), "TRANSPOSE_CONV2D", **attrs))
    net = migrated(block.write(tmp_path), "0.40")
    (node,) = net.graph.nodes
    assert (node.attrs["out_pad"], list(node.inputs[1].shape[1:3])) == (expected, kernel)
    assert (node.attrs["input_zp"], node.attrs["weight_zp"]) == (6, -9)
    cut, centred = out_pad[:: len(out_pad) // 2], (x.astype(int) - 6, weight.astype(int) + 9)
    want = transpose_conv2d(*centred, bias, shape, cut, [2, 2], dilation or [1, 1])
    assert_array_equal(run(net, tmp_path, x)[0], want)


POOL = {"pad": [0] * 4, "kernel": [1, 1], "stride": [1, 1]}


@pytest.mark.parametrize(
    ("op", "attrs", "added", "result"),
    [
        ("AVG_POOL2D", POOL, {"input_zp": 3, "output_zp": -4}, 10 - 3 - 4),
        ("MAX_POOL2D", POOL, {}, 10),
        ("NEGATE", {}, {"input1_zp": 3, "output_zp": -4}, -(10 - 3) - 4),
    ],
)
def test_zero_points_move_into_attributes(tmp_path, op, attrs, added, result):
    block = unary("0.25", op, "INT8", [1] * 4, quant={"input_zp": 3, "output_zp": -4}, **attrs)
    net = migrated(block.write(tmp_path), "0.30")
    assert net.graph.nodes[0].attrs == attrs | added
    assert run(net, tmp_path, np.int8([[[[10]]]]))[0].item() == result


def test_a_float_negate_gains_its_attribute_table(tmp_path):
    net = migrated(unary("0.25", "NEGATE", "FP32", [1]).write(tmp_path), "0.30")
    assert net.graph.nodes[0].extras == {}  # which would name any other table, or the lack of one


@pytest.mark.parametrize(
    ("type", "fill", "message"),
    [("INT8", 100, "pad value of 200 does not fit int8"), ("INT16", 0, "is not int8")],
)
def test_a_pad_value_that_cannot_be_summed(tmp_path, type, fill, message):
    block = Block("0.25")
    block.returns(pad(block, block.input(type, [1]), type, [2], [1, 0], 100, fill))
    refused(block, tmp_path, "0.30", f"PAD node 't1': .*{message}")


@pytest.mark.parametrize(
    ("mode", "type", "gain"), [("BILINEAR", "INT32", 256), ("NEAREST", "INT8", 1)]
)
def test_integer_resize(tmp_path, mode, type, gain):
    attrs = {"output_size": [6, 5], "stride": [8, 12], "offset": [-4, 0], "shift": 4, "mode": mode}
    block, x = (
        unary("0.30", "RESIZE", "INT8", [1, 3, 4, 2], [1, 6, 5, 2], type, **attrs),
        random([1, 3, 4, 2]),
    )
    net = migrated(block.write(tmp_path), "0.40")
    expected = {"scale": [16, 8, 16, 12], "offset": [-4, 0], "border": [4, 0], "mode": mode}
    assert net.graph.nodes[0].attrs == expected
    want = gain * resize(x, [6, 5], [0.5, 0.75], [-0.25, 0], mode)
    assert_array_equal(run(net, tmp_path, x)[0], want)


def float_resize(stride, mode="NEAREST"):
    attrs = {"output_size": [6, 5], "stride_fp": stride, "offset_fp": [-0.25, 0], "mode": mode}
    return unary("0.30", "RESIZE", "FP32", [1, 3, 4, 2], [1, 6, 5, 2], **attrs)


@pytest.mark.parametrize("mode", ["BILINEAR", "NEAREST"])
def test_float_resize(tmp_path, mode):
    net, x = (
        migrated(float_resize([0.5, 0.75], mode).write(tmp_path), "0.40"),
        random([1, 3, 4, 2], "f4"),
    )
    assert net.graph.nodes[0].attrs["scale"] == [4, 2, 4, 3]
    want = resize(x, [6, 5], [0.5, 0.75], [-0.25, 0], mode)
    assert_allclose(run(net, tmp_path, x)[0], want, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("stride", "message"),
    [(1 / 3, "not exact multiples"), (float("nan"), "not exact"), (4, "outside the range")],
)
def test_a_float_resize_without_an_equal(tmp_path, stride, message):
    refused(float_resize([stride, 0.75]), tmp_path, "0.40", f"RESIZE node 't1': .*{message}")


@pytest.mark.parametrize(
    ("type", "product", "pool"),
    [("INT8", "INT32", "INT32"), ("INT16", "INT48", "INT32"), ("FP32", "FP32", "FP32")],
)
def test_accumulators_come_and_stay_only_on_pools(tmp_path, type, product, pool):
    block = unary("0.40", "AVG_POOL2D", type, [1] * 4, **POOL)
    x = block.input(type, [1, 2, 2])
    block.op("MATMUL", [x, x], product, [1, 2, 2])
    for target, expected in (("0.50", [pool, product]), ("0.60", [pool, None])):
        net = migrated(block.write(tmp_path), target)
        assert [node.attrs.get("accum_dtype") for node in net.graph.nodes] == expected


def test_a_wider_accumulator_is_not_dropped(tmp_path):
    block = Block("0.50")
    x = block.input("FP16", [1, 2, 2])
    block.op("MATMUL", [x, x], "FP16", [1, 2, 2], accum_dtype="FP32")
    refused(block, tmp_path, "0.60", "sums in FP32, but its result is FP16")


def test_shapes_become_operands(tmp_path):
    block, x = Block("0.50"), random([2, 3], "float32")
    y = block.op("TILE", [block.input("FP32", [2, 3])], "FP32", [4, 3], multiples=[2, 1])
    y = block.op("SLICE", [y], "FP32", [3, 2], start=[1, 0], size=[3, 2])
    y = block.op("RESHAPE", [y], "FP32", [6], new_shape=[6])
    block.returns(block.op("PAD", [y], "FP32", [8], padding=[0, 2], pad_const_fp=0.1))
    net = migrated(block.write(tmp_path), "0.90")
    assert [*map(operands, net.graph.nodes)] == [[[2, 1]], [[1, 0], [3, 2]], [[6]], [[0, 2]]]
    assert [node.attrs for node in net.graph.nodes] == [{}, {}, {}, {"pad_const_fp": 0.1}]
    want = np.pad(np.tile(x, [2, 1])[1:, :2].ravel(), (0, 2), constant_values=0.1)
    assert_array_equal(run(net, tmp_path, x)[0], want)
