"""Encoding a chunk as a Blosc frame, which any Blosc library decodes.

The low bytes of float weights are noise, and the high ones are skewed but seldom repeat. So each
plane of bytes is a stream of its own: noise is copied, and zstd hardly looks for repeats in the
rest, which leaves its Huffman coder. Blosc's encoder can be told neither. On published weights it
takes 1.5 times as long, and its frames are 1.6% larger and take 1.3 times as long to decode. It
does better where rows repeat, so it encodes those chunks.
"""

from __future__ import annotations

import mmap
import struct
from itertools import accumulate
from typing import TypeAlias

import numpy as np
import zstandard

from zooport_codecs.graph import Array
from zooport_codecs.store.layout import BLOSC

Part: TypeAlias = bytes | Array

_FORMAT = (2, 1, 0x01 | 4 << 5)  # the versions; bytes are shuffled, blocks split, the codec zstd
_SHORTEST_PLANE = 128  # Blosc's decoder takes a block with shorter planes for one stream
_RUN = 64  # elements; the rows and attention heads of most nets are a multiple of it
_NOISE = 0.98  # a plane that shrinks less than to this is not worth decoding
_FEW_REPEATS = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_FAST, window_log=17, hash_log=6, min_match=7
)


def compress(flat: Array, floats: bool) -> list[Part]:
    """Return the frame, in parts. `floats` says that the carriers hold floating-point numbers."""
    if floats and flat.itemsize in (2, 4) and flat.size >= _SHORTEST_PLANE and not _repeats(flat):
        return _by_planes(flat.view(f"<u{flat.itemsize}"))
    from numcodecs import blosc

    name, level, block = BLOSC["cname"].encode(), BLOSC["clevel"], BLOSC["blocksize"]
    return [blosc.compress(flat, name, level, blosc.SHUFFLE, block, flat.itemsize)]


def decompress(frame: memoryview) -> bytes:
    from numcodecs import blosc

    return bytes(blosc.decompress(frame))


def decompress_to_map(frame: memoryview, size: int) -> memoryview:
    """Do as `decompress`, into memory that goes back to the system as soon as it is dropped.

    glibc keeps what a thread frees for that thread, which with 32 of them comes to 100 MB.
    """
    from numcodecs import blosc

    memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    blosc.decompress(frame, memory)
    return memoryview(memory).toreadonly()


def _repeats(flat: Array) -> bool:
    """Return whether over a fifth of the runs start with the same eight bytes as another."""
    runs = flat[: flat.size - flat.size % _RUN].reshape(-1, _RUN)
    starts = np.sort(runs.view(np.uint64)[:, 0])
    starts = starts[starts != 0]  # zeros shrink either way
    return bool(np.count_nonzero(starts[1:] == starts[:-1]) > len(runs) // 5)


def _by_planes(words: Array) -> list[Part]:
    count = -(-words.nbytes // BLOSC["blocksize"])
    length = words.size // count
    zstd = zstandard.ZstdCompressor(compression_params=_FEW_REPEATS)

    def stream(plane: Array) -> Part:
        packed = zstd.compress(plane.data)
        return packed if len(packed) < _NOISE * length else plane  # Blosc tells by the length

    blocks = [
        [stream(_plane(block, index)) for index in range(words.itemsize)]
        for block in words[: count * length].reshape(count, length)
    ]
    if (rest := words[count * length :]).size:  # a last, short block is one stream
        blocks.append([rest.view(np.uint8).reshape(rest.size, -1).T.tobytes()])
    return _frame(words, length * words.itemsize, blocks)


def _plane(words: Array, index: int) -> Array:
    """Return byte `index` of each word.

    Words that are read from `index` bytes further on have that byte as their lowest, which is
    all that narrowing them keeps. This is four times as fast as copying with a stride.
    """
    data, plane = words.view(np.uint8), np.empty(words.size, np.uint8)
    plane[:-1] = data[index : index - words.itemsize].view(words.dtype)
    plane[-1] = data[index - words.itemsize]
    return plane


def _frame(words: Array, block_bytes: int, blocks: list[list[Part]]) -> list[Part]:
    sizes = (sum(4 + len(stream) for stream in block) for block in blocks)
    *starts, end = accumulate(sizes, initial=16 + 4 * len(blocks))
    header = struct.pack("<4B3i", *_FORMAT, words.itemsize, words.nbytes, block_bytes, end)
    parts: list[Part] = [header, struct.pack(f"<{len(starts)}i", *starts)]
    for block in blocks:
        for stream in block:
            parts += [struct.pack("<i", len(stream)), stream]
    return parts
