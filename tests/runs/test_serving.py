"""`export --layout serving` and `--delete`."""

import json
import os

import fsspec
import pytest

import zooport
from tests.support.checkpoints import save_checkpoint
from tests.support.openvino_models import read, write_sample
from tests.support.zoos import assert_computes, cli, save_convnet, statuses, visible_files
from zooport.run.model import export as export_module
from zooport.run.model.places import serving_name

pytestmark = pytest.mark.usefixtures("in_process")

A, B = "a.onnx", "vision/b.onnx"


@pytest.fixture
def out(zoo, store, tmp_path, in_process):
    zooport.convert(zoo, store, verify="off")
    return tmp_path / "out"


def serve(store, out, *models, **options):
    return zooport.export(store, out, models, layout="serving", **options)


def retrain(zoo, store, seed):
    save_convnet(zoo / A, seed=seed)
    zooport.convert(zoo, store, verify="off")


@pytest.mark.parametrize(
    ("name", "format", "prefix", "expected"),
    [
        ("vision/nets/b.v2.onnx", "onnx", "", "vision_nets_b.v2"),
        ("vision/nets/b.ONNX", "onnx", "vision", "nets_b"),
        ("vision/b.onnx", "onnx", "vision/b.onnx", "b"),
        ("llm/model.safetensors.index.json", "safetensors", "", "llm_model"),
        ("v1.0/engine", "file", "", "v1.0_engine"),
        ("hf/llama-3.1", "bundle", "hf/llama-3.1", "llama-3.1"),
    ],
)
def test_names(name, format, prefix, expected):
    assert serving_name(name, format, prefix) == expected


def test_the_highest_number_is_always_the_version_exported(zoo, store, out):
    def highest():
        assert serve(store, out, tag="prod").ok
        assert set(statuses(serve(store, out, tag="prod")).values()) == {"unchanged"}
        return max(map(int, os.listdir(out / "a")))

    cli("tag", store, "prod")
    assert highest() == 1
    assert visible_files(out) == ["a/1/model.onnx", "vision_b/1/model.onnx"]
    retrain(zoo, store, 5)
    retrain(zoo, store, 6)
    cli("tag", store, "prod")
    assert highest() == 3
    cli("tag", store, "prod", f"{A}@1")
    assert highest() == 4
    assert_computes(out / "a/4/model.onnx", seed=1)
    cli("rollback", store, A)
    cli("tag", store, "prod")
    assert highest() == 5
    assert_computes(out / "a/5/model.onnx", seed=5)
    (out / "a" / "10").mkdir()  # somebody else's
    assert highest() == 11
    assert_computes(out / "a/3/model.onnx", seed=6)


def test_a_version_appears_whole(store, tmp_path, monkeypatch):
    (tmp_path / "nets").mkdir()
    xml = write_sample(tmp_path / "nets")
    save_checkpoint(tmp_path / "nets" / "llm")
    zooport.convert(tmp_path / "nets", store, passes="none")
    out, real, seen = tmp_path / "out", export_module.swap_in, []

    def swap_in(new, target, obsolete):
        seen.append(target.parent.exists())
        real(new, target, obsolete)

    monkeypatch.setattr(export_module, "swap_in", swap_in)
    assert serve(store, out).ok
    assert seen == [False, False]
    assert sorted(os.listdir(out / xml.stem / "1")) == ["model.bin", "model.xml"]
    assert len(read(out / xml.stem / "1" / "model.xml").get_ops()) == len(read(xml).get_ops())
    assert len(os.listdir(out / "llm_model" / "1")) == 3


def test_no_folder_is_in_dest_while_files_are_written(store, out, monkeypatch):
    """Triton takes any folder for a model, and does not start if one has no version."""
    real, folders = export_module.write_files, []

    def write_files(*args):
        size = real(*args)
        folders.append([path for path in out.iterdir() if path.is_dir()])
        return size

    monkeypatch.setattr(export_module, "write_files", write_files)
    assert serve(store, out, A).ok
    assert folders == [[]]
    assert sorted(os.listdir(out)) == [".zooport-export.json", "a"]


def test_models_that_would_share_a_name_both_fail(zoo, store, out):
    save_convnet(zoo / "vision_b.onnx")
    zooport.convert(zoo, store, verify="off")
    assert [model.error_kind for model in serve(store, out).models] == [None, *["name_taken"] * 2]
    assert serve(store, out, prefix="vision").ok
    assert visible_files(out) == ["a/1/model.onnx", "b/1/model.onnx"]


