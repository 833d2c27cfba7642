"""Stored arrays as zarr-python arrays that raise for a missing chunk, where zarr gives zeros."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import Any, NoReturn

import zarr
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest
from zarr.abc.store import Store as ZarrStore

from zooport_codecs.errors import DamageError
from zooport_codecs.store.arrays import StoredTensor, array_key


def open_array(tensor: StoredTensor) -> zarr.Array[Any]:
    return zarr.open_array(_OneArray(tensor), mode="r", zarr_format=3)


class _OneArray(ZarrStore):
    supports_writes = supports_deletes = supports_listing = False

    def __init__(self, tensor: StoredTensor) -> None:
        super().__init__(read_only=True)
        self._tensor, self._folder = tensor, tensor.folder
        self._indices = {tensor.grid.key(index): index for index in range(tensor.grid.count)}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _OneArray) and other._tensor.address == self._tensor.address

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer:
        assert byte_range is None, "only sharded arrays are read in parts"
        if key in self._indices:
            chunk = await asyncio.to_thread(self._tensor.encoded_chunk, self._indices[key])
            return prototype.buffer.from_bytes(chunk)
        key = array_key(self._tensor.name, key)
        data = await asyncio.to_thread(self._folder.read_if_present, key)
        if data is None:
            raise DamageError(f"{self._folder.url_of(key)} is missing")
        return prototype.buffer.from_bytes(data)

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return [await self.get(key, prototype, part) for key, part in key_ranges]

    async def exists(self, key: str) -> bool:
        key = array_key(self._tensor.name, key)
        return await asyncio.to_thread(self._folder.stat, key) is not None

    async def set(self, key: str, value: Buffer) -> None:
        self._refuse()

    async def delete(self, key: str) -> None:
        self._refuse()

    def list(self) -> AsyncIterator[str]:
        self._refuse()

    def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        self._refuse()

    def list_dir(self, prefix: str) -> AsyncIterator[str]:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise NotImplementedError("a stored array can only be read")
