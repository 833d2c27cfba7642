"""Object storage servers on loopback ports, with dummy keys, and a proxy that counts and fails."""

import base64
import http.client
import importlib.util
import json
import os
import random
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fsspec
import psutil

HOST = "127.0.0.1"
ACCOUNT = "zooportdummy"
SECRET = base64.b64encode(b"a dummy key that must never be shown").decode()
START_SECONDS = 120

# With these, no client looks for a cloud's metadata address. gcsfs leaves Google's control plane
# alone by itself, since our endpoints are plain HTTP.
NO_CLOUD = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
}


class NotInstalledError(Exception):
    pass


@dataclass(frozen=True)
class Server:
    protocol: str
    port: int
    secret: str = SECRET

    @property
    def endpoint(self):
        return f"http://{HOST}:{self.port}"

    @property
    def options(self):
        """fsspec's storage options."""
        if self.protocol == "s3":
            return {"endpoint_url": self.endpoint, "key": ACCOUNT, "secret": self.secret}
        if self.protocol == "gs":
            return {"endpoint_url": self.endpoint, "token": "anon", "project": ACCOUNT}
        login = f"AccountName={ACCOUNT};AccountKey={self.secret}"
        return {"connection_string": f"{login};BlobEndpoint={self.endpoint}/{ACCOUNT}"}

    def filesystem(self):
        return fsspec.filesystem(self.protocol, use_listings_cache=False, **self.options)

    def new_bucket(self):
        """Its URL."""
        name = f"bucket-{os.urandom(4).hex()}"
        self.filesystem().mkdir(name)
        return f"{self.protocol}://{name}"


def free_ports(count, also_at=0):
    """Ports below those that the system hands out, each free at `also_at` higher too."""
    ports = set()
    while len(ports) < count:
        port = random.SystemRandom().randrange(12000, 22000)
        with suppress(OSError), ExitStack() as held:
            for number in {port, port + also_at}:
                held.enter_context(socket.socket()).bind((HOST, number))
            ports.add(port)
    return list(ports)


@contextmanager
def refusing_port():
    """A port that is held, but not listened on."""
    with socket.socket() as held:
        held.bind((HOST, 0))
        yield held.getsockname()[1]


def kill_tree(process):
    if process.poll() is None:
        for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextmanager
def listening(command, port, env=None, cwd=None):
    """A process that has opened `port`. It is killed afterwards, with all that it has started."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            list(map(str, command)),
            env={**os.environ, **(env or {})},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _is_open(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read().decode()}")
                time.sleep(0.1)
            yield process
        finally:
            kill_tree(process)


def _is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def skipping_if_not_installed():
    """Skip the test, or fail it where everything is meant to be installed."""
    import pytest  # the benchmark has none

    try:
        yield
    except NotInstalledError as error:
        required = os.environ.get("ZOOPORT_TEST_ALL_SERVERS") == "1"
        (pytest.fail if required else pytest.skip)(str(error))


def program(name):
    if path := shutil.which(name):
        return path
    raise NotInstalledError(f"{name} is not on PATH")


def package_folder(name):
    if spec := importlib.util.find_spec(name):
        return Path(spec.origin).parent
    raise NotInstalledError(f"the package {name} is not installed")


def _module(name):
    package_folder(name.partition(".")[0])
    return [sys.executable, "-m", name]


@contextmanager
def _serving(protocol, port, command, env=None):
    os.environ.update(NO_CLOUD)
    with tempfile.TemporaryDirectory() as folder, listening(command, port, env, cwd=folder):
        yield Server(protocol, port)


@contextmanager
def moto():
    """S3, accepting any key."""
    (port,) = free_ports(1)
    with _serving("s3", port, [*_module("moto.server"), "-H", HOST, "-p", port]) as server:
        yield server


@contextmanager
def seaweedfs(name="weed", parent=None):
    """Its data goes in a folder below `parent`. The benchmarks use this too."""
    weed = os.path.abspath(program(name))
    ports = dict(zip(("master", "volume", "filer", "s3"), free_ports(4, 10000), strict=True))
    user = {
        "name": ACCOUNT,
        "credentials": [{"accessKey": ACCOUNT, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        Path(folder, "s3.json").write_text(json.dumps({"identities": [user]}))
        command = [
            *(weed, "server", f"-dir={folder}", f"-ip={HOST}", f"-ip.bind={HOST}"),
            *(f"-{part}.port={port}" for part, port in ports.items()),
            *("-s3", f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=1000"),
        ]
        with _serving("s3", ports["s3"], command) as server:
            # The port opens before there is a volume, and this write waits for one.
            server.filesystem().pipe_file(f"{server.new_bucket()}/first", bytes(1 << 16))
            yield server


@contextmanager
def azurite():
    (port,) = free_ports(1)
    command = [
        *(program("azurite-blob"), "--blobHost", HOST, "--blobPort", port, "--silent"),
        *("--inMemoryPersistence", "--skipApiVersionCheck", "--disableTelemetry"),
    ]
    with _serving("az", port, command, {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{SECRET}"}) as server:
        yield server


@contextmanager
def gcs_emulator():
    """Google Cloud Storage, without authentication."""
    (port,) = free_ports(1)
    command = [*_module("gcp_storage_emulator"), "start", "--host", HOST, "--port", port]
    with _serving("gs", port, [*command, "--in-memory"]) as server:
        yield server


SERVERS = {"moto": moto, "seaweedfs": seaweedfs, "azurite": azurite, "gcs": gcs_emulator}


class Proxy(ThreadingHTTPServer):
    """Stands in front of a server; `server` is that server as seen through the proxy."""

    request_queue_size = 128

    def __init__(self, upstream, latency):
        super().__init__((HOST, 0), _Relay)
        self.upstream, self.latency = upstream, latency
        self.server = replace(upstream, port=self.server_port)
        self.requests = []  # like "GET /bucket/key"
        self.bytes_sent = Counter()  # to clients, by request
        self.counting = threading.Lock()
        # Given a request, returns None, a status, "reset", or "reset after" it has been done.
        self.fault = lambda request: None

    def handle_error(self, request, address):
        """Clients may hang up."""


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        proxy, request = self.server, f"{self.command} {self.path}"
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.requests.append(request)
        fault = proxy.fault(request)
        time.sleep(proxy.latency)
        if isinstance(fault, int):
            self.answer(fault, [("Content-Length", "0")], b"")
        elif fault is None:
            status, headers, data = self.forward(body)
            with proxy.counting:
                proxy.bytes_sent[request] += len(data)
            self.answer(status, headers, data)
        else:
            if fault == "reset after":
                self.forward(body)
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            self.close_connection = True

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def forward(self, body):
        upstream = http.client.HTTPConnection(HOST, self.server.upstream.port, timeout=60)
        try:
            # The Host header stays as it is, since it is signed.
            upstream.request(self.command, self.path, body or None, dict(self.headers))
            response = upstream.getresponse()
            data = response.read()
        finally:
            upstream.close()
        dropped = ("connection", "transfer-encoding")
        headers = [pair for pair in response.getheaders() if pair[0].lower() not in dropped]
        if response.getheader("Content-Length") is None:
            headers.append(("Content-Length", str(len(data))))
        return response.status, headers, data

    def answer(self, status, headers, data):
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass


@contextmanager
def in_background(http_server):
    with http_server:
        threading.Thread(target=http_server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield http_server
        finally:
            http_server.shutdown()


def proxy(upstream, latency=0.0):
    """`latency` is in seconds, and is added to each request."""
    return in_background(Proxy(upstream, latency))
