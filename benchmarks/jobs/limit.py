"""The least that any converter must do: read, hash, compress, checksum and write the bytes."""

from __future__ import annotations

import argparse
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import google_crc32c
from numcodecs import blosc

CHUNK_BYTES = 4 << 20
BLOCK_BYTES = 1 << 20
ELEMENT_BYTES = 4  # the files are not parsed, so all is taken for float32


def store_chunk(file: Path, offset: int, target: Path, fsync: bool) -> None:
    with file.open("rb", buffering=0) as source:
        data = os.pread(source.fileno(), CHUNK_BYTES, offset)
    hashlib.sha256(data).digest()
    packed = blosc.compress(data, b"zstd", 1, blosc.SHUFFLE, BLOCK_BYTES, typesize=ELEMENT_BYTES)
    with target.open("wb") as stream:
        stream.write(packed)
        stream.write(google_crc32c.value(packed).to_bytes(4, "little"))
        if fsync:
            stream.flush()
            os.fsync(stream.fileno())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dest", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--fsync", action="store_true")
    given = parser.parse_args()
    given.dest.mkdir()
    blosc.use_threads = False
    with ThreadPoolExecutor(given.threads) as pool:
        chunks = [
            pool.submit(store_chunk, file, offset, given.dest / f"{index}.{offset}", given.fsync)
            for index, file in enumerate(given.files)
            for offset in range(0, file.stat().st_size, CHUNK_BYTES)
        ]
    for chunk in chunks:
        chunk.result()


if __name__ == "__main__":
    main()
