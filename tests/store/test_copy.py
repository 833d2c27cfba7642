"""`zooport copy`. `test_promise.py` stops it at each request, beside the other commands."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file

import zooport
from tests.store.simulation import weights_file
from tests.support.zoos import arrays, assert_sound, cli, cli_json, numbers, opened
from zooport.catalog.tagging import editing
from zooport_codecs.store import layout
from zooport_codecs.store.arrays import StoredTensor
from zooport_codecs.store.copying import Copier
from zooport_codecs.store.tag_history import Tag

pytestmark = pytest.mark.usefixtures("in_process")

A, B = "a.safetensors", "team/b.safetensors"


def publish(store, name, *labels, **options):
    path = store.with_name(f"{store.name}-source") / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(weights_file(labels))
    assert zooport.convert(path, store, prefix=name.rpartition("/")[0], **options).ok


@pytest.fixture(autouse=True)
def filled(store, in_process):
    """`prod` has moved from version 1 of `a` to 2, `staging` has 3, and both have `b`."""
    publish(store, B, "shared", "b")
    for label, tag in (("one", "prod"), ("two", "prod"), ("three", "staging")):
        publish(store, A, "shared", label)
        zooport.tag(store, tag)


@pytest.fixture
def dest(tmp_path):
    return tmp_path / "dest"


def files(folder, *parts):
    paths = (path for part in parts or ["."] for path in (folder / part).rglob("*"))
    return {path.relative_to(folder): path.read_bytes() for path in paths if path.is_file()}


def tags(store):
    all_tags = opened(store).tags
    return {t: {m: v.number for m, v in all_tags.read(t).items()} for t in all_tags.names()}


def test_a_backup_has_the_same_files_and_leaves_the_source_alone(store, dest):
    publish(store, "labelled.safetensors", "shared", label={"by": "us"})
    before = files(store)
    plan = zooport.copy(store, dest, dry_run=True)
    assert not dest.exists()
    result = zooport.copy(store, dest)
    assert (result.arrays, result.bytes, result.tags) == (5, plan.bytes, plan.tags)
    assert files(store) == before
    parts = ("models", "weights.zarr", "tags")
    assert files(dest, *parts) == files(store, *parts)
    assert layout.format_version(opened(dest).folder) == 2
    assert len(cli_json("ls", dest, "--label=by=us")["models"]) == 1
    assert "5 copied" in cli("log", dest).stdout

    copied = files(dest)
    assert "Copied 0 versions and 0 arrays, 0 B" in cli("copy", store, dest).stdout
    assert files(dest) == copied
    zooport.rollback(store, tag="prod")
    zooport.copy(store, dest)
    assert files(dest, "tags") == files(store, "tags")


def test_a_host_follows_a_tag_and_fetches_only_what_it_lacks(store, dest):
    cli("copy", store, dest, "--tag=prod")
    assert (numbers(dest), tags(dest)) == ({A: [2], B: [1]}, {"prod": {A: 2, B: 1}})
    assert layout.format_version(opened(dest).folder) == 1

    zooport.tag(store, "prod", from_tag="staging")
    zooport.tag(store, "prod", B, delete=True)
    publish(dest, "own.safetensors", "own")
    zooport.tag(dest, "prod", "own.safetensors")
    result = zooport.copy(store, dest, tag="prod")
    assert (result.arrays, tags(dest)) == (1, {"prod": {A: 3, "own.safetensors": 1}})
    zooport.gc(dest, keep_last=1)
    zooport.rollback(dest, run=result.id)
    assert tags(dest) == {"prod": {A: 2, B: 1, "own.safetensors": 1}}
    assert_sound(dest)


@pytest.mark.parametrize(
    ("choice", "versions", "tagged"),
    [
        ([A], {A: [1, 2, 3]}, {"prod": {A: 2}, "staging": {A: 3}}),
        ([f"{A}@1"], {A: [1]}, {}),
        ([f"{A}@prod"], {A: [2]}, {"prod": {A: 2}}),
        (["team/*"], {B: [1]}, {"prod": {B: 1}, "staging": {B: 1}}),
        (["--prefix=team", "--tag=prod"], {B: [1]}, {"prod": {B: 1}}),
        (["a.*", "--tag=staging"], {A: [3]}, {"staging": {A: 3}}),
    ],
)
def test_choosing_what_to_copy(choice, versions, tagged, store, dest):
    cli("copy", store, dest, *choice)
    assert (numbers(dest), tags(dest)) == (versions, tagged)
    assert_sound(dest)


@pytest.mark.parametrize("flags", [[], ["--tag=prod"]])
def test_a_name_does_not_select_its_namesake_in_a_folder(flags, store, dest):
    publish(store, f"team/{A}", "namesake")
    zooport.tag(store, "prod")
    cli("copy", store, dest, A, *flags)
    assert (list(numbers(dest)), tags(dest)["prod"]) == ([A], {A: 3})


def test_a_label_raises_the_format_of_the_destination_too(store, dest):
    publish(store, "labelled.safetensors", "shared", label={"by": "us"})
    zooport.copy(store, dest, "labelled.safetensors")
    assert layout.format_version(opened(dest).folder) == 2


def test_a_name_that_leads_out_of_the_store_is_not_copied(store, tmp_path):
    version = opened(store).resolve(B)
    shutil.copytree(store / "models" / B, tmp_path / "outside")
    with editing(opened(store)) as editor:
        editor.save("odd", Tag({"../../outside": version._replace(model="../../outside")}))
    assert not zooport.copy(store, tmp_path / "host" / "dest", tag="odd").ok
    assert not (tmp_path / "host" / "outside").exists()


def test_wrong_places_and_names_are_refused(store, dest):
    cli("copy", store, store, status=2)
    assert "has no model" in cli("copy", store, dest, "other", status=1).stderr
    assert "has no tag" in cli("copy", store, dest, "--tag=other", status=1).stderr
    cli("copy", store, dest, "--tag=", status=2)
    assert not dest.exists()
    dest.mkdir()
    (dest / "notes.txt").touch()
    assert "is not a store" in cli("copy", store, dest, status=1).stderr


def test_another_version_of_the_same_number_stops_that_model_and_its_tags(store, dest):
    publish(dest, A, "other")
    rival = opened(dest).resolve(A)
    output = cli("copy", store, dest, status=3).stdout
    assert f"run `zooport rm` there on {A}@{rival.id}" in output
    assert (opened(dest).versions(A), numbers(dest)[B], tags(dest)) == ([rival], [1], {})
    cli("rm", dest, f"{A}@{rival.id}")
    cli("copy", store, dest)
    assert (numbers(dest), tags(dest)) == (numbers(store), tags(store))


def test_names_that_differ_only_in_case_are_kept_apart(store, dest):
    publish(dest, A.capitalize(), "other")
    result = zooport.copy(store, dest)
    assert {model.name for model in result.models if model.status == "failed"} == {A}


def test_swapped_chunks_never_reach_the_destination(tmp_path, dest):
    source = tmp_path / "large"
    save_file({"w": np.arange(3 << 20, dtype=np.int32)}, tmp_path / A)
    zooport.convert(tmp_path / A, source)
    zooport.tag(source, "prod")
    assert zooport.copy(source, tmp_path / "sound").ok
    assert_sound(tmp_path / "sound")

    first, second, _ = sorted(source.glob("weights.zarr/*/c.*"))
    shutil.copy(first, second)
    result = zooport.copy(source, dest)
    assert "does not hold what its address says" in result.models[0].reason
    assert (result.ok, arrays(dest), numbers(dest), tags(dest)) == (False, set(), {}, {})


def test_a_copy_that_was_stopped_sends_only_the_rest(store, dest, monkeypatch):
    real, calls = StoredTensor.checked_files, iter(range(100))

    def fail_late(*args):
        if next(calls) >= 3:
            raise KeyboardInterrupt
        return real(*args)

    with monkeypatch.context() as patch:
        patch.setattr(StoredTensor, "checked_files", fail_late)
        cli("copy", store, dest, status=130)
    assert_sound(dest)
    assert zooport.copy(store, dest).arrays == 2
    assert numbers(dest) == numbers(store)


def test_what_gc_takes_from_the_source_meanwhile_is_passed_over(store, dest, monkeypatch):
    zooport.tag(store, "prod", delete=True)
    real = Copier.copy

    def collect_first(*args):
        zooport.gc(store, keep_last=1)
        return real(*args)

    monkeypatch.setattr(Copier, "copy", collect_first)
    result = zooport.copy(store, dest)
    assert [model.status for model in result.models] == ["skipped", "skipped", "copied", "copied"]
    assert (result.ok, tags(dest)) == (True, tags(store))


def test_a_backup_that_has_missed_a_current_version_is_not_ok(store, dest, monkeypatch):
    for tag in ("prod", "staging"):
        zooport.tag(store, tag, delete=True)
    real = Copier.copy

    def replace_first(*args):
        publish(store, A, "four")
        zooport.gc(store, keep_last=1)
        return real(*args)

    with monkeypatch.context() as patch:
        patch.setattr(Copier, "copy", replace_first)
        assert "copy again" in cli("copy", store, dest, status=3).stdout
    assert zooport.copy(store, dest).ok
    assert numbers(dest) == {A: [4], B: [1]}
