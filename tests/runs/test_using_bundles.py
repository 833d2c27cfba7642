"""Exporting, saving, showing, comparing and migrating bundles."""

import os
import shutil

import fsspec
import numpy as np
import onnx
import pytest

import zooport
from tests.runs.test_bundles import NAME, convert, repo  # noqa: F401 - a fixture
from tests.support.checkpoints import save_checkpoint
from tests.support.onnx_models import assert_same_outputs, parse, run
from tests.support.openvino_models import read, write_sample
from tests.support.zoos import (
    IMAGE,
    assert_computes,
    assert_sound,
    cli,
    cli_json,
    convnet,
    numbers,
    opened,
    save_convnet,
    statuses,
)
from zooport.viewer import open_server
from zooport_codecs.storage import swap
from zooport_codecs.store.leases import Lease

pytestmark = pytest.mark.usefixtures("in_process")

FILES = [".gitattributes", "config.json", "empty", "encoder.onnx", "labels.txt", "logs", "onnx"]
FILES += ["onnx/decoder.onnx", "onnx/decoder.onnx.data", "run.sh"]


@pytest.fixture
def source(repo, store, in_process):  # noqa: F811
    """The repository, which has been converted once."""
    (repo / "empty").touch()
    assert convert(repo, store, label={"owner": "search"}).ok
    return repo


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def update(source, store):
    assert convert(source, store, label={"owner": "search"}).models[0].published


