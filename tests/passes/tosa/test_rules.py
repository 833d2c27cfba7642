import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.support.tosa_models import (
    UNIT_CONV,
    Block,
    pad,
    padded_conv,
    random,
    stateful,
    write_sample,
)
from tests.support.tosa_runs import migrated, ops, run
from zooport.passes.tosa import PASSES
from zooport_codecs.formats import read_net, write_net
from zooport_codecs.formats.tosa.versions import since

VERSIONS = ["0.21", "0.25", "0.30", "0.90", "1.0"]


def simplified(path):
    """The net in the file that the passes give, and the rules that fired."""
    net = read_net(path)
    journal = PASSES.apply(net)
    return read_net(write_net(net, path.parent / "out" / path.name)[0]), dict(journal.rules)


def assert_same_results(path, net, x):
    for got, want in zip(
        run(net, path.parent, x), run(read_net(path), path.parent, x), strict=True
    ):
        assert_array_equal(got, want, strict=True)


def reshape(block, x, shape):
    if since(block.version, "0.90"):
        return block.op("RESHAPE", [x, block.shape(*shape)], "INT32", shape)
    return block.op("RESHAPE", [x], "INT32", shape, new_shape=shape)


def transpose(block, x, perms, shape):
    if since(block.version, "0.23"):
        return block.op("TRANSPOSE", [x], "INT32", shape, perms=perms)
    return block.op("TRANSPOSE", [x, block.const(np.int32(perms))], "INT32", shape)


def test_dead_code_spares_what_may_have_effects(tmp_path):
    block = Block("1.0")
    x = block.input("INT32", [2])
    block.op("ADD", [x, block.const(np.int32([1]))], "INT32", [2])
    block.op("CUSTOM", [x], "INT32", [2], operator_name="print")
    net, rules = simplified(block.returns(block.op("ABS", [x], "INT32", [2])).write(tmp_path))
    assert (ops(net), net.graph.declared, rules) == (["CUSTOM", "ABS"], [], {"dead_code": 2})


def test_identities_go_and_the_output_keeps_its_name(tmp_path):
    block = Block("1.0")
    y = block.input("INT32", [2])
    for op in ("IDENTITY", "ABS", "IDENTITY"):
        y = block.op(op, [y], "INT32", [2])
    net, rules = simplified(path := block.returns(y).write(tmp_path))
    assert (ops(net), net.graph.outputs[0].name, rules) == (["ABS"], y, {"remove_identity": 2})
    assert_same_results(path, net, np.int32([-1, 2]))


def test_an_identity_between_input_and_output_stays(tmp_path):
    block = Block("1.0")
    block.returns(block.op("IDENTITY", [block.input("INT32", [2])], "INT32", [2]))
    assert simplified(block.write(tmp_path))[1] == {}


def test_reads_and_writes_of_a_variable_stay(tmp_path):
    net, rules = simplified(stateful("1.0").write(tmp_path))
    assert (ops(net), rules) == (["IDENTITY", "ADD", "IDENTITY"], {})


def test_what_another_block_reads_by_name_stays(tmp_path):
    block, other = Block("1.0"), Block("1.0", "other")
    x = block.input("INT32", [2])
    block.op("ABS", [x], "INT32", [2])
    other.returns(other.op("CLZ", ["t1"], "INT32", [2]))
    assert ops(simplified(block.returns(x).write(tmp_path, other))[0]) == ["ABS"]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(("last", "expected"), [([4, 6], ["RESHAPE", "ABS"]), ([2, 3, 4], ["ABS"])])
def test_reshape_chains(tmp_path, version, last, expected):
    block = Block(version)
    y = block.input("INT32", [2, 3, 4])
    for shape in ([24], [6, 4], last):
        y = reshape(block, y, shape)
    net, _ = simplified(path := block.returns(block.op("ABS", [y], "INT32", last)).write(tmp_path))
    assert ops(net) == expected
    assert_same_results(path, net, random([2, 3, 4], "int32"))


