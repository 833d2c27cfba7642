"""The migrator as a whole, and the proof on Arm's own files."""

from itertools import combinations

import numpy as np
import pytest

from tests.support.nets import document_text, through_document
from tests.support.shared import zoo_files
from tests.support.tosa_models import SAMPLE_BIAS, SAMPLE_WEIGHT, Block, padded_conv, random
from tests.support.tosa_runs import conv2d, migrate, migrated, needs_reference, run
from zooport.migrations.tosa import MIGRATOR
from zooport.migrations.tosa.site import STEPS
from zooport_codecs.errors import ModelError, UsageError
from zooport_codecs.formats import read_net
from zooport_codecs.formats.source import FileSpan
from zooport_codecs.formats.tosa import FORMAT
from zooport_codecs.formats.tosa.versions import PRERELEASE, PUBLISHED
from zooport_codecs.graph import dtypes


def nodes(net):
    """The net but for its names and the order of its constants."""
    return [
        (node.op, node.attrs, [v.const.digest() if v.const else v.shape for v in node.inputs])
        for node in net.graph.nodes
    ]


def test_every_step_leads_to_a_published_version():
    assert {version for _, version in STEPS} <= set(PUBLISHED[1:])


def test_any_version_reaches_any_later_one(tmp_path):
    paths = {name: padded_conv(name).write(tmp_path / name, stored=True) for name in PUBLISHED}
    for old, new in combinations(PUBLISHED, 2):
        net = migrated(paths[old], new)
        assert FORMAT.version(net) == ("0.22-inline" if (old, new) == ("0.21", "0.22") else new)
        assert nodes(net) == nodes(read_net(paths[new])), (old, new)


@pytest.mark.parametrize("version", ["0.21", "0.25", "0.50", "0.90", "1.1"])
def test_results_stay_the_same(tmp_path, version):
    x = random([1, 6, 6, 8])
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=7 - 5).astype(int)
    (result,) = run(read_net(padded_conv(version, fill=7).write(tmp_path)), tmp_path, x)
    expected = conv2d(padded + 5, SAMPLE_WEIGHT.astype(int) - 3, SAMPLE_BIAS)
    np.testing.assert_array_equal(result, expected)


def test_steps_start_from_the_candidates(tmp_path):
    net = through_document(read_net(padded_conv("0.25").write(tmp_path)))
    assert migrate(net, "0.40").steps == ["0.23..0.25 -> 0.30", "0.30 -> 0.40"]
    assert migrate(net, "0.40").steps == []


def test_a_target_among_the_candidates_is_written_down(tmp_path):
    path = padded_conv("0.25").write(tmp_path)
    assert migrate(read_net(path), "0.24").steps == ["0.23..0.25 (not stored) -> 0.24"]
    assert migrated(path, "0.24").extras["version"]["minor"] == 24


def test_a_source_version_settles_a_stored_net(tmp_path):
    path = padded_conv("0.25").write(tmp_path)
    assert migrate(read_net(path), "0.30", "0.24").steps == ["0.24 -> 0.25", "0.25 -> 0.30"]
    with pytest.raises(ModelError, match=r"not TOSA 0\.30; it fits 0\.23\.\.0\.25"):
        migrate(read_net(path), "1.0", "0.30")


def test_a_net_at_its_target_keeps_its_patch_number(tmp_path):
    stored = {"major": 1, "minor": 0, "patch": 2}
    net = read_net(padded_conv("1.0").write(tmp_path, stored=stored))
    assert migrate(net, "1.0").steps == []
    assert net.extras["version"] == stored


def test_there_is_no_way_back(tmp_path):
    with pytest.raises(ModelError, match=r"0\.30\.\.0\.40, which cannot be migrated back to 0\.25"):
        migrate(read_net(padded_conv("0.30").write(tmp_path)), "0.25")


@pytest.mark.parametrize("target", ["0.3", "1", "runtime", PRERELEASE])
def test_wrong_targets(target):
    with pytest.raises(UsageError):
        MIGRATOR.check_target(target)


def test_weights_are_neither_read_nor_replaced(tmp_path, monkeypatch):
    block = Block("0.25")
    operands = [block.input("INT8", [1, 64]), block.const(random([32, 64]))]
    operands.append(block.const(random([32], "int32")))
    block.returns(block.op("FULLY_CONNECTED", operands, "INT32", [1, 32]))
    net = read_net(block.write(tmp_path))
    weights = {value.const for value in net.graph.declared}
    monkeypatch.setattr(FileSpan, "read", None)
    migrate(net, "1.1")
    assert weights < {value.const for value in net.graph.declared}


@pytest.mark.parametrize("target", ["0.30", "0.80"])
@pytest.mark.parametrize("path", zoo_files("tosa/v0.25_*.tosa"))
def test_each_sample_becomes_its_twin(path, target):
    net = read_net(path)
    migrate(net, target)
    twin = read_net(path.with_name(path.name.replace("0.25", target)), target)
    assert document_text(net) == document_text(twin)


@needs_reference
@pytest.mark.slow
@pytest.mark.parametrize("arrays", zoo_files("tosa/**/*.npz"))
def test_each_sample_gives_its_outputs_at_1_0(tmp_path, arrays):
    (path,) = arrays.parent.glob(f"**/{arrays.stem}.tosa")
    net, data = read_net(path), np.load(arrays)
    types = [dtypes.to_numpy(value.dtype) for value in net.graph.inputs]
    results = run(net, tmp_path, *(data[f"in_{i}"].astype(t) for i, t in enumerate(types)))
    assert len(results) == sum(name.startswith("out_") for name in data)
    for index, result in enumerate(results):
        np.testing.assert_array_equal(result.astype(float), data[f"out_{index}"])
