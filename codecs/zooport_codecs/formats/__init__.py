"""The formats that nets are read from and written to."""

from __future__ import annotations

import logging
import os
from functools import cache
from pathlib import Path

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.base import HEAD_BYTES, EncodeOptions, Files, Format, Piece
from zooport_codecs.formats.bundle import Bundle
from zooport_codecs.formats.file import PLAIN_FILE
from zooport_codecs.formats.output import DISK_THREADS, write_files
from zooport_codecs.formats.source import Source, SourceFile
from zooport_codecs.graph import Net
from zooport_codecs.plugins import plugins

__all__ = [
    "EncodeOptions",
    "Files",
    "Format",
    "Piece",
    "Source",
    "SourceFile",
    "all_formats",
    "detect",
    "get_format",
    "read_net",
    "write_net",
]


@cache
def all_formats() -> dict[str, Format]:
    """Return the installed formats by name, without `file` and `bundle`, which none detects."""
    formats = {}
    for name, point in plugins("formats").items():
        try:
            formats[name] = point.load()
        except Exception as error:  # one broken plug-in must not take the other formats with it
            logging.getLogger("zooport").warning("the format %s does not load: %r", name, error)
    return formats


def get_format(name: str) -> Format:
    """Return the format with this name, or raise if it is not installed."""
    if name == PLAIN_FILE.name:
        return PLAIN_FILE
    if name == Bundle.name:
        return Bundle(get_format)
    try:
        return all_formats()[name]
    except KeyError:
        raise ModelError(
            f"no codec for the format {name!r} is installed", kind=ErrorKind.MISSING_EXTRA
        ) from None


def detect(name: str, head: bytes) -> Format | None:
    """Return the format of the file that starts with `head`, by its content or else its suffix."""
    # If two formats recognise the content, the one whose suffix the file has wins.
    formats = sorted(all_formats().values(), key=lambda format: not format.has_suffix(name))
    for format in formats:
        if format.recognises(name, head):
            return format
    return next((format for format in formats if format.expects(name, head)), None)


def decode(source: Source, format: Format, version: str | None = None) -> Net:
    """Return `format.decode(source)`, after the checks that every format needs."""
    if format is not PLAIN_FILE:
        if source.main.size == 0:
            raise ModelError("the file is empty")
        source.main.refuse_pointer()
    return format.decode(source, version)


def read_net(path: str | os.PathLike[str], version: str | None = None) -> Net:
    """Decode a local file. Its weights are read from it when they are asked for."""
    source = Source.at(path)
    format = detect(source.name, source.main.head(HEAD_BYTES))
    if format is None:
        raise ModelError(f"{source.name} is in none of the formats {', '.join(all_formats())}")
    return decode(source, format, version)


def write_net(
    net: Net,
    path: str | os.PathLike[str],
    options: EncodeOptions | None = None,
    threads: int = DISK_THREADS,
) -> list[Path]:
    """Encode `net` to a local file and any files beside it. This may change `net`."""
    main = Path(path)
    files = get_format(net.format).encode(net, main.name, options or EncodeOptions())
    write_files({main.parent / name: pieces for name, pieces in files.items()}, threads)
    return [main.parent / name for name in files]
