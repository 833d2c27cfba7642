"""Deleting versions and arrays under intents, even on a full disk."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from zooport_codecs.errors import ErrorKind, StorageError
from zooport_codecs.storage import Folder
from zooport_codecs.store.intents import Intent, subject_of
from zooport_codecs.store.layout import ZARR_JSON
from zooport_codecs.store.leases import Lease

_BATCH = 1000  # subjects in one intent, which is the most that a stopped process can block


def delete_files(folder: Folder, lease: Lease, keys: Iterable[str], in_order: bool = False) -> None:
    """Delete the documents of versions, or the files of arrays. With `in_order`, one at a time."""
    files = defaultdict(list)
    for key in sorted(keys):
        files[subject_of(key)].append(key)
    subjects = list(files)

    def delete_batch(batch: Sequence[str]) -> None:
        with Intent(folder, lease.key, "delete", batch) as intent:

            def delete(key: str) -> None:
                lease.require()
                intent.delete(key)

            # `zarr.json` goes before the chunks, so that no array with one lacks a chunk.
            doomed = [key for subject in batch for key in files[subject]]
            metadata = [key for key in doomed if key.endswith(f"/{ZARR_JSON}")]
            others = [key for key in doomed if not key.endswith(f"/{ZARR_JSON}")]
            for stage in (metadata, others):
                if in_order:
                    for key in stage:
                        delete(key)
                else:
                    folder.map_io(delete, stage)
                folder.flush(stage)

    start = 0
    while batch := subjects[start : start + _BATCH]:
        try:
            delete_batch(batch)
        except StorageError as error:
            if error.kind != ErrorKind.DISK_FULL:
                raise
            # An intent with one subject takes no room, and each deletion frees some.
            batch = batch[:1]
            delete_batch(batch)
        start += len(batch)
