"""Reading a pickle without running it.

Nothing is imported or called. The opcodes build inert records, and bytes stay in the file.
`pickle.Unpickler` can be restricted too, but it loads every array, and a few hostile bytes make it
allocate gigabytes.

Tuples, lists, numbers and short texts are themselves, and a set is a list. Bytes and long texts are
lazy uint8 tensors. Nothing is hashed or compared, as that could take any time on nested tuples.
"""

from __future__ import annotations

import pickle
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.containers.byte_ranges import Cursor
from zooport_codecs.graph import Tensor

MAX_OPCODES = 2_000_000
LONGEST_TEXT = 1 << 16

_LONGEST_NAME = 256
_ATOMS = {pickle.NONE: None, pickle.NEWTRUE: True, pickle.NEWFALSE: False, pickle.EMPTY_TUPLE: ()}
_TUPLES = {pickle.TUPLE1: 1, pickle.TUPLE2: 2, pickle.TUPLE3: 3}
# The width of the number that follows each of these opcodes.
_INTEGERS = {pickle.BININT1: 1, pickle.BININT2: 2, pickle.BININT: 4}
_TEXTS = {pickle.SHORT_BINUNICODE: 1, pickle.BINUNICODE: 4, pickle.BINUNICODE8: 8}
_PYTHON_2_TEXTS = {pickle.SHORT_BINSTRING: 1, pickle.BINSTRING: 4}
_BYTES = {pickle.SHORT_BINBYTES: 1, pickle.BINBYTES: 4, pickle.BINBYTES8: 8, pickle.BYTEARRAY8: 8}
_PUTS = {pickle.BINPUT: 1, pickle.LONG_BINPUT: 4}
_GETS = {pickle.BINGET: 1, pickle.LONG_BINGET: 4}
_HINTS = {pickle.FRAME: 8, pickle.READONLY_BUFFER: 0}


class DamagedPickleError(ModelError):
    pass


@dataclass(eq=False, repr=False, slots=True)
class Global:
    """Stands for a class or function that the pickle names."""

    module: str
    name: str


@dataclass(eq=False, repr=False, slots=True)
class Dict:
    """Stands for a dict, as a list of pairs so that no key is hashed."""

    items: list[tuple[Any, Any]] = field(default_factory=list)


@dataclass(eq=False, repr=False, slots=True)
class Call:
    """Stands for the object that a call would make, with the state and items that it would get."""

    function: Any
    arguments: Any
    state: Any = None
    items: list[tuple[Any, Any]] = field(default_factory=list)  # appended ones go by their index


@dataclass(eq=False, repr=False, slots=True)
class Persistent:
    """Stands for a reference to something outside the pickle."""

    id: Any


@dataclass
class Pickle:
    content: Any
    protocol: int
    globals: list[str]  # all that loading it would import, as `module.name`


def read_pickle(data: Tensor, is_allowed: Callable[[str], bool] = lambda name: True) -> Pickle:
    """Read the pickle at the start of `data`, refusing any global that is not allowed."""
    machine = _Machine(Cursor(data), is_allowed)
    try:
        content = machine.run()
    except (IndexError, KeyError, ValueError):
        raise DamagedPickleError("the pickle is damaged") from None
    return Pickle(content, machine.protocol, sorted(machine.globals))


