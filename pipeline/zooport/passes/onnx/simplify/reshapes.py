"""Simplifying the operators that change a tensor's shape but keep its elements in order."""

from __future__ import annotations

import re
from collections.abc import Collection

from zooport.dialects.onnx.dialect import OnnxDialect, OnnxMatch
from zooport.dialects.onnx.shapes import sizes
from zooport.dialects.onnx.shapes.facts import NOT_INFERRED
from zooport.dialects.onnx.shapes.kernels import RESHAPES
from zooport.dialects.onnx.shapes.layout import permutation
from zooport.dialects.onnx.shapes.sizes import Size, Sizes, low, product
from zooport.passes.onnx.simplify.opset_forms import int64, read, shape_of, with_axes
from zooport.rewrite import Replacement, op, rule, sweep
from zooport_codecs.graph import ArrayTensor, Node, Value

MAX_CHAIN = 4  # how far back a chain is followed in one step

RESHAPE = "Flatten|Reshape|Squeeze|Unsqueeze"
# These also only reshape, when they add, drop or move nothing but axes of length 1.
_AT_TIMES = ("Expand", "Gather", "Transpose", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum")
_ANY_VIEW = "|".join([RESHAPE, *_AT_TIMES])
_BATCH = re.compile(r"batch[ _]?(size|dim)?", re.IGNORECASE)


def constant_target(
    source: Sizes | None, shape: Sizes, filled: Collection[Size]
) -> list[int] | None:
    """Return a constant Reshape target for `shape`, or None if there is none.

    The target has 0 for a size that `source` has on the same axis, and -1 for one other size. Next
    to an empty axis -1 is undefined, so each copied size must then be positive or in `filled`.
    """
    target = []
    for axis, size in enumerate(shape):
        if isinstance(size, int):
            target.append(size)
        elif source is not None and source[axis : axis + 1] == (size,):
            target.append(0)
        else:
            target.append(-1)
    if 0 in shape or target.count(-1) > 1:
        return None
    copied = (size for size, entry in zip(shape, target, strict=True) if entry == 0)
    if -1 in target and not all(low(size) > 0 or size in filled for size in copied):
        return None
    return target


def _filled(onnx: OnnxDialect, node: Node) -> list[Size]:
    """Return the sizes that cannot be 0, because `node` would fail if they were."""
    given = node.input(1) if node.op == "Reshape" else None
    target = onnx.facts(given).items if given else None
    if not target or -1 not in target:
        return []
    pairs = zip(onnx.shape(node.output) or (), target, strict=False)
    return [size for size, entry in pairs if entry != -1]


@sweep
def constant_shape_targets(onnx: OnnxDialect) -> int:
    """Give a Reshape or an Expand a constant target, where 0, -1 or 1 can stand for what varies."""
    return _fix_targets(onnx, ())


@sweep
def reshape_beside_batch(onnx: OnnxDialect) -> int:
    """Let -1 stand for a computed size beside one named `batch`, which then cannot be 0."""
    dims = {dim for value in onnx.net.graph.inputs for dim in value.shape or ()}
    names = [dim for dim in dims if isinstance(dim, str) and _BATCH.fullmatch(dim)]
    return _fix_targets(onnx, tuple(map(sizes.named, names))) if names else 0


def _fix_targets(onnx: OnnxDialect, filled: Sizes) -> int:
    count = 0
    for graph in onnx.graphs():
        for node in graph.nodes:
            if node.op not in ("Reshape", "Expand") or onnx.domain(node):
                continue
            x, computed = node.input(0), node.input(1)
            if not x or not computed or not computed.producer:
                continue
            if (target := _target_of(onnx, node, x, filled)) is not None:
                constant = Value.constant(f"{node.output.name}_shape", ArrayTensor(int64(target)))
                node.set_input(1, graph.declare(constant))
                node.attrs.pop("allowzero", None)
                count += 1
    return count


def _target_of(onnx: OnnxDialect, node: Node, x: Value, filled: Sizes) -> list[int] | None:
    source, shape = onnx.shape(x), onnx.shape(node.output)
    if shape is None:
        return None
    if node.op == "Reshape":
        expects_empty = node.attrs.get("allowzero")
        return constant_target(
            source, shape, [*_filled(onnx, node), *(() if expects_empty else filled)]
        )
    if source is None:
        return None
    aligned = (1,) * (len(shape) - len(source)) + source
    target = [1 if size == had else size for size, had in zip(shape, aligned, strict=True)]
    numbers = [size for size in target if isinstance(size, int)]
    return numbers if len(numbers) == len(target) else None


def is_view(onnx: OnnxDialect, node: Node | None) -> bool:
    """Return whether `node` only changes the shape of its input."""
    if node is None or (node.op not in RESHAPES and node.op not in _AT_TIMES) or onnx.domain(node):
        return False
    if node.op in RESHAPES:
        return node.input(0) is not None
    try:
        c, shape = onnx.call(node), onnx.shape(node.output)
        if node.op == "Transpose":
            moved = [axis for axis in permutation(c) if c.shape()[axis] != 1]
            return moved == sorted(moved)
        if node.op == "Gather" and c.shape()[c.axis()] != 1:
            return False
        return shape is not None and _long(c.shape()) == _long(shape)
    except NOT_INFERRED:
        return False


def _long(shape: Sizes) -> list[Size]:
    return [size for size in shape if size != 1]


def _extra_ones(short: Sizes, long: Sizes) -> list[int] | None:
    """Return the axes of length 1 whose removal turns `long` into `short`."""
    axes: list[int] = []
    for axis, size in enumerate(long):
        position = axis - len(axes)
        if short[position : position + 1] != (size,):
            if size != 1:
                return None
            axes.append(axis)
    return axes if len(long) - len(axes) == len(short) else None


def reshape(m: OnnxMatch, x: Value, shape: Sizes, filled: Collection[Size] = ()) -> Value | None:
    """Return `x` reshaped by at most one node with constant parameters, or None if impossible."""
    source = m.dialect.shape(x)
    if source == shape:
        return x
    if source is not None and (axes := _extra_ones(source, shape)):
        return with_axes(m, "Unsqueeze", x, axes)
    if source is not None and (axes := _extra_ones(shape, source)):
        return with_axes(m, "Squeeze", x, axes)
    target = constant_target(source, shape, filled)
    return None if target is None else m.node("Reshape", x, int64(target))


@rule(op(_ANY_VIEW, "x", ...))
def merge_reshapes(m: OnnxMatch, x: Value) -> Replacement:
    """Make one node, or none, of a chain of Reshape, Squeeze, Unsqueeze, Flatten and their like."""
    onnx = m.dialect
    if not is_view(onnx, m.root):
        return None
    sources, filled = [x], _filled(onnx, m.root)
    while len(sources) <= MAX_CHAIN and (inner := sources[-1].producer) and is_view(onnx, inner):
        sources += filter(None, inner.inputs[:1])
        filled += _filled(onnx, inner)
    if (shape := onnx.shape(m.root.output)) is None:
        return None
    for source in sources:
        if onnx.shape(source) == shape:
            return source
    for source in sources[:0:-1]:
        if result := reshape(m, source, shape, filled):
            return result
    if m.root.op == "Reshape" and len(sources) > 1:
        return _same_target(m, x, sources[1], filled)
    return None


def _same_target(m: OnnxMatch, x: Value, source: Value, filled: Collection[Size]) -> Value:
    """Return a copy of the root that reads `source`. Decline if a 0 in its target would differ."""
    target, shape = read(m, m.root, lambda c: c.items(1)), shape_of(m, m.root.output)
    attrs = dict(m.root.attrs)
    if attrs.get("allowzero"):
        return m.node("Reshape", source, m.root.inputs[1], like=m.root)
    old, new = m.dialect.shape(x) or (), m.dialect.shape(source) or ()
    for axis, size in enumerate(target):
        had, has = old[axis : axis + 1], new[axis : axis + 1]
        if size == -1 or low(size) > 0 or (had and had == has) or size in filled:
            continue
        m.require(size != 0 and size == shape[axis], "a 0 in the target would copy another size")
        stayed_empty = had and sizes.may_be_zero_with(had[0], size)  # otherwise the root failed
        if stayed_empty and not (has and sizes.is_zero_with(has[0], size)):
            is_literal = all(entry != 0 and low(entry) >= 0 for entry in target)
            m.require(is_literal and m.dialect.opset >= 14, "an empty axis would be lost")
            attrs["allowzero"] = 1
    return m.node("Reshape", source, m.root.inputs[1], attrs=attrs, like=m.root)


@rule(op("Squeeze", op("Unsqueeze", "x", ..., name="inner", shared=True), ...), "merge_reshapes")
def cancel_unsqueeze(m: OnnxMatch, x: Value, inner: Node) -> Replacement:
    """Make one node, or none, of a chain of Reshape, Squeeze, Unsqueeze, Flatten and their like."""
    added, dropped = (read(m, node, lambda c: c.ints(1, "axes")) for node in (inner, m.root))
    return x if added and sorted(added) == sorted(dropped) else None


@rule(op(RESHAPE, op("Transpose", op(RESHAPE, "x", ...), name="inner"), ...))
def unwrap_transpose(m: OnnxMatch, x: Value, inner: Node) -> Replacement:
    """Transpose a tensor itself, instead of merging its axes, transposing, and parting them."""
    source, shape = shape_of(m, x), shape_of(m, m.root.output)
    merged, perm = read(m, inner, lambda c: (c.shape(), permutation(c)))
    long = [axis for axis, size in enumerate(source) if size != 1]
    ones = [axis for axis, size in enumerate(source) if size == 1]
    groups: list[list[int]] = []
    for size in merged:
        groups.append([])
        while product(source[axis] for axis in groups[-1]) != size:
            m.require(long, "the first does more than merge axes")
            groups[-1].append(long.pop(0))
    moved = [axis for index in perm for axis in groups[index]]
    is_undone = [source[axis] for axis in moved] == _long(shape) and len(shape) == len(source)
    m.require(is_undone and not long, "the second does not undo the first")
    order = [(ones if size == 1 else moved).pop(0) for size in shape]
    return m.node("Transpose", x, attrs={"perm": order})


RULES = [merge_reshapes, cancel_unsqueeze, unwrap_transpose]
