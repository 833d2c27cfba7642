"""The folders of a store, and the file that says that it is one."""

from __future__ import annotations

import json
from typing import Any

from zooport_codecs.document.emit import block
from zooport_codecs.document.header import FORMAT_VERSION
from zooport_codecs.document.parse import parse
from zooport_codecs.errors import DamageError, NotFoundError, ZooportError
from zooport_codecs.storage import Folder
from zooport_codecs.storage.local import TEMPORARY_PREFIX

MARKER = "store.yaml"
MODELS, WEIGHTS, TAGS = "models", "weights.zarr", "tags"
RUNS, LEASES, CACHE = "runs", "leases", "cache"
ZARR_JSON = "zarr.json"

CHUNK_BYTES = 4 << 20
# Blosc's own choice of block size would halve the saving on float32 weights.
BLOSC: dict[str, Any] = {"cname": "zstd", "clevel": 1, "shuffle": "shuffle", "blocksize": 1 << 20}

_DESCRIPTION = {
    "zooport_store": FORMAT_VERSION,
    "chunks": {"rule": "even runs along leading axes", "max_bytes": CHUNK_BYTES},
    "codecs": ["bytes", {"blosc": BLOSC}, "crc32c"],
}


def is_store(folder: Folder) -> bool:
    """Whether there is a store in `folder`. One that this release cannot use is an error."""
    text = folder.read_if_present(MARKER)
    if text is None or b"zooport_store" not in text:
        return False
    try:
        description = parse(text)
        version = int(description["zooport_store"])
    except (ValueError, LookupError, TypeError):
        raise DamageError(f"{folder.url_of(MARKER)} is damaged") from None
    if version > FORMAT_VERSION:
        raise ZooportError(
            f"{folder.url} has store format {version}, and this zooport reads only up to "
            f"{FORMAT_VERSION}; upgrade zooport"
        )
    if description != _DESCRIPTION:  # two chunk grids under one address would give wrong values
        raise DamageError(f"{folder.url_of(MARKER)} has been edited or damaged")
    return True


def require_store(folder: Folder) -> None:
    if not is_store(folder):
        raise NotFoundError(f"there is no store at {folder.url}: it has no {MARKER} of zooport's")


def require_store_or_room(folder: Folder) -> bool:
    """Whether the store exists; a folder that holds something else is an error."""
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
    group = f"{WEIGHTS}/{ZARR_JSON}"
    if not require_store_or_room(folder):
        folder.write(MARKER, block(_DESCRIPTION).encode())
    if folder.read_if_present(group) is None:
        folder.write(group, json.dumps({"zarr_format": 3, "node_type": "group"}).encode())
        folder.flush([group])
