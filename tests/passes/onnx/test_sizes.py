"""Symbolic sizes, against plain integers."""

import random

import pytest

from zooport.dialects.onnx.shapes import sizes
from zooport.dialects.onnx.shapes.sizes import named, unknown

a, b = named("a"), named("b")

OPERATIONS = [
    (lambda x, y: x + y, lambda x, y: x + y),
    (lambda x, y: x - y, lambda x, y: x - y),
    (lambda x, y: x * y, lambda x, y: x * y),
    (sizes.minimum, min),
    (sizes.maximum, max),
    (lambda x, _: sizes.floor_divide(x, 2), lambda x, _: x // 2),
    (lambda x, _: sizes.ceil_divide(x, 3), lambda x, _: -(-x // 3)),
]


@pytest.mark.parametrize("seed", range(6))
def test_bounds_equalities_and_orders_hold_for_numbers(seed):
    rng = random.Random(seed)
    points = [(x, y) for x in (0, 1, 2, 7, 1000) for y in (0, 1, 3, 64)]
    pool = [(a, [x for x, _ in points]), (b, [y for _, y in points])]
    pool += [(number, [number] * len(points)) for number in (-1, 1, 4)]
    for _ in range(50):
        symbolic, plain = rng.choice(OPERATIONS)
        (x, xs), (y, ys) = rng.choices(pool, k=2)
        pool.append((symbolic(x, y), list(map(plain, xs, ys))))
    for x, xs in pool:
        assert sizes.low(x) <= min(xs) and max(xs) <= sizes.high(x)
        for y, ys in rng.sample(pool, 12):
            assert x != y or xs == ys
            assert not sizes.at_most(x, y) or all(p <= q for p, q in zip(xs, ys, strict=True))


def test_equal_sizes_have_one_spelling():
    assert (a + 1) * (a - 1) == a * a - 1
    assert a + b - a - b == 0
    assert sizes.floor_divide(a * b * 12, b * 4) == a * 3
    assert sizes.ceil_divide(sizes.ceil_divide(a, 2), 2) == sizes.ceil_divide(a, 4)
    assert sizes.maximum(a, b) == sizes.maximum(b, a)


def test_unknown_sizes_differ():
    assert unknown() != unknown()
    assert sizes.floor_divide(a, 2) * 2 != a


def test_either_side_of_a_broadcast_may_be_one():
    both = sizes.broadcast(a, b)
    assert both not in (a, b)
    assert sizes.broadcast(b, both) == both == sizes.broadcast(b, a)
    assert sizes.broadcast(a, sizes.minimum(a, 512)) == a
    assert sizes.broadcast(a, sizes.minimum(a, b)) != a
    assert sizes.broadcast(a, 3) == 3


def test_expressions_stay_small():
    size = a
    for _ in range(200):
        size = sizes.minimum(size * size + b, a + 1) + sizes.floor_divide(size, 3)
    assert len(size.terms) <= sizes.MAX_TERMS
    assert max(symbol.depth for symbol in sizes.symbols(size)) <= sizes.MAX_DEPTH
