"""Reading a pickle of `{name: ndarray}` without running it.

Nothing is imported or called. The opcodes build inert records, and bytes stay in the file.
`pickle.Unpickler` can be restricted too, but it loads every array, and a few hostile bytes make it
allocate gigabytes.
"""

from __future__ import annotations

import pickle
import re
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from zooport_codecs.errors import ModelError
from zooport_codecs.formats.ndarray import ndarray_tensor
from zooport_codecs.formats.source import SourceFile
from zooport_codecs.graph import Tensor, dtypes

MAX_OPCODES = 2_000_000
MAX_TEXT_BYTES = 1 << 16
MAX_SHARING = 100  # arrays may share bytes, but not add up to more than this many times the file

_GLOBALS = {
    "numpy.ndarray",
    "numpy.dtype",
    *(f"numpy.{core}.multiarray._reconstruct" for core in ("core", "_core")),
    *(f"numpy.{core}.numeric._frombuffer" for core in ("core", "_core")),
}
_ATOMS = {pickle.NONE: None, pickle.NEWTRUE: True, pickle.NEWFALSE: False, pickle.EMPTY_TUPLE: ()}
_TUPLES = {pickle.TUPLE1: 1, pickle.TUPLE2: 2, pickle.TUPLE3: 3}
# The width of the number that follows each of these opcodes.
_INTEGERS = {pickle.BININT1: 1, pickle.BININT2: 2, pickle.BININT: 4}
_TEXTS = {pickle.SHORT_BINUNICODE: 1, pickle.BINUNICODE: 4}
_BYTES = {pickle.SHORT_BINBYTES: 1, pickle.BINBYTES: 4, pickle.BINBYTES8: 8, pickle.BYTEARRAY8: 8}
_PUTS = {pickle.BINPUT: 1, pickle.LONG_BINPUT: 4}
_GETS = {pickle.BINGET: 1, pickle.LONG_BINGET: 4}
_HINTS = {pickle.FRAME: 8, pickle.READONLY_BUFFER: 0}


@dataclass
class Params:
    arrays: dict[str, Tensor]
    protocol: int
    core: str  # NumPy 1 has `numpy.core`, and cannot load what names NumPy 2's `numpy._core`


@dataclass(eq=False, repr=False)
class _Global:
    name: str


@dataclass(eq=False, repr=False)
class _Call:
    function: _Global
    arguments: Any
    state: Any = None


def read_params(file: SourceFile) -> Params:
    file.refuse_pointer()
    try:
        with file.path.open("rb") as stream:
            machine = _Machine(file, stream)
            content = machine.run()
        if type(content) is not dict:
            raise ModelError("it does not hold a dict")
        arrays = {name: _array(name, call) for name, call in content.items()}
        if sum(array.nbytes for array in arrays.values()) > MAX_SHARING * file.size:
            raise ModelError(f"its arrays add up to more than {MAX_SHARING} times its size")
    except (IndexError, KeyError, ValueError) as error:
        raise ModelError(f"{file.name} is a damaged pickle") from error
    except ModelError as error:
        raise ModelError(f"{file.name} is not a pickle of NumPy arrays: {error}") from None
    return Params(arrays, machine.protocol, machine.core)


