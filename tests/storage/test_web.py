"""Web addresses as sources, on servers that fail or lack features."""

import random

import pytest

import zooport
from tests.support import servers
from tests.support.websites import Website
from tests.support.zoos import assert_computes, statuses
from zooport_codecs.errors import ErrorKind, StorageError
from zooport_codecs.formats import Source
from zooport_codecs.storage import Location

pytestmark = pytest.mark.usefixtures("in_process")

DATA = random.Random(0).randbytes(9 << 20)
LACKS = [{"ranges": False}, {"ranges": False, "lengths": False}, {"tags": False}]


@pytest.mark.parametrize("habits", [{}, *LACKS], ids=str)
def test_a_model_converts_from_any_server(habits, zoo, store, tmp_path):
    files = {path.name: path.read_bytes() for path in (zoo / "vision").iterdir()}
    with servers.in_background(Website(files, **habits)) as site:
        for status in ("converted", "unchanged"):
            assert statuses(zooport.convert(f"{site.url}/b.onnx", store)) == {"b.onnx": status}
    assert zooport.export(store, tmp_path / "out").ok
    assert_computes(tmp_path / "out" / "b.onnx", 2)


@pytest.mark.parametrize("habits", LACKS, ids=str)
def test_a_file_without_safe_ranges_comes_in_one_request(habits, tmp_path):
    with servers.in_background(Website({"big": DATA}, **habits)) as site:
        source = Source(Location.of(site.url).open(), "big", tmp_path)
        assert source.main.head(10) == DATA[:10]
        assert not list(tmp_path.iterdir())
        assert source.main.size == len(DATA)
        assert source.main.read(5 << 20, 4 << 20) == DATA[5 << 20 :]
        source.check_unchanged()
    assert site.requests.count(("/big", None)) == 1
    assert all(part is None or part.startswith("bytes=0-") for _, part in site.requests)


@pytest.mark.parametrize("ranges", [True, False])
def test_parts_of_files_and_missing_files(ranges):
    with servers.in_background(Website({"a": b"0123456789", "empty": b""}, ranges)) as site:
        folder = Location.of(site.url).open()
        parts = [folder.read("a", *part) for part in [(2, 5), (7,), (0, 99), (20, 30), (3, 3)]]
        assert parts == [b"234", b"789", b"0123456789", b"", b""]
        assert (folder.stat("a").size, folder.stat("empty").size) == (10, 0)
        assert folder.stat("none") is folder.read_if_present("none") is None


def test_passing_faults_are_retried(no_waiting, tmp_path):
    with servers.in_background(Website({"big": DATA})) as site:
        faults = iter([503, 503, None, 429, "cut"])
        site.fault = lambda path: next(faults, None)
        folder = Location.of(site.url).open()
        assert folder.stat("big").size == len(DATA)
        folder.download("big", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == DATA


@pytest.mark.parametrize(
    ("status", "kind", "tries"), [(503, ErrorKind.STORAGE, 3), (403, ErrorKind.PERMISSION, 1)]
)
def test_a_failure_is_not_a_missing_file(status, kind, tries, no_waiting):
    with servers.in_background(Website({"a": b"x"})) as site:
        site.fault = lambda path: status
        with pytest.raises(StorageError, match=f"{site.url}/a: {status}") as raised:
            Location.of(site.url).open().stat("a")
    assert (raised.value.kind, len(site.requests)) == (kind, tries)


@pytest.mark.parametrize("protocol", ["http", pytest.param("gs", marks=pytest.mark.slow)])
def test_a_proxy_in_the_environment_is_used(protocol, monkeypatch, no_waiting):
    files = {"a": b"data", "download/storage/v1/b/bucket/o/a": b"data"}
    with servers.in_background(Website(files)) as proxy, servers.refusing_port() as port:
        for name in ("http_proxy", "no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        server = servers.Server(protocol, port)
        if protocol == "gs":
            location = Location.of("gs://bucket/a", server.options)
        else:
            location = Location.of(f"{server.endpoint}/a")
        assert location.read() == b"data"
