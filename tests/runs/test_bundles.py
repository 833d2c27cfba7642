"""A folder as one entry: published whole or not at all."""

import os
import shutil

import pytest

import zooport
from tests.support.zoos import assert_sound, cli, numbers, opened, save_convnet, statuses
from zooport.run.model import bundle as bundle_module
from zooport.run.model import convert as convert_module
from zooport.run.model import parts
from zooport_codecs.formats.bundle import contents_of

pytestmark = pytest.mark.usefixtures("in_process")

NAME = "repos/small"


@pytest.fixture
def repo(tmp_path):
    """A repository with two nets, plain and hidden files, a script, a link and an empty folder."""
    folder = tmp_path / "source" / NAME
    save_convnet(folder / "encoder.onnx", seed=1)
    save_convnet(folder / "onnx" / "decoder.onnx", seed=2, external=True)
    (folder / "config.json").write_text('{"width": 8}')
    (folder / ".gitattributes").write_text("*.onnx filter=lfs\n")
    (folder / "run.sh").write_text("#!/bin/sh\n")
    (folder / "run.sh").chmod(0o755)
    (tmp_path / "blob").write_text("cat\ndog\n")
    (folder / "labels.txt").symlink_to(tmp_path / "blob")
    (folder / "logs").mkdir()
    for ignored in (".git", ".cache"):
        (folder / ignored).mkdir()
        (folder / ignored / "state").write_text("not part of the model")
    return folder


def convert(repo, store, **options):
    return zooport.convert(
        repo.parents[1], store, **{"bundle": "repos/*", "verify": "off", **options}
    )


def contents(store, name=NAME):
    return contents_of(opened(store).load(opened(store).resolve(name)).net)


@pytest.fixture
def staged(monkeypatch):
    """The keys of the sources whose stages are run."""
    keys, real = [], convert_module.run_stages

    def run_stages(source, *args):
        keys.append(source.url.rpartition("/")[2])
        return real(source, *args)

    monkeypatch.setattr(convert_module, "run_stages", run_stages)
    return keys


def test_a_bundle_holds_every_file_and_its_nets_are_optimised_and_verified(repo, store):
    save_convnet(repo.parents[1] / "alone.onnx")
    run = convert(repo, store, verify="auto")
    assert (statuses(run), run.passed_over) == ({"alone.onnx": "converted", NAME: "converted"}, 0)
    result = run.models[1]
    assert (result.format, result.nodes_before, result.nodes_after) == ("bundle", 10, 6)
    assert result.verification == "passed"
    members, executables, empty_folders = contents(store)
    assert {path: net.format for path, net in members.items()} == {
        **dict.fromkeys([".gitattributes", "config.json", "labels.txt", "run.sh"], "file"),
        **dict.fromkeys(["encoder.onnx", "onnx/decoder.onnx"], "onnx"),
    }
    assert (executables, empty_folders) == (["run.sh"], ["logs"])
    cli("gc", store)
    assert_sound(store)


def test_only_changed_members_are_redone(repo, store, staged, tmp_path):
    convert(repo, store)
    staged.clear()
    assert statuses(convert(repo, store)) == {NAME: "unchanged"}
    (repo / "encoder.onnx").touch()
    assert statuses(convert(repo, store)) == {NAME: "unchanged"}
    shutil.rmtree(store / "cache")
    assert statuses(convert(repo, store)) == {NAME: "unchanged"}
    assert staged == []

    (repo / "config.json").write_text('{"width": 9}')
    assert "config.json" in convert(repo, store, dry_run=True).models[0].reason
    assert convert(repo, store).models[0].published
    assert staged == ["config.json", "small"]
    convert(repo, tmp_path / "fresh")
    digests = [
        zooport.open_store(s).load(NAME).info.header.graph_digest
        for s in (store, tmp_path / "fresh")
    ]
    assert digests[0] == digests[1]


@pytest.mark.parametrize("change", ["delete", "rename", "chmod", "mkdir", "hidden", "setting"])
def test_any_change_to_the_folder_makes_a_version(change, repo, store):
    convert(repo, store)
    options = {}
    if change == "delete":
        (repo / "config.json").unlink()
    elif change == "rename":
        (repo / "config.json").rename(repo / "config.yaml")
    elif change == "chmod":
        (repo / "run.sh").chmod(0o644)
    elif change == "mkdir":
        (repo / "more").mkdir()
    elif change == "hidden":
        (repo / ".gitattributes").write_text("")
    else:
        options = {"overrides": {"encoder.onnx": {"passes": "none"}}}
    assert convert(repo, store, **options).models[0].published
    assert ("config.json" in contents(store).members) == (change not in ("delete", "rename"))
    assert not convert(repo, store, **options).models[0].published


def test_if_one_member_fails_the_bundle_keeps_its_version(repo, store):
    convert(repo, store)
    good = (repo / "encoder.onnx").read_bytes()
    (repo / "encoder.onnx").write_bytes(good[:100])
    (repo / "config.json").write_text('{"width": 9}')
    for is_known in (False, True):
        (failure,) = convert(repo, store).failed
        assert (failure.error_kind, failure.known_failure) == ("member_failed", is_known)
        assert failure.error.startswith(f"{NAME}: encoder.onnx: ")
    assert numbers(store) == {NAME: [1]}
    (repo / "encoder.onnx").write_bytes(good)
    assert convert(repo, store).ok
    assert numbers(store) == {NAME: [1, 2]}


def test_a_file_that_changes_after_its_task_stops_the_bundle(repo, store, monkeypatch):
    real = bundle_module.compose

    def change_then_compose(*args):
        (repo / "config.json").write_text('{"width": 100}')
        return real(*args)

    monkeypatch.setattr(bundle_module, "compose", change_then_compose)
    assert convert(repo, store).failed[0].error_kind == "source_changed"
    assert numbers(store) == {}


def test_a_broken_link_is_a_failed_member_unless_it_is_excluded(repo, store):
    (repo / "gone.txt").symlink_to("nowhere")
    assert "gone.txt" in convert(repo, store).failed[0].error
    assert convert(repo, store, exclude="gone.txt").ok


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({}, "small"),
        ({"prefix": "hf/tiny"}, "hf/tiny"),
        ({"variants": {"server": {}}}, "server/small"),
    ],
)
def test_the_source_itself_can_be_a_bundle(options, name, repo, store):
    for status in ("converted", "unchanged"):
        run = zooport.convert(repo, store, bundle=".", verify="off", **options)
        assert (statuses(run), run.left_source) == ({name: status}, [])
    assert "onnx/decoder.onnx" in contents(store, name).members


def test_a_rollback_lasts_and_a_bundle_that_left_is_reported(repo, store):
    save_convnet(repo.parents[1] / "alone.onnx")
    convert(repo, store)
    save_convnet(repo / "encoder.onnx", seed=5)
    convert(repo, store)
    cli("rollback", store, NAME)
    for _ in range(2):
        assert statuses(convert(repo, store))[NAME] == "unchanged"
        os.utime(repo / "encoder.onnx")
    shutil.rmtree(repo)
    assert convert(repo, store).left_source == [NAME]


def test_a_large_member_is_spread_too(repo, store, tmp_path, monkeypatch):
    convert(repo, tmp_path / "whole")
    monkeypatch.setattr(parts, "LARGE_BYTES", 4000)
    monkeypatch.setattr(parts, "PART_BYTES", 3000)
    assert convert(repo, store).ok
    bodies = [opened(s).document(opened(s).resolve(NAME))[1] for s in (store, tmp_path / "whole")]
    assert bodies[0] == bodies[1]
