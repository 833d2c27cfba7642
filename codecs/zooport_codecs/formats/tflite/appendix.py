"""The bytes that follow the model in its file, which are mostly a zip of labels or vocabularies.

The zip is never unpacked. Its directory counts from the start of the whole file, so that is
written anew for wherever the entries land.
"""

from __future__ import annotations

import copy
import io
import struct
import zipfile

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.base import Piece
from zooport_codecs.formats.containers.byte_ranges import TensorFile
from zooport_codecs.formats.source import SourceFile
from zooport_codecs.formats.tflite.schema import Fields
from zooport_codecs.graph import ArrayTensor

MAX_PADDING = 1 << 16
_ZIP_FAULTS = (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError, struct.error)


def read_appendix(file: SourceFile, start: int, warnings: list[str]) -> Fields:
    """Return the net's extras for the bytes from `start` on."""
    extras: Fields = {}
    stop = file.size
    if stop > start and (found := _read_zip(file, start)):
        stop, extras["zip"] = found
    head = file.read(start, min(stop - start, MAX_PADDING + 1)).lstrip(b"\0")
    if head.startswith(b"PK") and "zip" not in extras:
        raise ModelError("the zip that follows the model is truncated or damaged")
    if head or stop - start > MAX_PADDING:
        warnings.append(
            f"{stop - start:,} bytes of unknown purpose follow the model; "
            "they are kept unless it is translated"
        )
        extras["trailer"] = file.span(start, stop - start)
    return extras


def _read_zip(file: SourceFile, start: int) -> tuple[int, Fields] | None:
    """Return the offset and the parts of the zip that follows `start`, if there is one."""
    try:
        with zipfile.ZipFile(TensorFile(file.span(0, file.size))) as archive:
            first = min([archive.start_dir, *(info.header_offset for info in archive.filelist)])
            if first < start:  # a zip inside a buffer, or something that looks like one
                return None
            entries = file.span(first, archive.start_dir - first)
            directory = ArrayTensor.of_bytes(_directory(archive, entries.size))
            return first, {"entries": entries, "directory": directory}
    except _ZIP_FAULTS:
        return None


def write_appendix(extras: Fields, start: int) -> list[Piece]:
    """Return the bytes that follow a model of `start` bytes."""
    pieces = [extras["trailer"]] if "trailer" in extras else []
    if "zip" in extras:
        pieces.append(extras["zip"]["entries"])
        with zipfile.ZipFile(io.BytesIO(extras["zip"]["directory"].tobytes())) as archive:
            pieces.append(_directory(archive, start + sum(piece.nbytes for piece in pieces)))
    return pieces


class _Tail(io.BytesIO):
    """Acts as the end of a file, from `start` on."""

    def __init__(self, start: int) -> None:
        super().__init__()
        self._start = start

    def tell(self) -> int:
        return self._start + super().tell()

    def seek(self, offset: int, whence: int = 0, /) -> int:
        if whence == io.SEEK_SET:
            offset -= self._start
        return self._start + super().seek(offset, whence)


def _directory(archive: zipfile.ZipFile, position: int) -> bytes:
    """Return the directory of `archive`, for entries that are moved to end at `position`."""
    tail = _Tail(position)
    with zipfile.ZipFile(tail, "w") as moved:
        moved.comment = archive.comment
        for info in map(copy.copy, archive.filelist):
            info.header_offset += position - archive.start_dir
            moved.filelist.append(info)
    return tail.getvalue()
