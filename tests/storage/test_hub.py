"""The Hugging Face Hub as a source, on a mock."""

import pickle
import random

import pytest

import zooport
from tests.support import servers
from tests.support.websites import Hub
from tests.support.zoos import statuses
from zooport_codecs.errors import ErrorKind, NotFoundError, StorageError
from zooport_codecs.formats import Source
from zooport_codecs.storage import Location

pytest.importorskip("huggingface_hub")
pytestmark = pytest.mark.usefixtures("in_process")

REPO = "hf://owner/repo"


@pytest.fixture
def hub():
    with servers.in_background(Hub()) as hub:
        yield hub


@pytest.mark.parametrize("url", [REPO, "hf://models/owner/repo", f"{REPO}@main"])
@pytest.mark.parametrize("pin", [False, True])
def test_each_spelling_of_a_repository(url, pin, hub):
    hub.push({"top": b"1", "onnx/net": b"0123", "onnx/deep/a@b c": b"3", ".hidden": b"4"})
    location = Location.of(url, hub.options)
    location = location.pinned() if pin else location
    folder = location.open()
    assert folder.scan().files.keys() == {"top", "onnx/net", "onnx/deep/a@b c"}
    assert folder.list("onnx/deep").keys() == {"onnx/deep/a@b c"}
    assert folder.children("onnx") == {"net", "deep"}
    assert folder.stat("onnx/net") == folder.list()["onnx/net"]
    assert (folder.read("onnx/net", 1, 3), folder.read("onnx/deep/a@b c")) == (b"12", b"3")
    assert folder.stat("none") is folder.stat("onnx") is folder.read_if_present("none") is None
    assert (repr(location), folder.url, folder.url_of("top")) == (url, url, f"{url}/top")


def test_a_pinned_location_reads_one_commit_in_any_process(hub):
    first = hub.push({"onnx/a": b"old", "onnx/b": b"same"})
    location = Location.of(f"{REPO}/onnx", hub.options)
    pinned, moving = location.pinned(), location.open()
    before = moving.list()
    second = hub.push({"onnx/a": b"newer", "onnx/c": b""})

    assert (location.revision, pinned.revision, pinned.pinned().revision) == ("", first, first)
    folder = pickle.loads(pickle.dumps(pinned)).open()
    assert (folder.read("a"), folder.list()) == (b"old", before)
    assert pinned.split()[0].open().read("onnx/a") == b"old"

    assert location.pinned().revision == second
    after = location.pinned().open().list()
    assert moving.list() == after
    assert [key for key in after if after[key] == before.get(key)] == ["b"]


@pytest.mark.parametrize("branch", ["next", "refs/pr/1"])
def test_a_branch_is_pinned_to_its_own_commit(branch, hub):
    hub.push({"a": b"main"})
    commit = hub.push({"a": b"other"}, branch)
    pinned = Location.of(f"{REPO}@{branch}/a", hub.options).pinned()
    assert (pinned.revision, pinned.read()) == (commit, b"other")


@pytest.mark.parametrize("url", ["hf://owner/other", f"{REPO}@none"])
def test_what_cannot_be_pinned_is_named(url, hub):
    hub.push({"a": b""})
    with pytest.raises(NotFoundError, match=url):
        Location.of(url, hub.options).pinned()


def test_pinning_outlasts_a_passing_fault_and_reports_a_refusal(hub, no_waiting):
    commit = hub.push({"a": b"x"})
    faults = iter([503, 429])
    hub.fault = lambda path: next(faults, None)
    pinned = Location.of(f"{REPO}/a", hub.options).pinned()
    assert pinned.revision == commit
    hub.fault = lambda path: 403 if "/resolve/" in path else None
    with pytest.raises(StorageError, match=f"cannot read {REPO}/a") as raised:
        pinned.read()
    assert raised.value.kind == ErrorKind.PERMISSION


def test_other_locations_pin_to_themselves(tmp_path):
    for location in (Location.of(tmp_path), Location.of("s3://bucket/zoo")):
        assert location.pinned() is location


def test_no_more_is_fetched_than_is_asked_for(hub, tmp_path):
    data = random.Random(0).randbytes(9 << 20)
    commit = hub.push({"big": data})
    source = Source(Location.of(REPO, hub.options).pinned().open(), "big", tmp_path)
    assert source.main.head(4096) == data[:4096]
    assert hub.bytes_sent[f"/owner/repo/resolve/{commit}/big"] == 4096
    hub.push({"big": bytes(len(data))})
    assert source.local_path().read_bytes() == data
    assert hub.bytes_sent[f"/owner/repo/resolve/{commit}/big"] == 4096 + len(data)


def test_a_later_run_sees_a_push_and_redoes_only_what_it_changed(hub, zoo, store):
    def night():
        return statuses(zooport.convert(REPO, store, source_options=hub.options, files=["*.txt"]))

    hub.push({"a.onnx": (zoo / "a.onnx").read_bytes(), "labels.txt": b"cat"})
    assert night() == {"a.onnx": "converted", "labels.txt": "converted"}
    hub.push({"labels.txt": b"dog"})
    hub.requests.clear()
    assert night() == {"a.onnx": "unchanged", "labels.txt": "converted"}
    assert not [path for path, _ in hub.requests if path.endswith("a.onnx")]


def test_a_push_during_a_run_is_left_to_the_next(hub, store, tmp_path):
    hub.push({"labels.txt": b"cat"})

    def push_at_each_read(path):
        if "/resolve/" in path:
            hub.push({"labels.txt": b"dog"})

    hub.fault = push_at_each_read
    assert zooport.convert(REPO, store, source_options=hub.options, files=["*.txt"]).ok
    assert zooport.export(store, tmp_path / "out").ok
    assert (tmp_path / "out" / "labels.txt").read_bytes() == b"cat"
