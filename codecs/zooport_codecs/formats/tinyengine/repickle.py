"""Writing `{name: ndarray}` with the very bytes that CPython's pickler gives.

That pickler needs all arrays in memory, and names the module of the NumPy at hand, which the NumPy
that wrote the source may be unable to load.
"""

from __future__ import annotations

import pickle
import struct
from collections.abc import Hashable
from functools import partial
from typing import Any

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.base import Piece
from zooport_codecs.formats.tinyengine.unpickle import Params
from zooport_codecs.graph import Tensor, dtypes

_FRAME_BYTES = 1 << 16
_BATCH = 1000


def write_params(params: Params) -> list[Piece]:
    protocol = min(max(params.protocol, 3), 5)
    return _Writer(protocol, params.core).dump(params.arrays)


class _Writer:
    def __init__(self, protocol: int, core: str) -> None:
        self.modern = protocol >= 4  # with frames, and shorter opcodes
        self.core = core
        self.pieces: list[Piece] = [pickle.PROTO + bytes([protocol])]
        self.frame: list[bytes | Tensor] = []
        self.frame_size = 0
        self.memo: dict[Hashable, int] = {}

    def dump(self, arrays: dict[str, Tensor]) -> list[Piece]:
        self._put(pickle.EMPTY_DICT)
        self._remember()
        items = list(arrays.items())
        if len(items) == 1:
            self._item(*items[0])
            self._put(pickle.SETITEM)
        elif items:
            # After a last batch that is full, CPython writes an empty one.
            for start in range(0, len(items) + 1, _BATCH):
                self._put(pickle.MARK)
                for name, tensor in items[start : start + _BATCH]:
                    self._item(name, tensor)
                self._put(pickle.SETITEMS)
        self._put(pickle.STOP)
        self._end_frame()
        return self.pieces

    def _item(self, name: str, tensor: Tensor) -> None:
        self._save(name)
        self._save(partial(self._array, name, tensor))

    def _save(self, item: Any, key: Hashable = None) -> None:
        """Write plain data, or call what writes an object. Whatever has a `key` is written once."""
        if self.frame_size >= _FRAME_BYTES:
            self._end_frame()
        if type(item) is str or (type(item) is bytes and len(item) <= 1):
            key = item
        if key in self.memo:
            self._put(_sized(self.memo[key], pickle.BINGET, pickle.LONG_BINGET))
        elif item is None or type(item) is bool:
            self._put({None: pickle.NONE, True: pickle.NEWTRUE, False: pickle.NEWFALSE}[item])
        elif type(item) is int:
            self._put(_integer(item))
        elif type(item) is tuple:
            self._tuple(item)
        elif type(item) is str:
            data = item.encode("utf-8", "surrogatepass")
            short = pickle.SHORT_BINUNICODE if self.modern else None
            self._put(_sized(len(data), short, pickle.BINUNICODE) + data)
            self._remember(key)
        elif isinstance(item, bytes | Tensor):
            self._bytes(item)
            self._remember(key)
        else:
            item()

    def _array(self, name: str, tensor: Tensor) -> None:
        if tensor.dtype not in dtypes.NATIVE:
            raise ModelError(f"a pickle of params cannot hold {name!r}, which is {tensor.dtype}")
        dtype = tensor.carrier.str
        ndarray = partial(self._global, "numpy", "ndarray")
        self._call(f"numpy.{self.core}.multiarray", "_reconstruct", (ndarray, (0,), b"b"))
        data = tensor.tobytes() if tensor.nbytes <= 1 else tensor  # CPython shares single bytes
        self._save((1, tensor.shape, partial(self._dtype, dtype), False, data))
        self._put(pickle.BUILD)

    def _dtype(self, code: str) -> None:
        if ("dtype", code) in self.memo:
            self._save(None, ("dtype", code))
            return
        self._call("numpy", "dtype", (code[1:], False, True), ("dtype", code))
        self._save((3, code[0], None, None, None, -1, -1, 0))
        self._put(pickle.BUILD)

    def _call(self, module: str, name: str, arguments: Any, key: Hashable = None) -> None:
        self._save(partial(self._global, module, name))
        self._save(arguments)
        self._put(pickle.REDUCE)
        self._remember(key)

    def _global(self, module: str, name: str) -> None:
        if (module, name) in self.memo:
            self._save(None, (module, name))
            return
        if self.modern:
            self._save(module)
            self._save(name)
            self._put(pickle.STACK_GLOBAL)
        else:
            self._put(pickle.GLOBAL + f"{module}\n{name}\n".encode())
        self._remember((module, name))

    def _tuple(self, items: tuple[Any, ...]) -> None:
        ends = (pickle.EMPTY_TUPLE, pickle.TUPLE1, pickle.TUPLE2, pickle.TUPLE3, pickle.TUPLE)
        if len(items) > 3:
            self._put(pickle.MARK)
        for item in items:
            self._save(item)
        self._put(ends[min(len(items), 4)])
        if items:
            self._remember()

    def _bytes(self, data: bytes | Tensor) -> None:
        size = _size(data)
        if size >= 1 << 32:
            header = pickle.BINBYTES8 + struct.pack("<Q", size)
        else:
            header = _sized(size, pickle.SHORT_BINBYTES, pickle.BINBYTES)
        if size < _FRAME_BYTES:
            self._put(header)
            self._put(data)
        else:
            self._end_frame()
            self.pieces += [header, data]

    def _remember(self, key: Hashable = None) -> None:
        """Give the last object the next number in the memo, as CPython does."""
        index = len(self.memo)
        self.memo[index if key is None else key] = index
        put = _sized(index, pickle.BINPUT, pickle.LONG_BINPUT)
        self._put(pickle.MEMOIZE if self.modern else put)

    def _put(self, piece: bytes | Tensor) -> None:
        if type(piece) is bytes and self.frame and type(last := self.frame[-1]) is bytes:
            self.frame[-1] = last + piece
        else:
            self.frame.append(piece)
        self.frame_size += _size(piece)

    def _end_frame(self) -> None:
        if self.modern and self.frame_size >= 4:
            self.pieces.append(pickle.FRAME + struct.pack("<Q", self.frame_size))
        self.pieces += self.frame
        self.frame, self.frame_size = [], 0


def _size(piece: bytes | Tensor) -> int:
    return piece.nbytes if isinstance(piece, Tensor) else len(piece)


def _sized(number: int, short: bytes | None, long: bytes) -> bytes:
    """Return an opcode and its number, in one byte if that fits or else in four."""
    if short and number < 256:
        return short + bytes([number])
    return long + struct.pack("<I", number)


def _integer(number: int) -> bytes:
    if 0 <= number < 1 << 8:
        return pickle.BININT1 + bytes([number])
    if 0 <= number < 1 << 16:
        return pickle.BININT2 + struct.pack("<H", number)
    return pickle.BININT + struct.pack("<i", number)
