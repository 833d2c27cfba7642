import os
import socket
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests.support import servers
from zooport_codecs.storage import Location

os.environ.update(servers.NO_CLOUD)


@dataclass
class Site:
    """An empty bucket or folder."""

    url: str
    options: dict = field(default_factory=dict)

    def __truediv__(self, name):
        return Site(f"{self.url}/{name}", self.options)

    def open(self):
        return Location.of(self.url, self.options).open()

    def upload(self, folder):
        for path in filter(Path.is_file, folder.rglob("*")):
            self.open().write(path.relative_to(folder).as_posix(), path.read_bytes())
        return self

    def download(self, folder):
        remote = self.open()
        for key in remote.list():
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            (folder / key).write_bytes(remote.read(key))
        return folder


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Fail a test in which a library tries to reach anything else, such as a metadata address."""
    refused = []

    def guard(owner, name, host_of):
        original = getattr(owner, name)

        def guarded(*args, **options):
            if (host := host_of(*args)) != servers.HOST:
                refused.append(host)
                raise OSError(f"{host} is not on loopback")
            return original(*args, **options)

        monkeypatch.setattr(owner, name, guarded)

    guard(socket, "getaddrinfo", lambda host, *rest: host)
    guard(socket.socket, "connect", lambda self, address: address[0])
    yield
    assert not refused


@pytest.fixture(scope="session")
def running():
    """Gives the server of a name, which is started on first use."""
    started = {}
    with ExitStack() as stack:

        def server(name):
            if name not in started:
                with servers.skipping_if_not_installed():
                    started[name] = stack.enter_context(servers.SERVERS[name]())
            return started[name]

        yield server


def _slow(names):
    return [pytest.param(name, marks=pytest.mark.slow) for name in names]


@pytest.fixture(params=_slow(servers.SERVERS))
def server(request, running):
    return running(request.param)


@pytest.fixture
def bucket(server):
    return Site(server.new_bucket(), server.options)


@pytest.fixture
def proxy(server):
    with servers.proxy(server) as proxy:
        yield proxy


@pytest.fixture(params=["disk", "memory", *_slow(servers.SERVERS)])
def site(request, running, tmp_path):
    if request.param == "disk":
        return Site(str(tmp_path / "site"))
    if request.param == "memory":
        return Site(f"memory://{os.urandom(4).hex()}")
    server = running(request.param)
    return Site(server.new_bucket(), server.options)