class _Machine:
    """Follows a pickle's opcodes on a stack of inert records."""

    def __init__(self, cursor: Cursor, is_allowed: Callable[[str], bool]) -> None:
        self.protocol = 0
        self.globals: set[str] = set()
        self._cursor = cursor
        self._is_allowed = is_allowed
        self._stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def run(self) -> Any:
        for _ in range(MAX_OPCODES):
            if (code := self._cursor.read(1)) == pickle.STOP:
                return self._stack.pop()
            self._step(code)
        raise ModelError(f"it has more than {MAX_OPCODES:,} opcodes", kind=ErrorKind.OVER_LIMIT)

    def _step(self, code: bytes) -> None:
        stack, cursor = self._stack, self._cursor
        if code == pickle.MEMOIZE:
            self._memo[len(self._memo)] = stack[-1]
        elif code in _PUTS:
            self._memo[cursor.number(_PUTS[code])] = stack[-1]
        elif code == pickle.MARK:
            self._marks.append(len(stack))
        elif code in (pickle.SETITEM, pickle.SETITEMS):
            items = self._pop(2) if code == pickle.SETITEM else self._pop_to_mark()
            _typed(stack[-1], Dict, Call).items += zip(items[::2], items[1::2], strict=True)
        elif code == pickle.APPEND:
            self._append(self._pop(1))
        elif code in (pickle.APPENDS, pickle.ADDITEMS):
            self._append(self._pop_to_mark())
        elif code == pickle.BUILD:
            state = stack.pop()
            _typed(stack[-1], Call).state = state
        elif code == pickle.POP:
            stack.pop()
        elif code == pickle.POP_MARK:
            self._pop_to_mark()
        elif code == pickle.PROTO:
            self.protocol = cursor.number(1)
        elif code in _HINTS:
            cursor.read(_HINTS[code])
        else:
            stack.append(self._make(code))

    def _make(self, code: bytes) -> Any:
        """Return what the opcode `code` pushes."""
        cursor = self._cursor
        if code in _GETS:
            return self._memo[cursor.number(_GETS[code])]
        if code in _ATOMS:
            return _ATOMS[code]
        if code in _INTEGERS:
            return cursor.number(_INTEGERS[code], signed=code == pickle.BININT)
        if code in _TEXTS:
            return self._text(cursor.number(_TEXTS[code]), "utf-8")
        if code in _PYTHON_2_TEXTS:
            return self._text(cursor.number(_PYTHON_2_TEXTS[code]), "latin-1")
        if code in _BYTES:
            return cursor.skip(cursor.number(_BYTES[code]))
        if code in _TUPLES:
            return self._pop(_TUPLES[code])
        match code:
            case pickle.TUPLE | pickle.FROZENSET:
                return self._pop_to_mark()
            case pickle.REDUCE | pickle.NEWOBJ:
                return Call(*self._pop(2))
            case pickle.NEWOBJ_EX:
                function, *arguments = self._pop(3)
                return Call(function, tuple(arguments))
            case pickle.BINPERSID:
                return Persistent(self._stack.pop())
            case pickle.EMPTY_DICT:
                return Dict()
            case pickle.EMPTY_LIST | pickle.EMPTY_SET:
                return []
            case pickle.BINFLOAT:
                return struct.unpack(">d", cursor.read(8))[0]
            case pickle.LONG1:
                return cursor.number(cursor.number(1), signed=True)
            case pickle.LONG4:
                return cursor.skip(cursor.number(4))
            case pickle.GLOBAL:
                return self._global(*(cursor.line(_LONGEST_NAME).decode() for _ in range(2)))
            case pickle.STACK_GLOBAL:
                return self._global(*(_typed(part, str)[:_LONGEST_NAME] for part in self._pop(2)))
        raise ModelError(f"it has the opcode {code!r} at offset {cursor.position - 1:,}")

    def _text(self, size: int, encoding: str) -> str | Tensor:
        if size > LONGEST_TEXT:
            return self._cursor.skip(size)
        return self._cursor.read(size).decode(encoding, "surrogatepass")

    def _global(self, module: str, name: str) -> Global:
        dotted = f"{module}.{name}"
        if not self._is_allowed(dotted):
            raise ModelError(f"it refers to {dotted[:100]!r}, which is not allowed")
        self.globals.add(dotted)
        return Global(module, name)

    def _append(self, items: tuple[Any, ...]) -> None:
        target = _typed(self._stack[-1], list, Call)
        if isinstance(target, Call):
            target.items += enumerate(items, len(target.items))
        else:
            target += items

    def _pop(self, count: int) -> tuple[Any, ...]:
        return tuple(self._stack.pop() for _ in range(count))[::-1]

    def _pop_to_mark(self) -> tuple[Any, ...]:
        return self._pop(len(self._stack) - self._marks.pop())


def _typed(thing: Any, *kinds: type) -> Any:
    if type(thing) not in kinds:
        raise ValueError("an opcode has an operand of the wrong type")
    return thing
