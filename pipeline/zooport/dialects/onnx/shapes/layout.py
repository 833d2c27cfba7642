"""Output shapes of the operators that move elements about."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import zip_longest
from typing import NamedTuple

from zooport.dialects.onnx.shapes import sizes
from zooport.dialects.onnx.shapes.facts import Call, ShapeRule, Unknown, for_ops, normalise
from zooport.dialects.onnx.shapes.sizes import MAX_SIZE, Size, Sizes, as_length, high, low, product

LAYOUT: dict[str, ShapeRule] = {}


def broadcast(shapes: Iterable[Sizes]) -> Sizes:
    return reduce(_broadcast_two, shapes)


def _broadcast_two(a: Sizes, b: Sizes) -> Sizes:
    if not b or a == b:
        return a
    pairs = zip_longest(a[::-1], b[::-1], fillvalue=1)
    from_the_end = [sizes.broadcast(*pair) for pair in pairs]
    return tuple(reversed(from_the_end))


def unknown_shape(rank: int) -> Sizes:
    return tuple(sizes.unknown() for _ in range(rank))


def replaced(shape: Sizes, axis: int, *new: Size) -> Sizes:
    return (*shape[:axis], *new, *shape[axis + 1 :])


@for_ops(LAYOUT, "Shape")
def _shape(c: Call) -> Sizes:
    return unknown_shape(1) if c.input(0).shape is None else (len(measured(c)),)


def measured(c: Call) -> Sizes:
    """Return the sizes that a Shape node yields."""
    return c.shape()[c.attrs.get("start", 0) : c.attrs.get("end")]


@for_ops(LAYOUT, "Size")
def _size(c: Call) -> Sizes:
    return ()


@for_ops(LAYOUT, "Reshape")
def _reshape(c: Call) -> Sizes:
    source = c.input(0).shape
    shape = [_reshaped_size(c, axis) for axis in range(len(c.items(1)))]
    given = [size for size in shape if size is not None]
    if source is None or len(given) < len(shape) - 1:
        return tuple(sizes.unknown() if size is None else size for size in shape)
    rest = _remainder(source, given) if len(given) < len(shape) else 1
    result = tuple(rest if size is None else size for size in shape)
    if c.input(0).static_shape is not None and product(source) != product(result):
        return tuple(sizes.unknown() for _ in result)  # it cannot run, but ONNX infers this rank
    return result


def _reshaped_size(c: Call, axis: int) -> Size | None:
    """Return one size of a Reshape's result, or None if it must be worked out from the others.

    Unless `allowzero` is set, a size of 0 in the target copies the source's size on that axis,
    even if it is only computed to be 0.
    """
    source, target, copies = c.input(0).shape, c.items(1), not c.attrs.get("allowzero")
    size = target[axis]
    if size == 0 and copies:
        return None if source is None else source[axis]
    if source is not None and source[axis : axis + 1] == (size,):
        return source[axis]
    if isinstance(size, int):
        return None if size == -1 else as_length(size)
    if not sizes.is_length(size) or c.input(0).static_shape is not None:
        return None  # it may be -1, or it follows from the others
    if not copies or low(size) > 0:
        return as_length(size)
    if source is None:
        return None
    if axis >= len(source):  # there is nothing to copy, so a 0 is an error
        return as_length(size)
    if size not in source and sizes.divide_exactly(product(source), size) is None:
        return None  # it may be 0 while there are data to reshape
    if _runs_with_a_copy(source, target, axis):
        return sizes.opaque("copied", (size, source[axis]))
    return as_length(size)


def _runs_with_a_copy(source: Sizes, target: Sizes, axis: int) -> bool:
    """Return whether an empty source can be reshaped while the target's 0 copies a positive size.

    Another size of the result must then be 0. Sizes with unrelated causes are taken not to be 0 in
    the same run.
    """
    for factor in sizes.zero_factors(target[axis]):
        if sizes.is_zero_with(source[axis], factor):
            continue
        for other, size in enumerate(target):
            if other == axis:
                continue
            if low(size) < 0:
                return True
            pair = (size, source[other]) if other < len(source) else ()
            if pair and all(sizes.may_be_zero_with(item, factor) for item in pair):
                return True
    return False


def _remainder(source: Sizes, given: Sequence[Size]) -> Size:
    """Return the size that -1 stands for."""
    dividends, divisors = list(source), []
    for size in given:
        if size in dividends and size != 0:
            dividends.remove(size)
        else:
            divisors.append(size)
    return as_length(sizes.floor_divide(product(dividends), product(divisors)))


@for_ops(LAYOUT, "Flatten")
def _flatten(c: Call) -> Sizes:
    shape, axis = c.input(0).shape, c.attrs.get("axis", 1)
    return unknown_shape(2) if shape is None else (product(shape[:axis]), product(shape[axis:]))


@for_ops(LAYOUT, "Squeeze")
def _squeeze(c: Call) -> Sizes:
    shape, axes = c.shape(), c.ints(1, "axes")
    if not axes:
        # Runtimes disagree on what an empty list of axes means.
        if c.has(1) or "axes" in c.attrs or any(s != 1 and low(s) <= 1 <= high(s) for s in shape):
            raise Unknown
        return tuple(size for size in shape if size != 1)
    axes = normalise(axes, len(shape))
    if any(isinstance(shape[axis], int) and shape[axis] != 1 for axis in axes):
        raise ValueError("a squeezed axis is not 1")
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


@for_ops(LAYOUT, "Unsqueeze")
def _unsqueeze(c: Call) -> Sizes:
    shape, axes = list(c.shape()), c.ints(1, "axes")
    for axis in sorted(normalise(axes, len(shape) + len(axes))):
        shape.insert(axis, 1)
    return tuple(shape)


def permutation(c: Call) -> list[int]:
    perm = c.attrs.get("perm")
    return normalise(perm, len(perm)) if perm else list(range(len(c.shape())))[::-1]


@for_ops(LAYOUT, "Transpose")
def _transpose(c: Call) -> Sizes:
    perm, shape = permutation(c), c.input(0).shape
    if shape is None:
        return unknown_shape(len(perm))
    return tuple(shape[axis] for axis, _ in zip(perm, shape, strict=True))


@for_ops(LAYOUT, "Concat")
def _concat(c: Call) -> Sizes:
    shapes = [facts.shape for facts in c.inputs if facts and facts.shape is not None]
    [axis] = normalise([c.attrs["axis"]], len(shapes[0]))
    columns = list(zip(*shapes, strict=True))
    is_complete = len(shapes) == len(c.inputs)
    total = sum(columns[axis]) if is_complete else sizes.unknown()
    shared = tuple(_shared_size(column, columns[axis], is_complete) for column in columns)
    return replaced(shared, axis, total)


def _shared_size(choices: Sizes, lengths: Sizes, is_complete: bool) -> Size:
    """Return a Concat's size on an axis that it does not join. `lengths` are on the joined axis.

    The operands should agree, but ONNX Runtime ignores the shape of an empty one, such as the past
    in a decoder's first step.
    """
    for size in choices:
        if isinstance(size, int) and size:
            return size
    if is_complete and (len(set(choices)) == 1 or len(set(lengths)) == 1):
        return choices[0]
    for size, length in zip(choices, lengths, strict=True):
        if low(length) > 0:
            return size
    return sizes.opaque("joined", (*choices, *lengths)) if is_complete else sizes.unknown()


def split_lengths(c: Call) -> Sizes:
    if lengths := c.items(1, "split"):
        return tuple(map(as_length, lengths))
    total, count = c.shape()[c.axis()], len(c.node.outputs)
    if "num_outputs" not in c.attrs:
        return (sizes.floor_divide(total, count),) * count
    each = sizes.ceil_divide(total, count)
    return (*[each] * (count - 1), as_length(total - each * (count - 1)))


@for_ops(LAYOUT, "Split")
def _split(c: Call) -> list[Sizes]:
    shape, axis = c.shape(), c.axis()
    return [replaced(shape, axis, length) for length in split_lengths(c)]


class Cut(NamedTuple):
    """The range that a Slice takes from one axis."""

    axis: int
    start: Size
    end: Size
    step: int


def cuts(c: Call) -> list[Cut]:
    starts, ends = c.items(1, "starts"), c.items(2, "ends")
    axes = c.ints(3, "axes") or list(range(len(starts)))
    if min(axes, default=0) < 0 or c.input(0).shape is not None:
        axes = normalise(axes, len(c.shape()))
    steps = c.ints(4) or [1] * len(starts)
    found = [Cut(*fields) for fields in zip(axes, starts, ends, steps, strict=True)]
    if any(cut.step == 0 or (cut.step < 0 and low(cut.end) >= MAX_SIZE) for cut in found):
        raise Unknown  # ONNX Runtime reads such an end as "to the front", the standard does not
    return found


def indices(cut: Cut, length: int) -> range:
    """Return the positions that `cut` takes from an axis."""
    if not isinstance(cut.start, int) or not isinstance(cut.end, int):
        raise Unknown
    start = max(cut.start, -length)  # unlike Python's, a reversed slice keeps the first element
    return range(length)[start : cut.end : cut.step]


def _cut_length(cut: Cut, length: Size) -> Size:
    _, start, end, step = cut
    if isinstance(length, int) and isinstance(start, int) and isinstance(end, int):
        return len(indices(cut, length))
    if step == -1 and start == -1 and high(end) <= -MAX_SIZE:
        return length
    if start == 0 and end == length and step == 1:
        return length
    if step < 0 or any(low(bound) < 0 <= high(bound) for bound in (start, end)):
        return sizes.opaque("slice", (length, start, end, step))
    to_end = low(end) >= MAX_SIZE
    if to_end and high(start) < 0:
        return sizes.ceil_divide(sizes.minimum(-start, length), step)
    first = start if low(start) >= 0 else sizes.maximum(length + start, 0)
    if to_end:
        last = length
    elif low(end) >= 0:
        last = sizes.minimum(end, length)
    else:
        last = length + end
    return sizes.ceil_divide(sizes.maximum(last - first, 0), step)


@for_ops(LAYOUT, "Slice")
def _slice(c: Call) -> Sizes:
    shape = c.shape()
    try:
        lengths = {cut.axis: _cut_length(cut, shape[cut.axis]) for cut in cuts(c)}
    except Unknown:
        return unknown_shape(len(shape))
    return tuple(lengths.get(axis, size) for axis, size in enumerate(shape))


def margins(c: Call) -> list[tuple[Size, Size]]:
    """Return what a Pad adds before and after each axis."""
    rank, pads = len(c.shape()), c.items(1, "pads")
    axes = normalise(c.ints(3), rank) if c.has(3) else range(rank)
    pairs = zip(pads[: len(axes)], pads[len(axes) :], strict=True)
    padded = dict(zip(axes, pairs, strict=True))
    return [padded.get(axis, (0, 0)) for axis in range(rank)]


@for_ops(LAYOUT, "Pad")
def _pad(c: Call) -> Sizes:
    return tuple(as_length(n + a + b) for n, (a, b) in zip(c.shape(), margins(c), strict=True))


@for_ops(LAYOUT, "Expand")
def _expand(c: Call) -> Sizes:
    return broadcast([c.shape(), tuple(map(as_length, c.items(1)))])


@for_ops(LAYOUT, "Tile")
def _tile(c: Call) -> Sizes:
    return tuple(as_length(n * times) for n, times in zip(c.shape(), c.items(1), strict=True))


@for_ops(LAYOUT, "ConstantOfShape")
def _constant_of_shape(c: Call) -> Sizes:
    return tuple(map(as_length, c.items(0)))


@for_ops(LAYOUT, "DepthToSpace")
def _depth_to_space(c: Call) -> Sizes:
    (batch, channels, height, width), block = c.shape(), c.attrs["blocksize"]
    return (batch, sizes.floor_divide(channels, block * block), height * block, width * block)


@for_ops(LAYOUT, "Gather")
def _gather(c: Call) -> Sizes:
    return replaced(c.shape(), c.axis(), *c.shape(1))


@for_ops(LAYOUT, "GatherElements")
def _gather_elements(c: Call) -> Sizes:
    return c.shape(1)


@for_ops(LAYOUT, "GatherND")
def _gather_nd(c: Call) -> Sizes:
    *positions, depth = c.shape(1)
    if not isinstance(depth, int):
        raise Unknown
    return (*positions, *c.shape()[c.attrs.get("batch_dims", 0) + depth :])


@for_ops(LAYOUT, "NonZero")
def _non_zero(c: Call) -> Sizes:
    if not c.shape():
        raise Unknown  # runtimes disagree
    return (len(c.shape()), sizes.unknown())
