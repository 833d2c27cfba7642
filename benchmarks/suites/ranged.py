"""A large sharded checkpoint from S3 to S3: the memory and the scratch space that it needs."""

from __future__ import annotations

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks import files, generate
from benchmarks.bench import Bench, convert
from benchmarks.report import Target
from tests.support.servers import seaweedfs

SHARDS, SHARD_BYTES = 16, 512 << 20
POLL_SECONDS = 0.1


def bytes_in(folder: Path) -> int:
    """Return the size of the folder's files, with those that our children hold open unnamed."""
    paths = files.files_in(folder)
    for child in psutil.Process().children(recursive=True):
        descriptors = Path(f"/proc/{child.pid}/fd").iterdir()
        paths += [path for path in descriptors if path.readlink().is_relative_to(folder)]
    return sum({stat.st_ino: stat.st_size for stat in map(Path.stat, paths)}.values())


@contextmanager
def sizes_of(folder: Path) -> Iterator[list[int]]:
    """Give a list to which the folder's size is added until the block ends."""
    sizes, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(POLL_SECONDS):
            with suppress(OSError, psutil.Error):  # a file or a process has gone meanwhile
                sizes.append(bytes_in(folder))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield sizes
    finally:
        done.set()
        watcher.join()


def run(bench: Bench) -> None:
    if shutil.which(bench.settings.weed) is None:
        bench.report.note("Not measured: SeaweedFS was not found. Name its program with `--weed`.")
        return
    source, temporary = bench.scratch / "source", bench.scratch / "temporary"
    generate.sharded_checkpoint(source, SHARDS, bench.scaled(SHARD_BYTES))
    size = files.size_of(source)
    temporary.mkdir()
    with seaweedfs(bench.settings.weed, bench.scratch) as server:
        bucket = server.new_bucket()
        for path in files.files_in(source):
            server.filesystem().put_file(str(path), f"{bucket}/source/{path.name}")
            path.unlink()
        options = [
            f"--{side}-option={key}={value}"
            for side in ("source", "store")
            for key, value in server.options.items()
        ]
        command = convert(f"{bucket}/source", f"{bucket}/store", *options, verify="auto")
        with sizes_of(temporary) as sizes:
            usage = bench.time("convert", ["env", f"TMPDIR={temporary}", *command], runs=1)

    bench.report.note(f"{SHARDS} shards with {size / 1e6:,.0f} MB, in one run.")
    bench.report.jobs(bench.jobs)
    bench.report.targets(
        Target("Largest process", "MB", usage.peak / 1e6, 400),
        Target("Scratch space", "MB", max(sizes) / 1e6, 1000),
    )
