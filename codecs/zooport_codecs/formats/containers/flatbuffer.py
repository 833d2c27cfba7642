"""Reading the tables, vectors and strings of a flatbuffer, with its bulk left in the file.

The `flatbuffers` library needs the whole file in memory, checks no offset, and hides the fields
that its caller does not know. What the fields mean is left to each format.
"""

from __future__ import annotations

import struct
from typing import Any

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.overlap import Overlap
from zooport_codecs.formats.source import SourceFile
from zooport_codecs.graph import Tensor

UINT = struct.Struct("<I")
_INT, _USHORT = struct.Struct("<i"), struct.Struct("<H")
_PAGE_BYTES, _PAGES_KEPT = 16 << 10, 1024


class MisfitError(ModelError):
    """The file does not fit the schema that it is read with."""


class RangeError(MisfitError):
    """An offset leads nowhere, which is more often damage than another schema."""


class Flatbuffer:
    """Reads a file at checked offsets, and within a budget.

    Offsets can point at one thing many times, so a small file can stand for a vast model. A format
    calls `spend` for all that it builds, and each byte of a new vtable costs `vtable_cost`.
    """

    def __init__(self, file: SourceFile, budget: int, vtable_cost: int = 1) -> None:
        self.end = 0  # of the last byte that anything points to
        self._file = file
        self._budget = budget
        self._vtable_cost = vtable_cost
        self._pages: dict[int, bytes] = {}
        self.restart()

    def restart(self) -> None:
        """Forget what was spent, so that the file can be read with another schema."""
        self.spent = 0
        self.overlap = Overlap(self._file)
        self._vtables: dict[int, list[tuple[int, int]]] = {}

    def spend(self, cost: int) -> None:
        """Add `cost` to what has been built from the file, and raise beyond the budget."""
        self.spent += cost
        if self.spent > self._budget:
            raise ModelError(
                f"the model's tables expand to more than {self._budget:,} bytes, "
                "which is the limit for a file of this size",
                kind=ErrorKind.OVER_LIMIT,
            )

    def follow(self, at: int) -> int:
        """Return where the offset at `at` points. The offset at 0 leads to the root table."""
        return at + int(self.number(UINT, at))

    def slots(self, table: int) -> list[tuple[int, int]]:
        """Return the slots that a table fills, each with its field's distance from the table."""
        at = table - self.number(_INT, table)
        if at not in self._vtables:
            size = self.number(_USHORT, at)
            if size < 4 or size % 2:
                raise RangeError(f"the file is damaged: there is no table at offset {table:,}")
            self.spend(size * self._vtable_cost)
            offsets = struct.unpack(f"<{size // 2}H", self.read(at, size))[2:]
            self._vtables[at] = [(slot, offset) for slot, offset in enumerate(offsets) if offset]
        return self._vtables[at]

    def vector(self, at: int, width: int) -> tuple[int, int]:
        """Return the start and the length of the vector or string at `at`."""
        count = self.number(UINT, at)
        self._reach(at + UINT.size, count * width)
        return at + UINT.size, count

    def span(self, at: int, size: int) -> Tensor:
        """Return a range of the file as a lazy uint8 tensor."""
        self.overlap.count(size)
        return self._file.span(at, size)

    def number(self, scalar: struct.Struct, at: int) -> Any:
        page, start = divmod(at, _PAGE_BYTES)
        data = self._pages.get(page, b"")
        if start + scalar.size > len(data) or at + scalar.size > self.end:
            return scalar.unpack(self.read(at, scalar.size))[0]
        return scalar.unpack_from(data, start)[0]  # most reads end here, which halves their cost

    def read(self, at: int, size: int) -> bytes:
        self._reach(at, size)
        page, start = divmod(at, _PAGE_BYTES)
        if start + size > _PAGE_BYTES:
            return self._file.read(at, size)
        if page not in self._pages:
            if len(self._pages) >= _PAGES_KEPT:
                self._pages.clear()
            first = at - start
            self._pages[page] = self._file.read(first, min(_PAGE_BYTES, self._file.size - first))
        return self._pages[page][start : start + size]

    def _reach(self, at: int, size: int) -> None:
        """Raise unless the range lies in the file, and move `end` past it."""
        if at < 0 or at + size > self._file.size:
            raise RangeError(
                f"the file is truncated or damaged: it has {self._file.size:,} bytes, "
                f"but {size:,} are needed at offset {at:,}"
            )
        if at + size > self.end:
            self.end = at + size
