"""Read whole models from a bucket as a serving host would, one after another."""

from __future__ import annotations

import argparse
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import fsspec

import zooport

RANGE_BYTES, RANGES_AT_ONCE = 8 << 20, 16


def save(url: str, name: str, options: dict[str, Any], out: Path) -> None:
    """`session()` does the same, and then has ONNX Runtime load the files."""
    zooport.open_store(url, options).load(name).save(out / "model.onnx", external_data=True)


def export(url: str, name: str, options: dict[str, Any], out: Path) -> None:
    if failed := zooport.export(url, out, name, store_options=options).failed:
        raise RuntimeError(failed[0].error)


def bulk(url: str, name: str, options: dict[str, Any], out: Path) -> None:
    zooport.open_store(url, options).load(name).weights.numpy()


def ranges(url: str, name: str, options: dict[str, Any], out: Path) -> None:
    """Fetch a plain file below `url`, as the tools that download from buckets do."""
    filesystem, path = fsspec.core.url_to_fs(f"{url}/{name}", **options)
    starts = range(0, filesystem.info(path)["size"], RANGE_BYTES)

    def fetch(start: int) -> bytes:
        return bytes(filesystem.cat_file(path, start=start, end=start + RANGE_BYTES))

    with ThreadPoolExecutor(RANGES_AT_ONCE) as pool, (out / "model.onnx").open("wb") as file:
        file.writelines(pool.map(fetch, starts))


READERS = {reader.__name__: reader for reader in (save, export, bulk, ranges)}


def read(reader: str, url: str, name: str, options: dict[str, Any]) -> None:
    with tempfile.TemporaryDirectory() as out:
        READERS[reader](url, name, options, Path(out))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reader", choices=READERS)
    parser.add_argument("url")
    parser.add_argument("names", nargs="+")
    parser.add_argument("--storage", type=json.loads, default={})
    arguments = parser.parse_args()
    for name in arguments.names:
        read(arguments.reader, arguments.url, name, arguments.storage)


if __name__ == "__main__":
    main()
