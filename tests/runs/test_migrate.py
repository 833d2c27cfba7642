import onnx
import pytest

import zooport
from tests.support.onnx_models import parse
from tests.support.zoos import arrays, assert_computes, cli, numbers, save_convnet, statuses
from zooport_codecs.store.arrays import StoredTensor

pytestmark = pytest.mark.usefixtures("in_process")

A, B = "a.onnx", "vision/b.onnx"


def opsets(store):
    return {info.name: info.header.format_version for info in zooport.open_store(store).ls()}


def test_migrating_needs_no_source_and_can_be_undone(zoo, store, tmp_path):
    zooport.convert(zoo, store, verify="off")
    zoo.rename(tmp_path / "gone")
    result = zooport.migrate(store, target={"onnx": 21})
    assert [(m.status, m.verification) for m in result.models] == [("converted", "passed")] * 2
    assert opsets(store) == {A: "21", B: "21"}
    cli("export", store, tmp_path / "out")
    assert onnx.load(tmp_path / "out" / A).opset_import[0].version == 21
    assert_computes(tmp_path / "out" / A, seed=1)
    assert set(statuses(zooport.migrate(store, target={"onnx": 21})).values()) == {"unchanged"}
    cli("rollback", store, "--run", result.id)
    assert opsets(store) == {A: "17", B: "17"}


def test_weights_are_neither_read_nor_written(zoo, store, monkeypatch):
    zooport.convert(zoo, store, verify="off")
    before = arrays(store)
    monkeypatch.setattr(StoredTensor, "chunk", None)
    assert zooport.migrate(store, target={"onnx": 23}, verify="off").ok
    assert (arrays(store), set(opsets(store).values())) == (before, {"23"})


def test_what_cannot_be_migrated_is_named_and_keeps_its_version(zoo, store):
    text = 'g (string[1] x) => (bool[1] y) { y = RegexFullMatch <pattern = "a"> (x) }'
    onnx.save(parse(text, opset=20), zoo / "new.onnx")
    zooport.convert(zoo, store, verify="off")
    plan = cli("migrate", store, "--target", "onnx=15", "--dry-run", status=3).stdout
    assert ["onnx", "17", "2"] in [line.split() for line in plan.splitlines()]
    assert "would migrate a.onnx: " in plan
    assert "FAILED: new.onnx: " in plan
    assert "RegexFullMatch" in plan
    assert numbers(store) == {A: [1], "new.onnx": [1], B: [1]}
    for known in (False, True):
        (failure,) = zooport.migrate(store, target={"onnx": 15}, verify="off").failed
        assert failure.known_failure == known
    assert opsets(store) == {A: "15", "new.onnx": "20", B: "15"}


def test_a_dry_run_refuses_what_the_runtime_would_not_load(zoo, store):
    text = "g (float[2] x) => (float[2] y) { y = RandomUniformLike(x) }"  # no kernel from opset 22
    onnx.save(parse(text), zoo / "noise.onnx")
    zooport.convert(zoo, store, include=["noise.onnx"])
    for dry_run in (True, False):
        (failure,) = zooport.migrate(store, target={"onnx": 23}, dry_run=dry_run).failed
        assert "the result does not load" in failure.error


def test_convert_leaves_a_migration_alone_and_warns_when_it_must_undo_it(zoo, store):
    zooport.convert(zoo, store, verify="off")
    zooport.migrate(store, target={"onnx": 21}, verify="off")
    save_convnet(zoo / A, seed=5)
    warnings = cli("convert", zoo, store, "--verify", "off").stderr
    assert opsets(store) == {A: "17", B: "21"}
    assert 'put `target: {onnx: "21"}` in the config' in warnings


def test_a_target_is_required(zoo, store):
    zooport.convert(zoo, store, verify="off")
    assert "needs a target" in cli("migrate", store, status=2).stderr


def test_neither_a_migration_nor_a_copy_makes_a_model_look_verified(zoo, store, tmp_path):
    zooport.convert(zoo, store, verify="off", overrides={A: {"passes": "none"}})
    zooport.migrate(store, target={"onnx": 21})
    zooport.convert(store, tmp_path / "copy", passes="none")
    for place in (store, tmp_path / "copy"):
        (line,) = cli("ls", place, "--unverified").stdout.splitlines()[1:-1]
        assert (line.split()[0], line.split()[-1]) == (B, "partly")
