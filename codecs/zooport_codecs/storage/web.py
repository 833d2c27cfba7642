"""Folders at web addresses.

fsspec lists them, but we look up and read files ourselves, with its session. It would report any
failure as a missing file, and trust every server to honour ranges and to state lengths.
"""

from __future__ import annotations

import io
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path
from typing import IO, Any

import aiohttp
from fsspec.asyn import sync

from zooport_codecs.storage.listing import Entry
from zooport_codecs.storage.remote import RemoteFolder

_PROBE_BYTES = 4096
_NO_SUCH_RANGE = HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE


def session_options(given: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return aiohttp's options: honour `HTTP_PROXY`, and limit silences rather than transfers."""
    timeout = aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=60)
    return {"trust_env": True, "timeout": timeout, **(given or {})}


class WebFolder(RemoteFolder):
    def _connect(self, url: str, options: dict[str, Any]) -> tuple[Any, str]:
        options["client_kwargs"] = session_options(options.get("client_kwargs"))
        return super()._connect(url, options)

    def _stat(self, key: str) -> Entry | None:
        try:
            entry: Entry = sync(self._fs.loop, self._probe, key)
        except FileNotFoundError:
            return None
        return entry

    def _read(self, key: str, start: int, stop: int | None) -> bytes:
        content = io.BytesIO()
        if start != stop:
            sync(self._fs.loop, self._copy, key, start, stop, content)
        return content.getvalue()

    def _download(self, key: str, path: Path) -> None:
        with path.open("wb") as file:
            sync(self._fs.loop, self._copy, key, 0, None, file)

    async def _probe(self, key: str) -> Entry:
        """Ask for the first bytes. A HEAD would not show ranges at work, nor match a signature."""
        async with self._get(key, 0, _PROBE_BYTES) as response:
            if response.status == _NO_SUCH_RANGE:
                return Entry(0, None, 0.0, has_ranges=False)
            is_part = response.status == HTTPStatus.PARTIAL_CONTENT
            length = response.headers.get("Content-Range" if is_part else "Content-Length", "")
            length = length.rpartition("/")[2]
            is_plain = response.headers.get("Content-Encoding", "identity") == "identity"
            is_sized = is_plain and length.isdecimal()
            head = io.BytesIO()
            await _copy_body(response, 0, _PROBE_BYTES, head)
            size = int(length) if is_sized else head.tell()
            tag = response.headers.get("ETag", "").strip('"')
        # Without a strong tag, nothing would show that two ranges came from one state of the file.
        has_ranges = is_part and is_sized and bool(tag) and not tag.startswith("W/")
        return Entry(size, f"{size}-{tag}" if tag else None, 0.0, has_ranges=has_ranges)

    async def _copy(self, key: str, start: int, stop: int | None, target: IO[bytes]) -> None:
        async with self._get(key, start, stop) as response:
            if response.status == HTTPStatus.PARTIAL_CONTENT:
                await _copy_body(response, 0, None, target)
            elif response.status != _NO_SUCH_RANGE:  # the server is sending the whole file
                await _copy_body(response, start, stop, target)

    @asynccontextmanager
    async def _get(
        self, key: str, start: int, stop: int | None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        options = dict(self._fs.kwargs)
        headers = {**options.pop("headers", {}), "Accept-Encoding": "identity"}
        if (start, stop) != (0, None):
            headers["Range"] = f"bytes={start}-{'' if stop is None else stop - 1}"
        session = await self._fs.set_session()
        url = self._fs.encode_url(self._path(key))
        async with session.get(url, headers=headers, **options) as response:
            if response.status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
                raise FileNotFoundError(self.url_of(key))
            if response.status != _NO_SUCH_RANGE:
                response.raise_for_status()
            yield response


async def _copy_body(
    response: aiohttp.ClientResponse, start: int, stop: int | None, target: IO[bytes]
) -> None:
    """Write the bytes `start:stop` of the body to `target`, and read no further."""
    position = 0
    async for data in response.content.iter_any():
        end = None if stop is None else stop - position
        target.write(data[max(start - position, 0) : end])
        position += len(data)
        if stop is not None and position >= stop:
            return
