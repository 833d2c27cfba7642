"""Inferring the type and shape that all the members of a sequence share."""

from __future__ import annotations

from functools import reduce

from zooport.dialects.onnx.shapes import sizes
from zooport.dialects.onnx.shapes.facts import NO_MEMBERS, Call, Facts, Members, Unknown, normalise
from zooport.dialects.onnx.shapes.layout import replaced

SEQUENCE_OPS = frozenset(
    {"ConcatFromSequence", "SequenceAt", "SequenceConstruct", "SequenceEmpty", "SequenceErase"}
    | {"SequenceInsert", "SequenceLength", "SplitToSequence"}
)


def common(a: Members | None, b: Members | None) -> Members | None:
    if a is NO_MEMBERS or b is NO_MEMBERS:
        return b if a is NO_MEMBERS else a
    if a is None or b is None or a.dtype != b.dtype or len(a.shape) != len(b.shape):
        return None
    pairs = zip(a.shape, b.shape, strict=True)
    return Members(a.dtype, tuple(x if x == y else None for x, y in pairs))


def _like(tensor: Facts | None) -> Members | None:
    if tensor is None or tensor.dtype is None or tensor.shape is None:
        return None
    return Members(tensor.dtype, tuple(n if isinstance(n, int) else None for n in tensor.shape))


def keeps_axis(c: Call) -> bool:
    """Return whether the parts of a SplitToSequence keep the axis that is split.

    The standard ignores keepdims if `split` is given; ONNX Runtime obeys it for a scalar `split`.
    """
    return bool(c.attrs.get("keepdims", 1) or (c.has(1) and c.shape(1)))


def infer(c: Call) -> Facts:
    op = c.node.op
    if op == "SequenceLength":
        return Facts("int64", (), items=(sizes.unknown(),))
    if op in ("SequenceEmpty", "SequenceConstruct"):
        start: Members | None = NO_MEMBERS
        return Facts(members=reduce(common, map(_like, c.inputs), start))
    if op == "SplitToSequence":
        lengths = (sizes.unknown(),) if keeps_axis(c) else ()
        part = Facts(c.input(0).dtype, replaced(c.shape(), c.axis(), *lengths))
        return Facts(members=_like(part))
    members = c.input(0).members
    if op == "SequenceInsert":
        return Facts(members=common(members, _like(c.input(1))))
    if op == "SequenceErase":
        return Facts(members=members)
    if members is None or members is NO_MEMBERS:
        raise Unknown
    shape = tuple(sizes.unknown() if size is None else size for size in members.shape)
    if op == "SequenceAt":
        return Facts(members.dtype, shape)
    is_new = bool(c.attrs.get("new_axis"))
    [axis] = normalise([c.attrs["axis"]], len(shape) + is_new)
    return Facts(
        members.dtype, replaced(shape, axis, sizes.unknown(), *shape[axis : axis + is_new])
    )
