"""How the clouds' client libraries are set up."""

import json
import random
import threading

import pytest

from tests.support import servers
from tests.support.websites import Website
from zooport_codecs.errors import ErrorKind, StorageError
from zooport_codecs.storage import Location, s3

pytestmark = pytest.mark.slow
on_moto = pytest.mark.parametrize("server", ["moto"], indirect=True)


def meet(proxy, count, is_wanted):
    """Hold each wanted request until `count` of them are in flight, and return the barrier."""
    barrier = threading.Barrier(count, timeout=30)

    def hold(request):
        if is_wanted(request):
            barrier.wait()

    proxy.fault = hold
    return barrier


def test_32_requests_can_be_in_flight(bucket, proxy):
    bucket.open().write("key", b"data")
    folder = Location.of(bucket.url, proxy.server.options).open()
    barrier = meet(proxy, 32, lambda request: "key" in request)
    assert folder.map_small_io(folder.read, ["key"] * 32) == (b"data",) * 32
    assert not barrier.broken


@on_moto
def test_a_large_upload_sends_several_parts_at_once(bucket, proxy, tmp_path, monkeypatch):
    monkeypatch.setattr(s3, "PART_BYTES", 5 << 20)
    data = random.Random(0).randbytes(s3.PARTS_AT_ONCE * s3.PART_BYTES)
    (tmp_path / "big").write_bytes(data)
    barrier = meet(proxy, s3.PARTS_AT_ONCE, lambda request: request.startswith("PUT"))
    Location.of(bucket.url, proxy.server.options).open().move_in("big", tmp_path / "big")
    assert not barrier.broken
    assert bucket.open().read("big") == data


@pytest.fixture
def keyless(bucket, server, monkeypatch, tmp_path):
    """A file in a bucket, for a client that has to look for its keys."""
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "no-keys"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "no-config"))
    bucket.open().write("key", b"data")
    options = {"endpoint_url": server.endpoint, "skip_instance_cache": True}
    return Location.of(f"{bucket.url}/key", options)


@on_moto
def test_a_credential_service_that_is_busy_is_asked_again(keyless, monkeypatch):
    keys = {"AccessKeyId": servers.ACCOUNT, "SecretAccessKey": servers.SECRET, "Token": "dummy"}
    answer = json.dumps(keys | {"Expiration": "2100-01-01T00:00:00Z"}).encode()
    with servers.in_background(Website({"keys": answer})) as service:
        faults = iter([429] * 3)  # as many as botocore tries
        service.fault = lambda path: next(faults, None)
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{service.url}/keys")
        assert keyless.read() == b"data"
    assert len(service.requests) == 4


@on_moto
def test_keys_that_were_not_found_are_looked_for_again(keyless, monkeypatch, no_waiting):
    """An instance's credential service that answers 429 looks like this."""
    with pytest.raises(StorageError, match="Unable to locate credentials") as raised:
        keyless.read()
    assert raised.value.kind == ErrorKind.PERMISSION

    def give_keys(seconds):
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", servers.ACCOUNT)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", servers.SECRET)

    monkeypatch.setattr("zooport_codecs.storage.folder.time.sleep", give_keys)
    assert keyless.read() == b"data"


@pytest.mark.parametrize("server", ["moto", "azurite", "gcs"], indirect=True)
def test_a_refusal_is_not_retried(bucket, proxy, no_waiting):
    proxy.fault = lambda request: 403
    with pytest.raises(StorageError) as raised:
        Location.of(f"{bucket.url}/key", proxy.server.options).read()
    assert (raised.value.kind, len(proxy.requests)) == (ErrorKind.PERMISSION, 1)


def test_the_tests_use_the_gcs_class_that_users_get():
    from gcsfs.extended_gcsfs import ExtendedGcsFileSystem

    from zooport_codecs.storage.gcs import GcsFileSystem

    assert issubclass(GcsFileSystem, ExtendedGcsFileSystem)
