"""What requests cost, what happens when they fail, and what is said about it."""

import itertools
import json
import logging
import sys
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import zooport
from tests.support import servers
from tests.support.zoos import assert_sound, cli, numbers, statuses
from zooport_codecs.errors import MissingExtraError, StorageError, UsageError
from zooport_codecs.storage import Location

pytestmark = pytest.mark.usefixtures("in_process")

WRONG = "d3Jvbmcga2V5LCBuZXZlciB0byBiZSBzaG93bg=="
SIGNATURE = "n0t%2Fto%2Bbe/shown%3D"


def only(*names):
    return pytest.mark.parametrize(
        "server", [pytest.param(name, marks=pytest.mark.slow) for name in names], indirect=True
    )


def through(proxy):
    return dict.fromkeys(("source_options", "store_options", "dest_options"), proxy.server.options)


def everything_in(folder):
    return b"".join(key.encode() + folder.read(key) for key in folder.list()).decode("latin-1")


def test_a_quiet_night_costs_nothing_per_model(bucket, proxy, zoo):
    source, costs = (bucket / "zoo").upload(zoo), []
    night = partial(zooport.convert, source.url, f"{bucket.url}/store", files=["*.txt"])
    for more in (0, 4):
        for index in range(more):
            source.open().write(f"{index}/labels.txt", b"cat\n" * index)
        assert night(**through(proxy)).ok
        proxy.requests.clear()
        result = night(**through(proxy))
        assert list(statuses(result).values()) == ["unchanged"] * (3 + more)
        assert not [r for r in proxy.requests if ".onnx" in r or "weights.zarr" in r]
        costs.append(len(proxy.requests))
    assert costs[0] == costs[1] <= 12


@only("seaweedfs")
def test_a_listing_costs_one_request_per_thousand_files(bucket, proxy):
    folder = bucket.open()
    folder.map_io(lambda index: folder.write(f"zoo/{index % 50}/{index}", b"x"), range(1001))
    assert len(Location.of(bucket.url, proxy.server.options).open().list("zoo")) == 1001
    assert len(proxy.requests) == 2


@only("moto")
def test_a_new_model_costs_few_requests(bucket, proxy, zoo):
    source = (bucket / "zoo").upload(zoo)
    night = partial(zooport.convert, source.url, f"{bucket.url}/store", **through(proxy))
    costs = []
    for include in (["a.onnx"], ["a.onnx"], ["*.onnx"]):
        proxy.requests.clear()
        assert night(include=include).ok
        costs.append(len(proxy.requests))
    assert sum(r.startswith("GET") and r.endswith("b.onnx.data") for r in proxy.requests) == 1
    # Nine of these are for the lease's token and the intent, which keep late requests harmless.
    assert costs[2] - costs[1] <= 34


@only("moto", "azurite")
def test_a_job_gets_through_503s_and_resets(bucket, proxy, zoo, tmp_path):
    source, store = (bucket / "zoo").upload(zoo), bucket / "store"
    faults, seen = itertools.cycle([503, "reset", 500, "reset after"]), set()

    def fail_each_request_once(request):
        first = request not in seen
        seen.add(request)
        return next(faults) if first else None

    proxy.fault = fail_each_request_once
    options = through(proxy) | {"include": ["a.onnx"]}
    assert zooport.convert(source.url, store.url, **options).ok
    assert zooport.export(store.url, f"{bucket.url}/out", **options).ok
    assert numbers(store.url, store.options) == {"a.onnx": [1]}
    assert_sound(store.url, store.options)
    assert len(proxy.requests) >= 2 * len(seen) > 20


def test_a_fault_that_outlasts_the_librarys_own_tries_is_retried(bucket, proxy):
    faults = iter([503, "reset", 503, "reset after", 503])
    proxy.fault = lambda request: next(faults, None)
    Location.of(bucket.url, proxy.server.options).open().write("key", b"data")
    assert bucket.open().read("key") == b"data"
    assert len(proxy.requests) == 6


def test_a_service_that_stays_down_is_given_up_on(bucket, proxy, no_waiting):
    proxy.fault = lambda request: 503
    folder = Location.of(bucket.url, proxy.server.options).open()
    with pytest.raises(StorageError, match=f"cannot read {bucket.url}/key: "):
        folder.read("key")
    assert 3 <= len(proxy.requests) <= 12


def error_line(tmp_path, server, *args):
    config = tmp_path / "config.yaml"
    sides = ("source_options", "store_options", "dest_options")
    config.write_text(json.dumps(dict.fromkeys(sides, server.options)))
    (line,) = cli(*args, "--config", config, status=1).stderr.splitlines()
    assert server.secret not in line
    return line


@only("moto", "azurite", "gcs")
def test_a_missing_bucket(server, zoo, store, tmp_path):
    url = f"{server.protocol}://no-such-bucket/x"
    assert "does not exist" in error_line(tmp_path, server, "convert", url, store)
    assert "does not exist" in error_line(tmp_path, server, "convert", zoo, url)
    assert zooport.convert(zoo, store).ok
    assert "does not exist" in error_line(tmp_path, server, "export", store, url)


