"""The names of dimensions, which exporters often write as formulas: "batch*seq", "floor(h/2)"."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Any

MAX_LENGTH = 300  # of a formula; anything longer is only a name
_MAX_SIZE = 2**63 - 1

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: Fraction,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.Pow: lambda base, power: base ** _small(power),
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "ceiling": math.ceil,
    "min": min,
    "max": max,
    "mod": operator.mod,
    "floordiv": operator.floordiv,
}


def names_in(dim: str) -> set[str]:
    """Return the variables of the formula `dim`, or `dim` itself if it is no formula."""
    tree = _parse(dim)
    return {dim} if tree is None else _variables(tree)


def substitute(dim: str, sizes: Mapping[str, int]) -> int | str:
    """Return `dim` as a number, or as a formula with the known `sizes` put in."""
    if dim in sizes:
        return sizes[dim]
    tree = _parse(dim)
    if tree is None or sizes.keys().isdisjoint(_variables(tree)):
        return dim
    try:
        number = _evaluate(tree, sizes)
        if number.denominator == 1 and 0 <= number <= _MAX_SIZE:
            return int(number)
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        pass  # a name is still free, or the formula is not one that we can evaluate
    return ast.unparse(_Numbers(sizes).visit(ast.parse(dim.strip(), mode="eval")))


class _Numbers(ast.NodeTransformer):
    def __init__(self, sizes: Mapping[str, int]) -> None:
        self._sizes = sizes

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(self._sizes[node.id]) if node.id in self._sizes else node


@lru_cache(maxsize=1024)
def _parse(dim: str) -> ast.expr | None:
    if len(dim) > MAX_LENGTH or not any(sign in dim for sign in "+-*/%("):
        return None
    if any(mark in dim for mark in "'\"\\#"):  # no part of a formula, and Python may warn of them
        return None
    try:
        return ast.parse(dim.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _variables(tree: ast.expr) -> set[str]:
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in called}


def _evaluate(tree: ast.expr, sizes: Mapping[str, int]) -> Fraction:
    match tree:
        case ast.Constant(value=int(number)):
            return Fraction(number)
        case ast.Name(id=name):
            return Fraction(sizes[name])
        case ast.UnaryOp(op=sign, operand=operand):
            function, operands = _OPERATORS[type(sign)], [operand]
        case ast.BinOp(left=left, op=sign, right=right):
            function, operands = _OPERATORS[type(sign)], [left, right]
        case ast.Call(func=ast.Name(id=name), args=operands):
            function = _FUNCTIONS[name.lower()]
        case _:
            raise ValueError("not arithmetic")
    result = Fraction(function(*(_evaluate(operand, sizes) for operand in operands)))
    if max(abs(result.numerator), result.denominator) > _MAX_SIZE:
        raise ValueError("too large for a size")
    return result


def _small(power: Fraction) -> int:
    if power.denominator != 1 or abs(power) > 64:
        raise ValueError("not a small whole power")
    return int(power)