def paths(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("how", ["tree", "serving", "save"])
def test_the_folder_comes_back_whole(how, source, store, out):
    folder = out / ("repos_small/1" if how == "serving" else NAME)
    if how == "save":
        assert folder / "config.json" in zooport.open_store(store).load(NAME).save(folder)
    else:
        for status in ("exported", "unchanged"):
            assert statuses(zooport.export(store, out, layout=how)) == {NAME: status}
    assert paths(folder) == FILES
    assert os.listdir(folder.parent) == [folder.name]
    assert (folder / "labels.txt").read_text() == "cat\ndog\n"
    assert [os.access(folder / name, os.X_OK) for name in ("run.sh", "empty")] == [True, False]
    assert_computes(folder / "onnx/decoder.onnx", seed=2)


@pytest.mark.parametrize("can_exchange", [True, False])
def test_deleted_files_go_and_other_peoples_stay(can_exchange, source, store, out, monkeypatch):
    if not can_exchange:
        monkeypatch.setattr(swap, "_exchange", lambda *folders: False)
    zooport.export(store, out)
    folder = out / NAME
    (folder / "mine").mkdir()
    (folder / "notes.txt").write_text("mine")
    (folder / "link").symlink_to("nowhere")
    shutil.rmtree(source / "onnx")
    (source / "logs").rmdir()
    (source / "config.json").unlink()
    update(source, store)
    result = zooport.export(store, out)
    assert (result.ok, result.warnings) == (True, [])
    kept = [".gitattributes", "empty", "encoder.onnx", "labels.txt", "run.sh"]
    assert sorted(os.listdir(folder)) == sorted([*kept, "link", "mine", "notes.txt"])
    assert os.listdir(folder.parent) == [folder.name]


@pytest.mark.parametrize("how", ["chmod", "copy"])
def test_new_permissions_or_a_copy_of_dest_do_not_disown_the_files(how, source, store, out):
    zooport.export(store, out)
    if how == "copy":
        out = shutil.copytree(out, out.with_name("copy"))
    for path in contents(out):  # as Kubernetes does to a volume whenever it mounts it
        path.chmod(path.stat().st_mode | 0o060)
    (source / "config.json").write_text('{"width": 16}')
    (source / "labels.txt").unlink()
    update(source, store)
    result = zooport.export(store, out)
    assert (result.ok, result.warnings) == (True, [])
    assert paths(out / NAME) == [path for path in FILES if path != "labels.txt"]


def test_an_export_that_was_killed_does_not_block_the_next(source, store, out):
    zooport.export(store, out)
    manifest = out / ".zooport-export.json"
    before = manifest.read_bytes()
    for width in (16, 32):
        (source / "config.json").write_text(f'{{"width": {width}}}')
        update(source, store)
        assert zooport.export(store, out).ok
        manifest.write_bytes(before)  # the manifest is written last
    assert (out / NAME / "config.json").read_text() == '{"width": 32}'


def test_delete_keeps_the_served_files_of_a_bundle_that_fails(repo, store, out):  # noqa: F811
    zooport.convert(repo.parents[1], store, verify="off")
    zooport.export(store, out, layout="serving")
    before = contents(out).keys()
    convert(repo, store)
    (out / NAME.replace("/", "_")).write_text("in the way")
    result = zooport.export(store, out, layout="serving", delete=True)
    assert (statuses(result), result.deleted) == ({NAME: "failed"}, [])
    assert before <= contents(out).keys()


def test_a_damaged_member_leaves_the_old_export_as_it_is(source, store, out):
    zooport.export(store, out)
    before, chunks = contents(out / NAME), set(store.glob("weights.zarr/*/c.*"))
    (source / "config.json").write_text("{}")
    save_convnet(source / "onnx" / "decoder.onnx", seed=7)
    update(source, store)
    (set(store.glob("weights.zarr/*/c.*")) - chunks).pop().unlink()
    assert statuses(zooport.export(store, out)) == {NAME: "failed"}
    assert contents(out / NAME) == before


@pytest.mark.parametrize("link", ["repos", NAME, f"{NAME}/onnx", f"{NAME}/config.json"])
def test_nothing_is_written_through_a_link(link, source, store, out, tmp_path):
    outside, is_file = tmp_path / "outside", link.endswith(".json")
    outside.mkdir()
    (outside / "file").write_text("kept")
    (out / link).parent.mkdir(parents=True)
    (out / link).symlink_to(outside / "file" if is_file else outside)
    assert zooport.export(store, out, force=True).ok == is_file
    assert (paths(outside), (outside / "file").read_text()) == (["file"], "kept")


@pytest.mark.parametrize("word", [b"config.json", b"logs", b"decoder.onnx.data"])
def test_a_path_in_a_document_cannot_leave_the_folder(word, source, store, out, tmp_path):
    stored = opened(store)
    version = stored.resolve(NAME)
    header, body = stored.document(version)
    assert word in body
    body = body.replace(b'"%s"' % word, word).replace(word, b'"../../../../escaped"')
    with Lease(stored.folder, "write") as lease:
        stored.publish(NAME, version, "convert", header, body, lease.key)
    assert zooport.export(store, out).failed[0].error_kind == "outside_folder"
    with pytest.raises(zooport.ZooportError, match="not inside"):
        zooport.open_store(store).load(NAME).save(out / "a" / "b" / "c")
    assert list(tmp_path.rglob("escaped")) == []


@pytest.mark.parametrize("is_moved", [False, True])
def test_the_originals_are_not_overwritten(is_moved, source, store, tmp_path):
    root = source.parents[1]
    if is_moved:
        root = root.rename(tmp_path / "moved")
    before = contents(root / NAME)
    assert zooport.export(store, root).failed[0].error_kind == "would_overwrite"
    assert contents(root / NAME) == before


def test_a_bundle_takes_over_from_the_entries_that_its_files_were(repo, store, out):  # noqa: F811
    zooport.convert(repo.parents[1], store, verify="off", files="*")
    zooport.export(store, out)
    (repo / "config.json").unlink()
    convert(repo, store)
    assert statuses(zooport.export(store, out)) == {NAME: "exported"}
    assert paths(out / NAME) == [name for name in FILES if name not in ("config.json", "empty")]


def test_a_bundle_takes_over_the_files_of_entries_that_were_removed(repo, store, out):  # noqa: F811
    zooport.convert(repo.parents[1], store, verify="off", files="*")
    zooport.export(store, out)
    cli("rm", store, f"{NAME}/config.json")
    (repo / "config.json").write_text("{}")
    convert(repo, store)
    assert zooport.export(store, out, NAME).ok
    assert (out / NAME / "config.json").read_text() == "{}"


def test_the_working_directory_is_not_swapped_away(source, store, out, monkeypatch):
    out.mkdir()
    monkeypatch.chdir(out)
    with pytest.raises(zooport.ZooportError, match="working directory"):
        zooport.open_store(store).load(NAME).save(".")


def test_members_that_share_a_data_file_both_load(source, store, out):
    shutil.copy(source / "onnx/decoder.onnx", source / "onnx/twin.onnx")
    update(source, store)
    assert zooport.export(store, out).ok
    for name in ("decoder.onnx", "twin.onnx"):
        assert_computes(out / NAME / "onnx" / name, seed=2)


def test_members_of_other_formats_keep_their_side_files(store, out, tmp_path):
    folder = tmp_path / "mixed"
    save_checkpoint(folder / "llm")
    xml = write_sample(folder)
    assert zooport.convert(folder, store, bundle=".", passes="none").ok
    assert zooport.export(store, out).ok
    assert paths(out / "mixed") == paths(folder)
    assert read(out / "mixed" / xml.name).get_ops()


def test_a_bundle_in_a_bucket(source, store, tmp_path):
    dest, memory = f"memory://{tmp_path.name}", fsspec.filesystem("memory")
    zooport.export(store, dest)
    memory.pipe_file(f"{dest}/{NAME}/notes.txt", b"mine")
    (source / "config.json").unlink()
    update(source, store)
    for status in ("exported", "unchanged"):
        assert statuses(zooport.export(store, dest)) == {NAME: status}
    names = {path.partition(f"{NAME}/")[2] for path in memory.find(f"{dest}/{NAME}")}
    assert names == {*FILES, "notes.txt"} - {"config.json", "logs", "onnx"}


def test_delete_removes_a_bundle_with_its_empty_folders(source, store, out):
    zooport.export(store, out)
    assert zooport.export(store, out, layout="serving", delete=True).deleted == [NAME]
    assert sorted(os.listdir(out)) == [".zooport-export.json", "repos_small"]


def test_python_reaches_the_members(source, store):
    bundle = zooport.open_store(store).load(NAME)
    encoder = bundle.members["encoder.onnx"]
    assert (encoder.info.name, encoder.info.header.nodes) == (f"{NAME}/encoder.onnx", 3)
    assert [node.op for node in encoder.nodes()] == ["Conv", "Relu", "Conv"]
    assert_same_outputs({"y": encoder.session().run(None, IMAGE)[0]}, run(convnet(1), IMAGE))
    np.testing.assert_array_equal(encoder.weights["head"], bundle.weights["encoder.onnx/head"])
    assert bundle.members["labels.txt"].weights["content"].numpy().tobytes() == b"cat\ndog\n"
    assert encoder.members == {}


def test_show_lists_the_members_and_can_describe_one(source, store):
    lines = [line.split() for line in cli("show", store, NAME).stdout.splitlines()]
    assert ["owner", "search"] in lines
    assert ["logs/", "empty", "folder"] in lines
    assert ["run.sh", "file,", "executable", "10", "B"] in lines
    assert cli_json("show", store, NAME, "--member", "encoder.onnx")["inputs"][0]["name"] == "x"
    assert "did you mean" in cli("show", store, NAME, "--member", "encoder.onx", status=1).stderr


def test_view_draws_one_member(source, store):
    pytest.importorskip("netron")
    version = opened(store).resolve(NAME)
    with pytest.raises(zooport.UsageError, match=r"--member encoder\.onnx or "):
        open_server(opened(store), version)
    open_server(opened(store), version, member="encoder.onnx").server_close()


def test_diff_goes_member_by_member(source, store):
    (source / "config.json").write_text('{"width": 9}\x1b')
    (source / "empty").write_bytes(b"\xff\0")
    (source / "labels.txt").rename(source / "names.txt")
    (source / "run.sh").chmod(0o644)
    save_convnet(source / "encoder.onnx", seed=1, head_seed=9)
    update(source, store)
    members = cli_json("diff", store, NAME)["members"]
    assert (members["added"], members["removed"]) == (["names.txt"], ["labels.txt"])
    assert list(members["changed"]) == ["config.json", "empty", "encoder.onnx"]
    assert members["executables"] == [{"name": "run.sh", "old": True, "new": False}]
    assert [row["name"] for row in members["changed"]["encoder.onnx"]["weights"]["changed"]] == [
        "head"
    ]
    text = cli("diff", store, NAME).stdout
    assert '  -{"width": 8}\n  +{"width": 9}\\x1b\n' in text
    assert "0 -> 2 bytes; not text" in text
    assert text.endswith("Members: 3 changed, 1 added, 1 removed, 3 unchanged\n")


def opsets(store):
    members = zooport.open_store(store).load(NAME).members
    return [members[path].info.header.format_version for path in members if ".onnx" in path]


def test_migrating_makes_one_version_that_convert_leaves_alone(source, store, out):
    (plan,) = zooport.migrate(store, target={"onnx": 21}, dry_run=True).models
    assert (plan.status, numbers(store)) == ("converted", {NAME: [1]})
    assert plan.steps[0].startswith("encoder.onnx: ")
    assert zooport.migrate(store, target={"onnx": 21}).models[0].published
    assert statuses(zooport.migrate(store, target={"onnx": 21})) == {NAME: "unchanged"}
    (source / "encoder.onnx").touch()
    assert statuses(convert(source, store, label={"owner": "search"})) == {NAME: "unchanged"}
    assert (opsets(store), numbers(store)) == (["21", "21"], {NAME: [1, 2]})
    assert zooport.open_store(store).ls()[0].header.labels == {"owner": "search"}
    assert_sound(store)
    zooport.export(store, out)
    assert paths(out / NAME) == FILES
    assert_computes(out / NAME / "onnx/decoder.onnx", seed=2)

    save_convnet(source / "encoder.onnx", seed=5)
    (warning,) = convert(source, store, label={"owner": "search"}).models[0].warnings
    assert warning.startswith("encoder.onnx: it had been migrated to 21")
    assert opsets(store) == ["17", "21"]


def test_if_one_member_cannot_be_migrated_none_is(source, store):
    text = 'g (string[1] x) => (bool[1] y) { y = RegexFullMatch <pattern = "a"> (x) }'
    onnx.save(parse(text, opset=20), source / "new.onnx")
    update(source, store)
    (failure,) = zooport.migrate(store, target={"onnx": 15}, verify="off").failed
    assert failure.error.startswith(f"{NAME}: new.onnx: ")
    assert opsets(store) == ["17", "20", "17"]
    only = {"encoder.onnx": {"target": {"onnx": 15}}}
    assert zooport.migrate(store, overrides=only, verify="off").ok
    assert opsets(store) == ["15", "20", "17"]
