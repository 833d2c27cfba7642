import os
import shutil

import onnx
import pytest

import zooport
from tests.support.checkpoints import save_checkpoint
from tests.support.zoos import assert_computes, cli, save_convnet, statuses, visible_files
from zooport_codecs.storage.local import LocalFolder

pytestmark = pytest.mark.usefixtures("in_process")

A, B = "a.onnx", "vision/b.onnx"


@pytest.fixture
def out(zoo, store, tmp_path, in_process):
    zooport.convert(zoo, store, verify="off")
    return tmp_path / "out"


def exported(store, out, *models, **options):
    result = zooport.export(store, out, models, **options)
    assert result.ok
    return [name for name, status in statuses(result).items() if status == "exported"]


def test_only_what_dest_lacks_is_written(zoo, store, out):
    assert exported(store, out, dry_run=True) == [A, B]
    assert not out.exists()
    assert (exported(store, out), exported(store, out)) == ([A, B], [])
    (out / A).write_bytes(b"edited")
    assert exported(store, out) == [A]
    save_convnet(zoo / B, seed=5)
    zooport.convert(zoo, store, verify="off")
    assert exported(store, out) == [B]
    assert exported(store, out, force=True, exclude="vision") == [A]
    assert_computes(out / B, seed=5)


def test_exporting_needs_no_write_access(store, out):
    before = {path: path.stat().st_mtime_ns for path in store.rglob("*")}
    exported(store, out)
    assert {path: path.stat().st_mtime_ns for path in store.rglob("*")} == before


def test_a_tag_and_a_prefix_choose(zoo, store, out):
    cli("tag", store, "prod")
    save_convnet(zoo / B, seed=5)
    zooport.convert(zoo, store, verify="off")
    assert exported(store, out, tag="prod", prefix="vision") == [B]
    assert_computes(out / B, seed=2)
    assert "both" in cli("export", store, out, f"{B}@1", f"{B}@2", status=2).stderr
    assert "did you mean 'a.onnx'" in cli("export", store, out, "a.onx", status=1).stderr


def test_a_reader_sees_the_old_model_or_the_new_at_every_step(zoo, store, out, monkeypatch):
    exported(store, out, A, external_data=True)
    old = onnx.load(out / A)
    save_convnet(zoo / A, seed=5)
    zooport.convert(zoo, store, verify="off")
    seen = []
    for name in ("_move_in", "_delete"):
        real = getattr(LocalFolder, name)
        monkeypatch.setattr(
            LocalFolder,
            name,
            lambda *args, real=real: (real(*args), seen.append(onnx.load(out / A))),
        )
    exported(store, out, A, external_data=True)
    new = onnx.load(out / A)
    assert seen == [old, new, new]
    assert len(visible_files(out)) == 2  # the old weights are gone
    assert sorted(name for name in os.listdir(out) if name[0] == ".") == [".zooport-export.json"]


def test_two_different_files_at_one_path_are_refused(store, tmp_path):
    from tests.support.openvino_models import write_sample

    (tmp_path / "nets").mkdir()
    (tmp_path / "files").mkdir()
    xml = write_sample(tmp_path / "nets")
    weights = xml.with_suffix(".bin").name
    (tmp_path / "files" / weights).write_bytes(b"something else")
    assert zooport.convert(tmp_path / "nets", store, passes="none").ok
    assert zooport.convert(tmp_path / "files", store, files="*").ok

    result = zooport.export(store, tmp_path / "out")
    assert len(result.failed) == 2
    assert all(f"has a different file at {weights}" in model.error for model in result.failed)
    assert exported(store, tmp_path / "out", xml.name) == [xml.name]
    assert "or give --delete" in zooport.export(store, tmp_path / "out", weights).failed[0].error
    assert (tmp_path / "out" / weights).read_bytes() == xml.with_suffix(".bin").read_bytes()
    assert zooport.export(store, tmp_path / "out", weights, delete=True).ok
    assert visible_files(tmp_path / "out") == [weights]
    assert (tmp_path / "out" / weights).read_bytes() == b"something else"


def test_a_source_is_not_overwritten_but_can_be_restored(zoo, store, out):
    original = (zoo / A).read_bytes()
    (zoo / B).unlink()
    assert statuses(zooport.export(store, zoo)) == {A: "failed", B: "exported"}
    assert (zoo / A).read_bytes() == original


def test_a_blocked_path_fails_one_model(store, out):
    (out / A).mkdir(parents=True)
    assert statuses(zooport.export(store, out)) == {A: "failed", B: "exported"}


def test_a_model_that_is_no_longer_wanted_stays_and_is_named(store, out):
    exported(store, out)
    cli("rm", store, A)
    assert zooport.export(store, out).warnings == [
        f"{A} is no longer among the models, but stays in DEST"
    ]


@pytest.mark.parametrize("how", ["link", "link to a changed source", "move", "copy"])
def test_an_original_is_not_overwritten_by_whatever_path(how, zoo, store, tmp_path, in_process):
    other = tmp_path / "other"
    if how.startswith("link"):
        other.symlink_to(zoo)
    else:
        shutil.copytree(zoo, other)
    zooport.convert(other, store, verify="off")
    if how == "move":
        shutil.rmtree(other)
    if how == "link to a changed source":
        save_convnet(zoo / A, seed=7)
    before = {name: (zoo / name).read_bytes() for name in visible_files(zoo)}
    result = zooport.export(store, zoo)
    assert [model.error_kind for model in result.models] == ["would_overwrite"] * 2
    assert {name: (zoo / name).read_bytes() for name in visible_files(zoo)} == before
    assert zooport.export(store, zoo, force=True).ok


def test_an_original_that_comes_back_byte_for_byte_may_be_overwritten(store, tmp_path):
    save_checkpoint(tmp_path / "llm")
    zooport.convert(tmp_path / "llm", store)
    assert zooport.export(store, shutil.copytree(tmp_path / "llm", tmp_path / "copy")).ok


def test_shards_that_were_seen_before_their_index_give_way_to_it(store, tmp_path):
    source, out = tmp_path / "llm", tmp_path / "out"
    save_checkpoint(source, index=False)
    zooport.convert(source, store)
    assert len(exported(store, out)) == 2
    index = save_checkpoint(source, seed=1)
    warnings = zooport.convert(source, store).warnings
    assert [f"is now part of {index.name}" in warning for warning in warnings] == [True, True]
    assert exported(store, out) == [index.name]
    for name in visible_files(source):
        assert (out / name).read_bytes() == (source / name).read_bytes()
