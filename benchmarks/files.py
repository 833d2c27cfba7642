"""Files and the page cache."""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from pathlib import Path


def files_in(path: Path) -> list[Path]:
    return [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in files_in(path))


def warm(paths: Iterable[Path]) -> None:
    """Bring the files, and all below the folders, into the page cache."""
    buffer = bytearray(1 << 20)
    for path in paths:
        for file in files_in(path):
            with file.open("rb", buffering=0) as stream:
                while stream.readinto(buffer):
                    pass


def remove(*folders: Path) -> None:
    for folder in folders:
        if folder.exists():
            shutil.rmtree(folder)