def test_a_reshape_of_unknown_sizes_stays(tmp_path):
    block = Block("1.0")
    y = reshape(block, block.input("INT32", [-1, 4]), [-1, 4])
    assert (
        simplified(block.returns(block.op("ABS", [y], "INT32", [-1, 4])).write(tmp_path))[1] == {}
    )


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("second", "expected"), [([1, 0, 2], ["TRANSPOSE", "ABS"]), ([2, 0, 1], ["ABS"])]
)
def test_transpose_chains(tmp_path, version, second, expected):
    block, cube = Block(version), [3, 3, 3]  # so that shapes cannot hide a wrong permutation
    y = transpose(
        block, transpose(block, block.input("INT32", cube), [1, 2, 0], cube), second, cube
    )
    net, _ = simplified(path := block.returns(block.op("ABS", [y], "INT32", cube)).write(tmp_path))
    assert ops(net) == expected
    assert_same_results(path, net, random(cube, "int32"))


def test_a_transpose_that_others_read_stays(tmp_path):
    block = Block("1.0")
    y = transpose(block, block.input("INT32", [2, 2]), [1, 0], [2, 2])
    assert (
        simplified(block.returns(y, transpose(block, y, [1, 0], [2, 2])).write(tmp_path))[1] == {}
    )


@pytest.mark.parametrize("version", VERSIONS)
def test_a_pad_of_zero_points_folds(tmp_path, version):
    path = padded_conv(version, padding=(0, 0, 1, 2, 0, 1, 0, 0)).write(tmp_path)
    net, rules = simplified(path)
    assert (ops(net), rules) == (["CONV2D"], {"fold_pad": 1})
    assert net.graph.nodes[0].attrs["pad"] == [1, 2, 0, 1]
    assert_same_results(path, net, random([1, 6, 6, 8]))


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("near_miss", [{"fill": 5}, {"padding": (1, 0, 1, 1, 1, 1, 0, 0)}])
def test_any_other_pad_stays(tmp_path, version, near_miss):
    assert simplified(padded_conv(version, **near_miss).write(tmp_path))[1] == {}


@pytest.mark.parametrize("target", ["0.50", "0.60", "1.0"])
@pytest.mark.parametrize(("fill", "rules"), [(0.0, {"fold_pad": 1}), (0.5, {})])
def test_a_float_pad_before_a_depthwise_convolution(tmp_path, target, fill, rules):
    block, padding = Block("0.40"), [0, 0, 1, 0, 0, 1, 0, 0]
    x = block.input("FP32", [1, 3, 3, 2])
    x = block.op("PAD", [x], "FP32", [1, 4, 4, 2], padding=padding, pad_const_fp=fill)
    inputs = [x, block.const(random([2, 2, 2, 1], "f4")), block.const(random([2], "f4"))]
    attrs = UNIT_CONV | {"pad": [0, 1, 0, 0]}
    block.returns(block.op("DEPTHWISE_CONV2D", inputs, "FP32", [1, 4, 3, 2], **attrs))
    (path,) = write_net(migrated(block.write(tmp_path), target), tmp_path / "new.tosa")
    net, fired = simplified(path)
    assert fired == rules
    assert_same_results(path, net, random([1, 3, 3, 2], "f4"))


def test_a_pad_stays_before_a_zero_point_that_is_an_input(tmp_path):
    block = Block("1.0")
    x = pad(block, block.input("INT8", [1, 1, 1, 1]), "INT8", [1, 2, 1, 1], [0, 0, 1] + [0] * 5)
    weight, bias, zero = map(block.const, (np.int8([[[[1]]]]), np.int32([0]), np.int8([0])))
    inputs = [x, weight, bias, block.input("INT8", [1]), zero]
    block.returns(block.op("CONV2D", inputs, "INT32", [1, 2, 1, 1], **UNIT_CONV))
    assert simplified(block.write(tmp_path))[1] == {}


def test_the_sample_for_mixed_zoos(tmp_path):
    net, rules = simplified(write_sample(tmp_path))
    assert rules == {"fold_pad": 1}
    assert max(value.const.nbytes for value in net.graph.declared) > 1024
