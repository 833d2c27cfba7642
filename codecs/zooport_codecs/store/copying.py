"""Copying versions into another store as they are: with the same ids, documents and array names."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from zooport_codecs.errors import DamageError, ModelError, NotFoundError, ZooportError
from zooport_codecs.store import layout
from zooport_codecs.store.arrays import StoredTensor, array_folder, array_key
from zooport_codecs.store.intents import Traces, advice
from zooport_codecs.store.leases import Lease, StoreBusyError
from zooport_codecs.store.store import Store
from zooport_codecs.store.versions import Version, check_name
from zooport_codecs.threads import BoundedThreadPool, Budget

_VERSIONS_AT_ONCE = 64  # whose documents are in memory, and whose arrays travel together
_CHUNKS_AT_ONCE = 8  # of one array
_MEMORY_BYTES = 256 << 20


class _Document(NamedTuple):
    text: bytes
    arrays: list[StoredTensor]  # in the source


class Copier:
    """A copy into `dest` under a `write` lease. Without one, it only counts what it would send.

    It takes no lease on `source`, and trusts nothing that it reads there before checking it.
    """

    def __init__(self, source: Store, dest: Store, lease: Lease | None) -> None:
        self._source, self._dest, self._lease = source, dest, lease
        self._traces = Traces.read(dest.folder, ["delete"])
        more_distant = max(source.folder, dest.folder, key=lambda folder: folder.concurrency)
        self._map = more_distant.map_io
        self._memory = Budget(_MEMORY_BYTES)
        self._faults: dict[str, ZooportError | None] = {}  # by array; None if `dest` has it
        self.sent_arrays: list[int] = []  # the bytes of each
        self.sent_documents: list[int] = []

    def copy(self, versions: Iterable[Version]) -> Iterator[tuple[Version, ZooportError | None]]:
        """Copy `versions`, and yield each with the reason why it could not be copied, if any."""
        # Newest first, so that no old version is current in between.
        ordered = sorted(versions, reverse=True)
        for start in range(0, len(ordered), _VERSIONS_AT_ONCE):
            yield from self._copy_some(ordered[start : start + _VERSIONS_AT_ONCE])

    def _copy_some(self, versions: Sequence[Version]) -> list[tuple[Version, ZooportError | None]]:
        """Send the arrays of `versions`, and then their documents."""
        documents = dict(zip(versions, self._map(self._read, versions), strict=True))
        wanted = {
            array.name: array
            for document in documents.values()
            if isinstance(document, _Document)
            for array in document.arrays
            if array.name not in self._faults
        }
        arrays = sorted(wanted.values(), key=lambda array: -array.nbytes)
        for array, fault in zip(arrays, self._map(self._provide, arrays), strict=True):
            self._faults[array.name] = fault

        def publish(of_one_model: list[Version]) -> list[tuple[Version, ZooportError | None]]:
            return [(v, self._publish(v, documents[v])) for v in of_one_model]

        models = [list(group) for _, group in groupby(versions, lambda version: version.model)]
        return [outcome for outcomes in self._map(publish, models) for outcome in outcomes]

    def _read(self, version: Version) -> _Document | ZooportError:
        if holder := self._traces.deleter(version.key):
            return _pending_deletion("it", holder)
        try:
            check_name(version.model)  # a tag or a bucket could name a path outside the store
            return _Document(*self._source.text_and_arrays(version))
        except (DamageError, ModelError, NotFoundError) as error:
            return error

    def _provide(self, array: StoredTensor) -> ZooportError | None:
        """Make sure that the destination has `array`, or return why it cannot."""
        # A run would take another name, but here that would change the document, and so its id.
        if holder := self._traces.deleter(array_folder(array.name)):
            return _pending_deletion(f"its array {array.name}", holder)
        there = StoredTensor(self._dest.folder, array.name, array.dtype, array.shape)
        if there.stored_bytes() is not None and there.has_every_chunk():
            return None
        if self._lease is None:
            self.sent_arrays.append(array.stored_bytes() or 0)
            return None
        try:
            self.sent_arrays.append(self._send(array, self._lease))
        except DamageError as error:
            return error
        return None

    def _send(self, array: StoredTensor, lease: Lease) -> int:
        """Copy the array's files, and return the size of its chunks."""
        folder, grid = self._dest.folder, array.grid
        in_flight = min(array.nbytes, _CHUNKS_AT_ONCE * layout.CHUNK_BYTES)
        with (
            self._memory.hold(3 * in_flight),  # as files, as elements, and in the spool
            tempfile.SpooledTemporaryFile(in_flight + 1024) as spool,
        ):
            # Nothing is written until all is checked: a wrong chunk could replace a right one that
            # another writer has just stored.
            sizes = [spool.write(data) for data in array.checked_files(_CHUNKS_AT_ONCE)]
            spool.seek(0)
            lease.require()
            if array.name != array.address:
                layout.enable(folder, layout.Feature.ARRAY_COPIES)
            with folder.batch() as write, BoundedThreadPool(_CHUNKS_AT_ONCE) as pool:

                def put(key: str, data: bytes) -> None:
                    with layout.tolerate_duplicate_write(folder, key, [data]):
                        write(key, [data])

                for index, size in enumerate(sizes[:-1]):
                    pool.submit(put, array.chunk_key(index), spool.read(size))
                put(array.chunk_key(grid.count - 1), spool.read())
        # `zarr.json` follows at once, so that a copy that is stopped does not send the array again.
        metadata = json.dumps(grid.metadata(sum(sizes))).encode()
        layout.write_shared(folder, array_key(array.name), metadata)
        folder.flush([array_key(array.name)])
        return sum(sizes)

    def _publish(self, version: Version, document: _Document | ZooportError) -> ZooportError | None:
        """Write the document if all its arrays have arrived, or else return the first fault."""
        if not isinstance(document, _Document):
            return document
        for array in document.arrays:
            if fault := self._faults[array.name]:
                return fault
        if self._lease is not None:
            self._dest.write_document(version, document.text, self._lease.key)
        self.sent_documents.append(len(document.text))
        return None


def _pending_deletion(what: str, holder: str) -> StoreBusyError:
    return StoreBusyError(
        f"the process {holder} was stopped while removing {what} from the destination, and may "
        f"yet do so; try again later, or {advice(holder)}"
    )
