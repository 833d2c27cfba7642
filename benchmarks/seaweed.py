"""A SeaweedFS server on loopback, with one bucket."""

from __future__ import annotations

import json
import random
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import fsspec
from botocore.exceptions import BotoCoreError

from benchmarks.measure import JobError

BUCKET = "bench"
_KEY, _SECRET = "bench-key", "bench-secret"
_SERVICES = ("master", "volume", "filer", "s3")
_GRPC_OFFSET = 10_000  # each service also listens this far above its port
_START_SECONDS = 90.0


def storage_options(url: str) -> dict[str, str]:
    return {"endpoint_url": url, "key": _KEY, "secret": _SECRET}


def filesystem(port: int) -> Any:
    options = storage_options(f"http://127.0.0.1:{port}")
    return fsspec.filesystem("s3", use_listings_cache=False, **options)


@contextmanager
def seaweed(program: str, folder: Path) -> Iterator[int]:
    """Gives the port of its S3 service."""
    folder.mkdir()
    credentials = [{"accessKey": _KEY, "secretKey": _SECRET}]
    identity = {"name": "bench", "credentials": credentials, "actions": ["Admin", "Read", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = _free_ports()
    command = [
        *(program, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=64"),
        *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"),
        *(f"-{service}.port={port}" for service, port in ports.items()),
    ]
    log = folder / "log"
    with (
        log.open("wb") as output,
        subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as server,
    ):
        try:
            if not _make_bucket(server, ports["s3"]):
                raise JobError(f"SeaweedFS did not start:\n{log.read_text()[-1000:]}")
            yield ports["s3"]
        finally:
            server.kill()  # its data is thrown away, and a clean stop is slow


def _free_ports() -> dict[str, int]:
    while True:
        ports = random.sample(range(10_000, 20_000), len(_SERVICES))
        with suppress(OSError), ExitStack() as stack:
            for port in (*ports, *(port + _GRPC_OFFSET for port in ports)):
                stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return dict(zip(_SERVICES, ports, strict=True))


def _make_bucket(server: subprocess.Popen[bytes], port: int) -> bool:
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError, BotoCoreError):
            socket.create_connection(("127.0.0.1", port)).close()
            filesystem(port).makedirs(BUCKET, exist_ok=True)
            filesystem(port).pipe_file(f"{BUCKET}/ready", bytes(1 << 20))  # allots the volumes
            return True
        time.sleep(0.2)
    return False