class _Machine:
    def __init__(self, file: SourceFile, stream: BinaryIO) -> None:
        self.file = file
        self.stream = stream
        self.protocol = 0
        self.core = "core"
        self.stack: list[Any] = []
        self.marks: list[int] = []
        self.memo: dict[int, Any] = {}

    def run(self) -> Any:
        if self.file.head(2) == b"PK":
            raise ModelError("it is a zip archive, such as `torch.save` writes")
        for _ in range(MAX_OPCODES):
            if (code := self._read(1)) == pickle.STOP:
                return self.stack.pop()
            self._step(code)
        raise ModelError(f"it has more than {MAX_OPCODES:,} opcodes")

    def _step(self, code: bytes) -> None:
        stack = self.stack
        if code == pickle.MEMOIZE:
            self.memo[len(self.memo)] = stack[-1]
        elif code in _PUTS:
            self.memo[self._number(_PUTS[code])] = stack[-1]
        elif code in _GETS:
            stack.append(self.memo[self._number(_GETS[code])])
        elif code in _ATOMS:
            stack.append(_ATOMS[code])
        elif code in _INTEGERS:
            stack.append(self._number(_INTEGERS[code], signed=code == pickle.BININT))
        elif code in _TEXTS:
            stack.append(self._read(self._number(_TEXTS[code])).decode("utf-8", "surrogatepass"))
        elif code in _BYTES:
            stack.append(self._skip(self._number(_BYTES[code])))
        elif code in _TUPLES:
            stack.append(self._pop(_TUPLES[code]))
        elif code == pickle.MARK:
            self.marks.append(len(stack))
        elif code == pickle.TUPLE:
            stack.append(self._pop(len(stack) - self.marks.pop()))
        elif code == pickle.EMPTY_DICT:
            stack.append({})
        elif code in (pickle.SETITEM, pickle.SETITEMS):
            items = self._pop(2 if code == pickle.SETITEM else len(stack) - self.marks.pop())
            keys = [_typed(key, str) for key in items[::2]]
            _typed(stack[-1], dict).update(zip(keys, items[1::2], strict=True))
        elif code == pickle.GLOBAL:
            lines = [self.stream.readline(256).decode().removesuffix("\n") for _ in range(2)]
            stack.append(self._global(*lines))
        elif code == pickle.STACK_GLOBAL:
            stack.append(self._global(*(_typed(part, str) for part in self._pop(2))))
        elif code == pickle.REDUCE:
            function, arguments = self._pop(2)
            stack.append(_Call(_typed(function, _Global), arguments))
        elif code == pickle.BUILD:
            state = stack.pop()
            _typed(stack[-1], _Call).state = state
        elif code == pickle.PROTO:
            self.protocol = self._number(1)
        elif code in _HINTS:
            self._read(_HINTS[code])
        else:
            raise ModelError(f"it has the opcode {code!r} at offset {self.stream.tell() - 1:,}")

    def _global(self, module: str, name: str) -> _Global:
        if f"{module}.{name}" not in _GLOBALS:
            raise ModelError(f"it refers to {f'{module}.{name}'[:100]!r}, which is not allowed")
        if "._core." in module:
            self.core = "_core"
        return _Global(name)

    def _pop(self, count: int) -> tuple[Any, ...]:
        return tuple(self.stack.pop() for _ in range(count))[::-1]

    def _number(self, width: int, signed: bool = False) -> int:
        return int.from_bytes(self._read(width), "little", signed=signed)

    def _read(self, size: int) -> bytes:
        if size > MAX_TEXT_BYTES:
            raise ModelError(f"it has a name of more than {MAX_TEXT_BYTES:,} bytes")
        if len(data := self.stream.read(size)) < size:
            raise ModelError("it is truncated")
        return data

    def _skip(self, size: int) -> Tensor:
        start = self.stream.tell()
        if start + size > self.file.size:
            raise ModelError("it is truncated")
        self.stream.seek(start + size)
        return self.file.span(start, size)


def _typed(thing: Any, kind: type) -> Any:
    if type(thing) is not kind:
        raise ValueError(f"expected a {kind.__name__}")
    return thing


def _array(name: str, call: Any) -> Tensor:
    match call:
        case _Call(_Global("_reconstruct"), _, (1, tuple(shape), dtype, bool(fortran), data)):
            pass
        case _Call(_Global("_frombuffer"), (data, dtype, tuple(shape), "C" | "F" as order)):
            fortran = order == "F"
        case _:
            raise ModelError(f"{name!r} is not an array of numbers")
    match dtype, data:
        case _Call(_Global("dtype"), (str(code), *_), (3, str(byte_order), *_)), Tensor():
            element = _element_type(name, code)
        case _:
            raise ModelError(f"{name!r} is not an array of numbers")
    sizes = [_typed(size, int) for size in shape]
    return ndarray_tensor(data, element, sizes, fortran=fortran, big_endian=byte_order == ">")


def _element_type(name: str, code: str) -> str:
    if not re.fullmatch(r"b1|[iu][1248]|f[248]|c8|c16", code):
        raise ModelError(f"{name!r} has the element type {code[:20]!r}")
    return dtypes.from_numpy(np.dtype(code))
