"""Plans where globs, variants, bundles and the cache meet."""

import os
import shutil

import pytest

import zooport
from tests.support.zoos import cli, cli_json, numbers, opened, save_convnet, statuses
from zooport.run.execute import local
from zooport.run.model import parts
from zooport.run.model.bundle import bundle_header
from zooport.run.model.inspect import InspectTask
from zooport.run.plan.bundles import folder_name
from zooport.verify.reasons import TRANSIENT, Reason
from zooport_codecs.document.header import Header
from zooport_codecs.errors import ErrorKind
from zooport_codecs.formats.bundle import contents_of
from zooport_codecs.storage import Location

pytestmark = pytest.mark.usefixtures("in_process")

REPO = "org/repo"


@pytest.fixture
def source(tmp_path):
    save_convnet(tmp_path / "source" / REPO / "a.onnx", external=True)
    (tmp_path / "source" / REPO / "config.json").write_text("{}")
    return tmp_path / "source"


def convert(source, store, **options):
    return zooport.convert(source, store, **{"bundle": "*/*", "verify": "off", **options})


def members(store):
    return sorted(contents_of(opened(store).load(opened(store).resolve(REPO)).net).members)


def make_the_data_file_a_plain_one(source):
    save_convnet(source / REPO / "a.onnx", seed=1)
    (source / REPO / "a.onnx.data").write_text("notes")


def test_a_bundle_follows_an_excluded_file_that_one_of_its_nets_needs(source, store, tmp_path):
    convert(source, store, exclude="*.data")
    save_convnet(tmp_path / "a.onnx", seed=7, external=True)
    shutil.copy(tmp_path / "a.onnx.data", source / REPO)
    assert convert(source, store, exclude="*.data").models[0].published
    assert not convert(source, store, exclude="*.data").models[0].published


def test_a_former_side_file_joins_its_bundle_after_a_run_that_left_that_out(source, store):
    save_convnet(source / "alone.onnx")
    convert(source, store)
    make_the_data_file_a_plain_one(source)
    convert(source, store, include="alone.onnx")
    convert(source, store)
    assert members(store) == ["a.onnx", "a.onnx.data", "config.json"]


def test_a_bundle_is_not_published_without_a_former_side_file(source, store, monkeypatch):
    convert(source, store)
    make_the_data_file_a_plain_one(source)
    with monkeypatch.context() as patch:
        patch.setattr(InspectTask, "run", lambda task, *_: task.failure("no", ErrorKind.STORAGE))
        assert convert(source, store).failed
    assert numbers(store) == {REPO: [1]}
    assert convert(source, store).ok
    assert members(store) == ["a.onnx", "a.onnx.data", "config.json"]


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"prefix": "hf"}, "hf/org/repo"),
        ({"prefix": "hf", "bundle": "hf/*/*"}, "hf/org/repo"),
        ({"variants": {"server": {}}}, "server/org/repo"),
    ],
)
def test_a_prefix_does_not_change_which_folders_are_bundles(options, name, source, store):
    assert list(statuses(convert(source, store, dry_run=True, **options))) == [name]


def test_only_a_glob_that_spells_a_variant_matches_its_name(zoo, store):
    def names(**options):
        return list(statuses(zooport.convert(zoo, store, dry_run=True, **options)))

    save_convnet(zoo / "a_int8.onnx")
    own = ["int8/a.onnx", "int8/vision/b.onnx"]
    assert names(variants={"int8": {}}, exclude="*int8*") == own
    assert names(variants={"int8": {}, "full": {}}, exclude=["full", "int8/a_*"]) == own


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"bundle": "typo/*"}, "--bundle 'typo/*' matches no folder"),
        ({"variants": {"a": {}, "b": {"include": "typo"}}}, "the variant 'b' selects no model"),
    ],
)
def test_a_selection_that_comes_to_nothing_is_named(options, warning, source, store):
    assert convert(source, store, dry_run=True, **options).warnings == [warning]


def test_sources_in_one_folder_keep_each_others_known_failures(tmp_path, store):
    sources = [save_convnet(tmp_path / "zoo" / name) for name in ("a.onnx", "b.onnx")]
    for path in sources:
        path.write_bytes(path.read_bytes()[:100])
    zooport.convert(store=store, sources=sources)
    again = zooport.convert(store=store, sources=sources)
    assert [model.known_failure for model in again.models] == [True, True]


def test_a_bundle_stays_adopted_over_a_run_that_leaves_it_out(source, store, tmp_path):
    save_convnet(source / "alone.onnx")
    convert(source, store)
    moved = source.rename(tmp_path / "moved")
    convert(moved, store, adopt=True)
    convert(moved, store, include="alone.onnx")
    (moved / REPO / "config.json").write_text("[]")
    assert statuses(convert(moved, store))[REPO] == "converted"


def test_a_bundles_one_large_member_gets_several_processes(source, store, monkeypatch):
    (source / REPO / "config.json").unlink()
    monkeypatch.setattr(parts, "LARGE_BYTES", 4000)
    monkeypatch.setattr(parts, "PART_BYTES", 3000)
    counts, real = [], local.local_limits

    def local_limits(options, tasks, is_store_local):
        counts.append(len(tasks))
        return real(options, tasks, is_store_local)

    monkeypatch.setattr(local, "local_limits", local_limits)
    assert convert(source, store).ok
    assert counts[-1] > 1


def test_a_bundle_from_another_store_says_that_it_goes_without_the_options(source, store, tmp_path):
    convert(source, store)
    run = zooport.convert(store, tmp_path / "other", target={"onnx": "21"})
    assert run.ok
    assert run.warnings == ["bundles from another store are copied as they are, with no stages"]


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("ftp://user:dummy-password@localhost", "localhost"),
        ("hf://org/repo@refs/pr/1", "repo"),
        ("/zoo/bert@v2", "bert@v2"),
    ],
)
def test_the_name_of_a_source_has_no_login_and_no_revision(url, name):
    assert folder_name(Location.of(url)) == name


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="pipes have no paths here")
def test_a_config_can_come_through_a_pipe(zoo, store):
    def piped(text):
        reader, writer = os.pipe()
        os.write(writer, text.encode())
        os.close(writer)
        return f"/dev/fd/{reader}"

    assert cli_json("convert", zoo, store, "--config", piped("verify: off"))["models"]
    assert "vision/b.onnx" in cli("ls", store, "--config", piped("prefix: vision")).stdout


def test_a_bundle_shows_the_skipped_check_that_may_pass_another_time():
    def skipped(reason):
        verdict = {"outcome": "skipped", "reason": reason}
        return Header(format="onnx", rules={"fold": 1}, verification=verdict)

    lasting = next(r for r in Reason if r not in TRANSIENT and r != Reason.NOTHING_CHANGED)
    header = bundle_header({"a": skipped(lasting), "b": skipped(Reason.OUT_OF_MEMORY)})
    assert header.verification["member"] == "b"