@only("seaweedfs", "azurite")
def test_wrong_credentials(bucket, proxy, zoo, store, tmp_path):
    wrong = replace(proxy.server, secret=WRONG)
    for places in ((bucket.url, store), (zoo, bucket.url)):
        proxy.requests.clear()
        assert f" {bucket.url}" in error_line(tmp_path, wrong, "convert", *places)
        assert len(proxy.requests) <= 2
    assert not store.exists() and not bucket.open().list()


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["s3", "az", "gs"])
def test_an_endpoint_that_refuses_connections(protocol, zoo, tmp_path, no_waiting):
    with servers.refusing_port() as port:
        server = servers.Server(protocol, port)
        line = error_line(tmp_path, server, "convert", zoo, f"{protocol}://bucket/store")
    assert line.startswith(f"error: cannot read {protocol}://bucket/store/")
    assert str(port) in line


@pytest.mark.parametrize(
    ("protocol", "library", "extra"),
    [("s3", "s3fs", "s3"), ("gs", "gcsfs", "gcs"), ("az", "adlfs", "azure")],
)
def test_a_missing_extra_names_the_install_command(protocol, library, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(MissingExtraError, match=rf"needs {library}.*pip install '\.\[{extra}\]'"):
        Location.of(f"{protocol}://bucket").open()


@only("seaweedfs", "azurite")
@pytest.mark.parametrize("given_in", ["options", "variables"])
def test_keys_are_never_stored_or_shown(given_in, server, bucket, zoo, monkeypatch, caplog):
    options = dict(server.options)
    if given_in == "variables":
        variables = {
            "key": "AWS_ACCESS_KEY_ID",
            "secret": "AWS_SECRET_ACCESS_KEY",
            "connection_string": "AZURE_STORAGE_CONNECTION_STRING",
        }
        for name in options.keys() & variables.keys():
            monkeypatch.setenv(variables[name], options.pop(name))
    (zoo / "broken.onnx").write_bytes(b"no model")
    source, store = (bucket / "zoo").upload(zoo), bucket / "store"
    sides = dict.fromkeys(("source_options", "store_options", "dest_options"), options)
    with caplog.at_level(logging.INFO):
        converted = zooport.convert(source.url, store.url, **sides)
        exported = zooport.export(store.url, f"{bucket.url}/out", **sides)
    assert len(converted.failed) == 1 and exported.ok
    said = f"{converted} {exported} {Location.of(store.url, options)} {caplog.text}"
    assert servers.SECRET not in said + everything_in(bucket.open())


@only("azurite")
def test_a_shared_access_signature(server, bucket, proxy, zoo, no_waiting):
    from azure.storage.blob import generate_container_sas

    container = bucket.url.removeprefix("az://")
    token = generate_container_sas(
        servers.ACCOUNT, container, servers.SECRET, permission="rwdl", expiry="2100-01-01T00:00:00Z"
    )
    signature = token.partition("sig=")[2].partition("&")[0]
    endpoint = f"{proxy.server.endpoint}/{servers.ACCOUNT}"
    options = {"connection_string": f"BlobEndpoint={endpoint};SharedAccessSignature={token}"}
    assert zooport.convert(zoo, bucket.url, store_options=options).ok
    assert signature not in everything_in(bucket.open())

    proxy.fault = lambda request: "reset"
    with pytest.raises(StorageError) as raised:
        zooport.convert(zoo, bucket.url, store_options=options)
    assert signature not in str(raised.value)


@pytest.mark.parametrize(
    "url", [f"s3://key:{WRONG}@bucket/store", f"az://container/store?sv=1&sig={WRONG}"]
)
def test_credentials_in_a_buckets_url_are_refused_unshown(url, zoo):
    with pytest.raises(UsageError, match="not in the URL") as raised:
        zooport.convert(zoo, url)
    assert WRONG not in str(raised.value)


@pytest.mark.parametrize(
    ("login", "query"), [("", f"?sv=1&sig={SIGNATURE}"), ("user:not-to-be-shown@", "")]
)
def test_a_web_address_with_a_signature_or_a_login(login, query, zoo, store):
    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            if "Authorization" in self.headers or "sig=" in self.path:
                return super().send_head()
            return self.send_error(403)

    web = ThreadingHTTPServer((servers.HOST, 0), partial(Handler, directory=zoo))
    with servers.in_background(web):
        url = f"http://{login}{servers.HOST}:{web.server_port}/vision/b.onnx{query}"
        result = zooport.convert(url, store)
        assert statuses(result) == {"b.onnx": "converted"}
        with pytest.raises(zooport.ZooportError) as raised:
            zooport.convert(url.replace("b.onnx", "none.onnx"), store)
    assert "shown" not in f"{result} {raised.value} {everything_in(Location.of(store).open())}"
