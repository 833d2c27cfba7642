"""How an array is cut into chunks and how each is encoded. Both are fixed for a store.

Every chunk is a run of consecutive elements, so arrays are written and read as streams. Moving
chunks ourselves takes a fifth of the CPU time that zarr-python needs.
"""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import google_crc32c
import numpy as np

from zooport_codecs.graph import Array, dtypes
from zooport_codecs.storage.folder import Parts
from zooport_codecs.store import blosc
from zooport_codecs.store.layout import BLOSC, CHUNK_BYTES

# The CRC-32C of any bytes followed by their own CRC. Checking for it saves copying a slice.
_CRC_RESIDUE = 0x48674BC7
_MAPPED_BYTES = 256 << 10  # a smaller chunk is not worth a memory map of its own


class Grid:
    """An array's chunks: whole trailing axes, one axis cut evenly, and 1 along those before."""

    def __init__(self, dtype: str, shape: Sequence[int]) -> None:
        self.dtype, self.shape = dtype, tuple(shape)
        self.carrier = dtypes.lookup(dtype).carrier
        limit = CHUNK_BYTES // self.carrier.itemsize
        self._axis = next(a for a in range(len(shape)) if math.prod(shape[a + 1 :]) <= limit)
        length, row = shape[self._axis], math.prod(shape[self._axis + 1 :])
        rows = math.ceil(length / math.ceil(length / (limit // row)))
        self.chunk_shape = (*[1] * self._axis, rows, *shape[self._axis + 1 :])
        # A *line* is the elements at one index of the earlier axes.
        self._chunk_size, self._line_size = rows * row, length * row
        self._chunks_per_line = math.ceil(length / rows)
        self.count = math.prod(shape[: self._axis]) * self._chunks_per_line

    def span(self, index: int) -> tuple[int, int]:
        """Return the start and stop of a chunk among the flattened elements."""
        line, cut = divmod(index, self._chunks_per_line)
        start = line * self._line_size + cut * self._chunk_size
        return start, min(start + self._chunk_size, (line + 1) * self._line_size)

    def index_of(self, element: int) -> int:
        line, within = divmod(element, self._line_size)
        return line * self._chunks_per_line + within // self._chunk_size

    def key(self, index: int) -> str:
        """Return the name of a chunk's file, such as `c.0.1`."""
        rest, cut = divmod(index, self._chunks_per_line)
        position = [cut] + [0] * (len(self.shape) - self._axis - 1)
        for size in reversed(self.shape[: self._axis]):
            rest, coordinate = divmod(rest, size)
            position.insert(0, coordinate)
        return ".".join(["c", *map(str, position)])

    def encode(self, flat: Array) -> Parts:
        """Return the parts of the file of a chunk with these elements."""
        if flat.size < self._chunk_size:  # Zarr pads the chunks at an edge
            flat = np.concatenate([flat, np.zeros(self._chunk_size - flat.size, flat.dtype)])
        parts = blosc.compress(flat, dtypes.is_float(self.dtype))
        checksum: int = reduce(google_crc32c.extend, parts, 0)
        parts.append(checksum.to_bytes(4, "little"))
        return [part if isinstance(part, bytes) else part.data for part in parts]

    def decode(self, index: int, data: bytes, has_many_readers: bool = False) -> Array:
        """Return a chunk's elements. Raise ValueError for damage, most of which Blosc misses."""
        if google_crc32c.value(data) != _CRC_RESIDUE:
            raise ValueError("fails its checksum")
        size = self._chunk_size * self.carrier.itemsize
        if int.from_bytes(data[4:8], "little") != size:
            raise ValueError("has the wrong size")
        start, stop = self.span(index)
        frame = memoryview(data)[:-4]
        if has_many_readers and size >= _MAPPED_BYTES:
            return np.frombuffer(blosc.decompress_to_map(frame, size), self.carrier, stop - start)
        return np.frombuffer(blosc.decompress(frame), self.carrier, stop - start)

    def metadata(self, stored_bytes: int) -> dict[str, Any]:
        """Return the content of `zarr.json`. Importing zarr for it would cost 0.3 s."""
        fill = {"b": False, "f": 0.0, "c": [0.0, 0.0]}.get(self.carrier.kind, 0)
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(self.shape),
            "data_type": dtypes.from_numpy(self.carrier),
            "fill_value": fill,
            "chunk_grid": {
                "name": "regular",
                "configuration": {"chunk_shape": [*self.chunk_shape]},
            },
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "codecs": [
                {"name": "bytes", "configuration": {"endian": "little"}},
                {"name": "blosc", "configuration": {**BLOSC, "typesize": self.carrier.itemsize}},
                {"name": "crc32c"},
            ],
            "attributes": {"dtype": self.dtype, "stored_bytes": stored_bytes},
        }

    def stored_bytes(self, metadata: bytes | None) -> int | None:
        """Return the size that a `zarr.json` gives, or None unless it describes this grid."""
        try:
            found = json.loads(metadata or b"")
            size = int(found["attributes"]["stored_bytes"])
        except (ValueError, LookupError, TypeError):
            return None
        return size if found == self.metadata(size) else None
