"""The folders of a store, and `store.yaml`, which marks a store and gives its format version."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

from zooport_codecs.document.emit import block
from zooport_codecs.document.header import sha256
from zooport_codecs.document.parse import parse
from zooport_codecs.errors import DamageError, ErrorKind, NotFoundError, StorageError, ZooportError
from zooport_codecs.storage import Folder
from zooport_codecs.storage.folder import Parts
from zooport_codecs.storage.local import TEMPORARY_PREFIX

MARKER = "store.yaml"
MODELS, WEIGHTS, TAGS = "models", "weights.zarr", "tags"
RUNS, LEASES, CACHE = "runs", "leases", "cache"
ZARR_JSON = "zarr.json"

CHUNK_BYTES = 4 << 20
# Blosc's own choice of block size would halve the saving on float32 weights.
BLOSC: dict[str, Any] = {"cname": "zstd", "clevel": 1, "shuffle": "shuffle", "blocksize": 1 << 20}


class Feature(IntEnum):
    """A feature of the store, whose value is the format version that introduced it.

    A store keeps the lowest version that covers what it has held, so that older releases can use it
    for as long as that is safe, and refuse it by name from then on.
    """

    BASICS = 1
    ARRAY_COPIES = 2
    EARLIER_TAG_VALUES = 2
    BUNDLES_LABELS_AND_TRANSLATIONS = 2


NEWEST_FORMAT = int(max(Feature))


def short_digest(key: str) -> str:
    """Return a stand-in for `key` that fits in a file's name."""
    return sha256(key.encode(errors="surrogatepass"))[:32]


def _description(version: int) -> dict[str, Any]:
    return {
        "zooport_store": version,
        "chunks": {"rule": "even runs along leading axes", "max_bytes": CHUNK_BYTES},
        "codecs": ["bytes", {"blosc": BLOSC}, "crc32c"],
    }


def format_version(folder: Folder) -> int | None:
    """Return the version of the store in `folder`, if any. One that we cannot use is an error."""
    text = folder.read_if_present(MARKER)
    if text is None or b"zooport_store" not in text:
        return None
    try:
        description = parse(text)
        version = int(description["zooport_store"])
    except (ValueError, LookupError, TypeError):
        raise DamageError(f"{folder.url_of(MARKER)} is damaged") from None
    if version > NEWEST_FORMAT:
        raise ZooportError(
            f"{folder.url} has store format {version}, and this zooport reads only up to "
            f"{NEWEST_FORMAT}; upgrade zooport",
            kind=ErrorKind.UNKNOWN_VERSION,
        )
    # Two chunk grids under one address would give wrong values.
    if version < Feature.BASICS or description != _description(version):
        raise DamageError(f"{folder.url_of(MARKER)} has been edited or damaged")
    return version


def is_store(folder: Folder) -> bool:
    return format_version(folder) is not None


def enable(folder: Folder, feature: Feature) -> None:
    """Raise the store's version to that of `feature`. Call it before each use of the feature."""
    if (format_version(folder) or 0) < feature:
        write_shared(folder, MARKER, block(_description(int(feature))).encode())
        folder.flush([MARKER])


def write_shared(folder: Folder, key: str, data: bytes) -> None:
    """Write a file that other processes may be writing too, with the same content."""
    with tolerate_duplicate_write(folder, key, [data]):
        folder.write(key, data)


@contextmanager
def tolerate_duplicate_write(folder: Folder, key: str, parts: Parts) -> Iterator[None]:
    """Ignore a failed write of `parts` if another process has written the same bytes.

    GCS allows one write a second to a name, so of many writers some run out of tries.
    """
    try:
        yield
    except StorageError as error:
        if error.kind != ErrorKind.STORAGE or not _holds(folder, key, b"".join(parts)):
            raise


def _holds(folder: Folder, key: str, data: bytes) -> bool:
    try:
        return folder.read_if_present(key) == data
    except StorageError:  # the write's error is the one to show
        return False


def require_store(folder: Folder) -> None:
    if not is_store(folder):
        raise NotFoundError(f"there is no store at {folder.url}: it has no {MARKER} of zooport's")


def require_store_or_room(folder: Folder) -> bool:
    """Return whether the store exists; a folder that holds something else is an error."""
    if is_store(folder):
        return True
    others = {name for name in folder.children() if not name.startswith(TEMPORARY_PREFIX)}
    others -= {"lost+found", ".DS_Store"}
    # Some object stores keep the folders of a store that was deleted.
    if others <= {MODELS, WEIGHTS, TAGS, RUNS, LEASES, CACHE} and not any(map(folder.list, others)):
        return False
    if is_store(folder):  # another run has just made it
        return True
    raise ZooportError(
        f"{folder.url} is not a store, and not empty either (it holds {min(others)!r}); "
        "choose a new or empty folder"
    )


def create(folder: Folder) -> None:
    """Make `folder` a store, unless it is one already."""
    group = f"{WEIGHTS}/{ZARR_JSON}"
    if not require_store_or_room(folder):
        write_shared(folder, MARKER, block(_description(int(Feature.BASICS))).encode())
    if folder.read_if_present(group) is None:
        write_shared(folder, group, json.dumps({"zarr_format": 3, "node_type": "group"}).encode())
        folder.flush([group])
