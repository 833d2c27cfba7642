"""Integers that are only known at run time, as polynomials in symbols.

Two sizes compare equal only if they are provably equal. What a polynomial cannot express (a
quotient, a minimum, a broadcast) becomes a symbol that records its operands, so that two such
results with equal operands are still equal.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TypeAlias

MAX_SIZE = 10**9  # no axis is taken to be longer; tf2onnx writes this for "to the end"
MAX_TERMS = 16
MAX_DEGREE = 16
MAX_DEPTH = 8  # of symbols made of symbols; beyond these limits a size is simply unknown


class Symbol:
    """An integer from `low` to `high`. Without a `kind` it equals only itself."""

    __slots__ = ("_hash", "depth", "high", "kind", "low", "operands")

    def __init__(
        self, low: float, high: float, kind: str = "", operands: Operands = (), depth: int = 0
    ) -> None:
        self.low, self.high = low, high
        self.kind, self.operands, self.depth = kind, operands, depth
        self._hash = hash((kind, operands)) if kind else id(self) >> 4

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not self.kind or not isinstance(other, Symbol) or self._hash != other._hash:
            return self is other
        return self.kind == other.kind and self.operands == other.operands

    def __repr__(self) -> str:
        operands = f"({', '.join(sorted(map(str, self.operands)))})" if self.operands else ""
        return f"{self.kind}{operands}" if self.kind else f"?{self._hash % 4096:x}"


Monomial: TypeAlias = frozenset[tuple[Symbol, int]]  # symbols and their powers
Terms: TypeAlias = dict[Monomial, int]
_ONE: Monomial = frozenset()


class Expr:
    """A polynomial that is not constant. Its bounds take no part in equality."""

    __slots__ = ("_hash", "high", "low", "terms")

    def __init__(self, terms: Terms, low: float, high: float) -> None:
        self.terms, self.low, self.high = terms, low, high
        self._hash = hash(frozenset(terms.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return type(other) is Expr and self._hash == other._hash and self.terms == other.terms

    def __add__(self, other: Size) -> Size:
        if other == 0:
            return self
        terms = dict(self.terms)
        for monomial, factor in _terms(other).items():
            terms[monomial] = terms.get(monomial, 0) + factor
        return _polynomial(terms, self.low + low(other), self.high + high(other))

    def __mul__(self, other: Size) -> Size:
        if other == 1:
            return self
        terms: Terms = {}
        for left, a in self.terms.items():
            for right, b in _terms(other).items():
                monomial = _times(left, right)
                terms[monomial] = terms.get(monomial, 0) + a * b
        return _polynomial(terms, *_span((self.low, self.high), (low(other), high(other))))

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__

    def __repr__(self) -> str:
        def term(monomial: Monomial, factor: int) -> str:
            names = sorted(repr(symbol) for symbol, power in monomial for _ in range(power))
            return "*".join(names if names and factor == 1 else [str(factor), *names])

        return "+".join(sorted(term(*item) for item in self.terms.items()))


Size: TypeAlias = int | Expr
Sizes: TypeAlias = tuple[Size, ...]
Operands: TypeAlias = Sizes | frozenset[Size]


def low(size: Size) -> float:
    return size if isinstance(size, int) else size.low


def high(size: Size) -> float:
    return size if isinstance(size, int) else size.high


def unknown(low: float = 0, high: float = MAX_SIZE) -> Expr:
    """Return a new integer that equals no other; by default the length of an axis."""
    return _of(Symbol(low, high))


def named(name: str) -> Expr:
    return _of(Symbol(0, MAX_SIZE, f"'{name}'"))


def opaque(kind: str, operands: Operands, low: float = 0, high: float = MAX_SIZE) -> Expr:
    """Return a symbol for the result of the uninterpreted function `kind` on `operands`."""
    depth = 1 + max((s.depth for operand in operands for s in symbols(operand)), default=0)
    if depth > MAX_DEPTH:
        return unknown(low, high)
    return _of(Symbol(low, high, kind, operands, depth))


def symbols(size: Size) -> list[Symbol]:
    return [symbol for monomial in _terms(size) for symbol, _ in monomial]


def origins(size: Size) -> set[Symbol]:
    """Return the symbols that `size` depends on and that are not made of others."""
    found = set()
    for symbol in symbols(size):
        found |= set().union(*map(origins, symbol.operands)) if symbol.operands else {symbol}
    return found


def zero_factors(size: Size) -> list[Size]:
    """Return the factors of `size` that may be 0. A sum counts as one factor."""
    factors: list[Size] = [size]
    if len(_terms(size)) == 1:
        factors = [_of(symbol) for symbol in symbols(size)]
    return [factor for factor in factors if low(size) <= 0 and low(factor) <= 0]


def is_zero_with(size: Size, other: Size) -> bool:
    """Return whether `size` is 0 for certain whenever `other` is."""
    return all(divide_exactly(size, factor) is not None for factor in zero_factors(other))


def may_be_zero_with(size: Size, other: Size) -> bool:
    """Return whether what makes `other` 0 could make `size` 0 too."""
    return size == 0 or (low(size) <= 0 and not origins(size).isdisjoint(origins(other)))


def as_length(size: Size) -> Size:
    """Return `size` with a lower bound of 0, for use as the length of an axis."""
    if isinstance(size, Expr):
        return size if size.low >= 0 else Expr(size.terms, 0, size.high)
    if size < 0:
        raise ValueError("a negative size")
    return size


def is_length(size: Size) -> bool:
    """Return whether `size` is not negative, at least while no axis is empty."""
    return low(size) >= 0 or _bounds(_terms(size), least=1)[0] >= 0


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def at_most(a: Size, b: Size) -> bool:
    """Return whether a <= b for certain."""
    if high(a) <= low(b) or a == b:
        return True
    if high(a - b) <= 0:
        return True
    return any(high(x - y) <= 0 for x in _members("min", a) for y in _members("max", b))


def minimum(a: Size, b: Size) -> Size:
    if at_most(a, b):
        return a
    if at_most(b, a):
        return b
    members = _members("min", a) | _members("min", b)
    return opaque("min", members, min(low(a), low(b)), min(high(a), high(b)))


def maximum(a: Size, b: Size) -> Size:
    if at_most(b, a):
        return a
    if at_most(a, b):
        return b
    members = _members("max", a) | _members("max", b)
    return opaque("max", members, max(low(a), low(b)), max(high(a), high(b)))


def broadcast(a: Size, b: Size) -> Size:
    """Return the length that axes of `a` and `b` broadcast to. Either may turn out to be 1."""
    if b == 1 or a == b:
        return a
    if a == 1:
        return b
    if isinstance(a, int) or isinstance(b, int):
        if isinstance(a, int) and isinstance(b, int):
            raise ValueError("the sizes do not broadcast")
        return a if isinstance(a, int) else b
    for whole, part in ((a, b), (b, a)):
        # min(n, 512) is either n, or a length that n does not broadcast with.
        limits = _members("min", part) - {whole}
        if low(whole) > 1 or (whole in _members("min", part) and min(map(low, limits)) > 1):
            return whole
    members = _members("broadcast", a) | _members("broadcast", b)
    return opaque("broadcast", members) if len(members) <= MAX_TERMS else unknown()


def divide_exactly(a: Size, b: Size) -> Size | None:
    """Return a / b if `b` equals `a` or is one term that divides every term of `a`, else None."""
    if b == 0:
        return None
    if a == b:
        return 1
    if len(_terms(b)) != 1:
        return None
    [(divisor, scale)] = _terms(b).items()
    inverse = frozenset((symbol, -power) for symbol, power in divisor)
    terms: Terms = {}
    for monomial, factor in _terms(a).items():
        rest = _times(monomial, inverse)
        if factor % scale or any(power < 0 for _, power in rest):
            return None
        terms[rest] = factor // scale
    return _polynomial(terms, 0 if low(a) >= 0 and low(b) >= 0 else -math.inf, math.inf)


def floor_divide(a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    if (exact := divide_exactly(a, b)) is not None:
        return exact
    if isinstance(b, Expr) or b <= 0:
        natural = low(a) >= 0 and low(b) >= 0
        return opaque("floor", (a, b), *((0, high(a)) if natural else (-math.inf, math.inf)))
    # Whole multiples move out of the quotient, so that it has one canonical form.
    whole = _polynomial({monomial: factor // b for monomial, factor in _terms(a).items()})
    rest = _polynomial({monomial: factor % b for monomial, factor in _terms(a).items()})
    if isinstance(rest, int):
        return whole
    offset = rest.terms.get(_ONE, 0)
    inner = _symbol(rest - offset)
    if inner and inner.kind == "floor" and isinstance(inner.operands, tuple):
        dividend, divisor = inner.operands
        if isinstance(divisor, int) and divisor > 0:  # (n // c + d) // b = (n + c * d) // (c * b)
            rest, b = dividend + offset * divisor, divisor * b
    bounds = [x if math.isinf(x) else x // b for x in (low(rest), high(rest))]
    result = whole + opaque("floor", (rest, b), *bounds)
    return as_length(result) if low(a) >= 0 else result


def ceil_divide(a: Size, b: int) -> Size:
    return floor_divide(a + (b - 1), b)


def _of(symbol: Symbol) -> Expr:
    return Expr({frozenset([(symbol, 1)]): 1}, symbol.low, symbol.high)


def _terms(size: Size) -> Terms:
    return {_ONE: size} if isinstance(size, int) else size.terms


def _symbol(size: Size) -> Symbol | None:
    """Return the symbol if `size` is exactly one symbol, or else None."""
    found = symbols(size)
    return found[0] if len(found) == 1 and _terms(size) == {frozenset([(found[0], 1)]): 1} else None


def _members(kind: str, size: Size) -> frozenset[Size]:
    symbol = _symbol(size)
    return frozenset(symbol.operands if symbol and symbol.kind == kind else [size])


def _times(left: Monomial, right: Monomial) -> Monomial:
    if not left or not right:
        return left or right
    powers = dict(left)
    for symbol, power in right:
        powers[symbol] = powers.get(symbol, 0) + power
    return frozenset(item for item in powers.items() if item[1])


def _polynomial(terms: Terms, low: float = -math.inf, high: float = math.inf) -> Size:
    terms = {monomial: factor for monomial, factor in terms.items() if factor}
    if not any(terms):
        return terms.get(_ONE, 0)
    too_high = any(sum(power for _, power in monomial) > MAX_DEGREE for monomial in terms)
    if too_high or len(terms) > MAX_TERMS or max(map(abs, terms.values())) >= 2**63:
        return unknown(0 if low >= 0 else -math.inf, math.inf)
    least, most = _bounds(terms)
    return Expr(terms, max(low, least), min(high, most))


def _bounds(terms: Terms, least: int = 0) -> tuple[float, float]:
    """Return the range of a polynomial, with any lower bound of 0 raised to `least`."""
    total: tuple[float, float] = (0, 0)
    for monomial, factor in terms.items():
        span: tuple[float, float] = (factor, factor)
        for symbol, power in monomial:
            for _ in range(power):
                span = _span(span, (symbol.low or least, symbol.high))
        total = (total[0] + span[0], total[1] + span[1])
    return total


def _span(a: tuple[float, float], b: tuple[float, float]) -> tuple[float, float]:
    """Return the range of a product. Bounds are exact until they are too large to matter."""
    corners = [x * y if x and y else 0 for x in a for y in b]
    least, most = min(corners), max(corners)
    return (
        -math.inf if least < -(2**256) else min(least, 2**256),
        math.inf if most > 2**256 else max(most, -(2**256)),
    )