def test_a_model_that_takes_over_the_folder_of_another_is_named(zoo, store, out):
    save_convnet(zoo / "audio" / "b.onnx", seed=9)
    zooport.convert(zoo, store, verify="off")
    assert serve(store, out, prefix="vision").warnings == []
    warning = f"audio/b.onnx replaces {B} as the server's model b"
    assert serve(store, out, prefix="audio").warnings == [warning]
    assert serve(store, out, prefix="audio", force=True).warnings == []


def test_a_name_that_is_too_long_once_flattened_fails_one_model(zoo, store, out):
    name = f"{'x' * 200}/{'y' * 200}.onnx"
    save_convnet(zoo / name)
    zooport.convert(zoo, store, verify="off")
    out.mkdir()
    result = serve(store, out)
    assert statuses(result) == {A: "exported", B: "exported", name: "failed"}
    assert result.failed[0].error_kind == "bad_name"


def test_delete_removes_files_whose_permissions_have_changed(zoo, store, out):
    serve(store, out)
    (out / "a" / "1" / "model.onnx").chmod(0o660)
    retrain(zoo, store, 5)
    assert serve(store, out, A, delete=True).warnings == []
    assert visible_files(out) == ["a/2/model.onnx"]


def test_delete_removes_old_numbers_and_models_but_not_the_servers_files(zoo, store, out):
    serve(store, out)
    (out / "a" / "config.pbtxt").write_text("max_batch_size: 8")
    retrain(zoo, store, 5)
    flags = ["export", store, out, A, "--layout", "serving", "--delete"]
    assert "would delete a/1\nwould delete vision_b/1" in cli(*flags, "--dry-run").stdout
    assert len(visible_files(out)) == 3
    cli(*flags)
    assert visible_files(out) == ["a/2/model.onnx", "a/config.pbtxt"]
    assert sorted(os.listdir(out)) == [".zooport-export.json", "a"]
    assert sorted(os.listdir(out / "a")) == ["2", "config.pbtxt"]


@pytest.mark.parametrize("layout", ["tree", "serving"])
def test_delete_spares_a_model_whose_new_version_fails(layout, zoo, store, out):
    zooport.export(store, out, layout=layout)
    before = visible_files(out)
    retrain(zoo, store, 5)
    for chunk in store.glob("weights.zarr/*/c.*"):
        chunk.write_bytes(b"damaged")
    result = zooport.export(store, out, layout=layout, delete=True)
    assert (statuses(result), result.deleted) == ({A: "failed", B: "unchanged"}, [])
    assert visible_files(out) == before


def test_delete_removes_only_what_zooport_wrote(zoo, store, out, tmp_path):
    save_convnet(zoo / "c.onnx")
    zooport.convert(zoo, store, verify="off")
    zooport.export(store, out, external_data=True)
    (out / "notes.txt").write_text("mine")
    (out / "c.onnx").write_text("edited")
    (tmp_path / "job.yaml").write_text("delete: true\nexternal_data: true\ninclude: [a.onnx]")
    result = zooport.export(store, out, config=tmp_path / "job.yaml")
    assert result.deleted == ["c.onnx", B]
    assert "c.onnx is no longer needed, but stays" in result.warnings[0]
    assert [name for name in visible_files(out) if name[0] != "a"] == ["c.onnx", "notes.txt"]
    assert not (out / "vision").exists()


def test_a_manifest_cannot_have_files_outside_dest_deleted(store, out):
    zooport.export(store, out, A)
    manifest = json.loads((out / ".zooport-export.json").read_text())
    files = manifest["models"][A]["files"]
    files[f"../{out.name}/{A}"] = files.pop(A)
    (out / ".zooport-export.json").write_text(json.dumps(manifest))
    assert zooport.export(store, out, B, delete=True).deleted == []
    assert (out / A).exists()


def test_serving_from_a_bucket(zoo, store, out, tmp_path):
    dest = f"memory://{tmp_path.name}"
    serve(store, dest, A)
    retrain(zoo, store, 5)
    serve(store, dest, A)
    assert serve(store, dest, f"{A}@1", delete=True).deleted == ["a/1", "a/2"]
    assert fsspec.filesystem("memory").find(f"{dest}/a") == [f"/{tmp_path.name}/a/3/model.onnx"]
