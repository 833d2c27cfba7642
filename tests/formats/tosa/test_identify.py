import numpy as np
import pytest

from tests.support.tosa_models import UNIT_CONV, Block, conv, padded_conv, random
from zooport_codecs.errors import ModelError
from zooport_codecs.formats import Source, decode, detect, read_net, write_net
from zooport_codecs.formats.tosa import FORMAT
from zooport_codecs.formats.tosa.versions import PRERELEASE, PUBLISHED


def version_of(path, version=None):
    return FORMAT.version(read_net(path, version))


def transpose_conv(version, out_pad, size):
    """3 rows and columns at stride 2 under a kernel of 3, which make 7 before `out_pad`."""
    block, shape = Block(version), [1, size, size, 2]
    x, attrs = block.input("INT8", [1, 3, 3, 1]), {"stride": [2, 2], "output_shape": shape}
    weight, bias = random([2, 3, 3, 1]), random([2], "int32")
    y = conv(block, x, weight, bias, shape, (1, 2), "TRANSPOSE_CONV2D", out_pad=out_pad, **attrs)
    return block.returns(y)


@pytest.mark.parametrize(
    ("written", "found"),
    [
        *[(name, name) for name in ("0.21", "0.22", "0.22-inline", "0.50", "0.60")],
        *[(name, "0.23..0.25") for name in ("0.23", "0.24", "0.25")],
        *[(name, "0.30..0.40") for name in ("0.30", "0.40")],
    ],
)
def test_structure_narrows_the_candidates(tmp_path, written, found):
    assert version_of(padded_conv(written).write(tmp_path)) == found


@pytest.mark.parametrize("version", PUBLISHED)
def test_a_stored_version_is_believed(tmp_path, version):
    assert version_of(padded_conv(version).write(tmp_path, stored=True)) == version


def test_no_identifier_means_before_0_25(tmp_path):
    path = padded_conv("0.25").write(tmp_path, identifier=False)
    assert version_of(path) == "0.23..0.24"
    assert version_of(path, "0.25") == "0.25"


@pytest.mark.parametrize(("version", "size"), [("0.30", 5), ("0.40", 9)])
def test_declared_shapes_tell_the_sign_of_out_pad(tmp_path, version, size):
    assert version_of(transpose_conv(version, [1, 1, 1, 1], size).write(tmp_path)) == version


def test_an_out_pad_of_zero_means_the_same_in_both(tmp_path):
    assert version_of(transpose_conv("0.30", [0] * 4, 7).write(tmp_path)) == "0.30..0.40"


def test_candidates_that_differ_in_meaning_are_refused_by_name(tmp_path):
    path = transpose_conv("0.40", [1, -1, 0, 0], 7).write(tmp_path)
    with pytest.raises(ModelError, match=r"0\.30, 0\.40, but TRANSPOSE_CONV2D .*--source-version"):
        read_net(path)
    assert version_of(path, "0.30") == "0.30"
    assert version_of(path, "0.40") == "0.40"


def test_a_table_of_int32_also_reads_as_one_of_int16(tmp_path):
    block, table = Block("0.23"), list(range(-128, 128))
    x = block.input("INT8", [4])
    path = block.returns(block.op("TABLE", [x], "INT8", [4], table=table)).write(tmp_path)
    with pytest.raises(ModelError, match=r"TABLE node 't1' means one thing in 0\.23 and another"):
        read_net(path)
    assert read_net(path, "0.23").graph.nodes[0].attrs == {"table": table}


def test_a_source_version_that_the_file_contradicts_is_refused(tmp_path):
    with pytest.raises(ModelError, match=r"not TOSA 0\.25: .*; it fits 0\.30\.\.0\.40"):
        read_net(padded_conv("0.30").write(tmp_path), "0.25")
    with pytest.raises(ModelError, match=r"size of 9 on axis 1, but declares 5; it fits 0\.30"):
        read_net(transpose_conv("0.30", [1] * 4, 5).write(tmp_path), "0.40")


def test_a_file_that_fits_nothing_needs_the_users_word(tmp_path):
    path = transpose_conv("0.30", [1] * 4, 6).write(tmp_path)
    with pytest.raises(ModelError, match=r"fits no TOSA layout.*but declares 6"):
        read_net(path)
    assert version_of(path, "0.30") == "0.30"


def test_a_source_version_does_not_override_a_stored_one(tmp_path):
    source = Source.at(padded_conv("0.90").write(tmp_path))
    assert FORMAT.version(decode(source, FORMAT, "0.25")) == "0.90"
    assert source.warnings == ["the file says that it is TOSA 0.90, so 0.25 is not assumed"]


def test_an_absent_version_stays_absent_until_it_is_given(tmp_path):
    path = padded_conv("0.25").write(tmp_path)
    assert "version" not in read_net(write_net(read_net(path), tmp_path / "a.tosa")[0]).extras
    extras = read_net(write_net(read_net(path, "0.25"), tmp_path / "b.tosa")[0]).extras
    assert extras["layouts"] == ["0.25"]
    assert extras["version"] == {"major": 0, "minor": 25, "patch": 0, "draft": True}


def test_an_accumulator_left_in_0_60_is_not_taken_for_local_bound(tmp_path):
    block = Block("0.60")
    x, weight, bias = block.input("INT8", [1, 1, 1, 1]), np.int8([[[[1]]]]), np.int32([0])
    block.returns(conv(block, x, weight, bias, [1, 1, 1, 1], accum_dtype="INT32"))
    net = read_net(block.write(tmp_path))
    assert FORMAT.version(net) == "0.60"
    assert net.graph.nodes[0].attrs == UNIT_CONV | {"accum_dtype": "INT32"}


def test_a_draft_of_0_80_1_says_0_80_0(tmp_path):
    block = Block("0.80.1")
    block.tensor("FP32", [], variable=True, variable_name="v", data=[bytes(4)])
    assert (
        version_of(block.write(tmp_path, stored={"major": 0, "minor": 80, "patch": 0})) == "0.80.1"
    )


def test_the_prerelease_of_0_80_is_written_as_a_release_once_it_has_a_version(tmp_path):
    block = Block(PRERELEASE)
    block.tensor("FP32", [], variable=True, data=[np.float32(3).tobytes()])
    path = block.write(tmp_path, stored=False)
    assert version_of(path) == PRERELEASE
    net = read_net(write_net(read_net(path, "0.80"), tmp_path / "out.tosa")[0])
    assert FORMAT.version(net) == "0.80.0"
    assert net.graph.declared[0].extras["data"].numpy() == 3


def test_an_early_draft_of_1_0_is_refused(tmp_path):
    block = Block("0.90")
    x = block.input("INT32", [2])
    block.returns(block.op("ADD", [x, x], "INT32", [2]))  # whose number 1.0 gives to TANH
    with pytest.raises(ModelError, match="drafts of 2024 predate it"):
        read_net(block.write(tmp_path, stored={"major": 1, "minor": 0, "patch": 0}))


def test_an_unknown_version_is_refused(tmp_path):
    with pytest.raises(ModelError, match=r"TOSA 0\.100\.0 is not supported"):
        read_net(padded_conv("0.90").write(tmp_path, stored={"major": 0, "minor": 100}))


def test_files_are_told_by_content(tmp_path):
    assert detect("model.bin", padded_conv("1.0").write(tmp_path).read_bytes()) is FORMAT
    assert detect("notes.txt", b"The TOSA files in this folder") is None
