"""Following the batch through SiMa's operators: which axis of each result holds it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from zooport.rewrite import Declined

# The axis of a tensor that holds the batch, None if none does, or one of these for each element.
Place: TypeAlias = "int | tuple[Place, ...] | None"
Record: TypeAlias = dict[str, Any]

_REDUCTIONS = ("mean", "sum", "prod", "extm", "argmax")
_JOINS = ("concat", "tuple_concat", "batch_matmul", "grid_sample")  # which do not broadcast
_UNKNOWABLE = ("external", "full")
BUILT_IN = "has the old batch size built in"
_ALONG_BATCH = "works along the batch axis"


def leaves(places: Sequence[Place]) -> Iterator[int | None]:
    for place in places:
        if isinstance(place, tuple):
            yield from leaves(place)
        else:
            yield place


def records(data: Any) -> Iterator[Record]:
    """Yield every mapping in `data`, outer ones first."""
    if isinstance(data, dict):
        yield data
    if isinstance(data, dict | list):
        children = data.values() if isinstance(data, dict) else data
        for item in children:
            yield from records(item)


def field(attrs: Record, *keys: str) -> Any:
    """Return the value of the first of `keys` that is found in `attrs`, at any depth."""
    return next((r[key] for r in records(attrs) for key in keys if r.get(key) is not None), None)


def result_place(op: str, attrs: Record, operands: Sequence[Place]) -> Place:
    """Return where the result holds the batch. Raise Declined if the operator cannot keep it."""
    if op == "tuple":
        return tuple(operands)
    if op == "tuple_get_item" and isinstance(operands[0], tuple):
        return operands[0][int(field(attrs, "index"))]
    axes = list(leaves(operands))
    batched = [axis for axis in axes if axis is not None]
    if not batched:
        return None
    if op in _UNKNOWABLE or (op in _JOINS and None in axes):
        raise Declined(BUILT_IN)
    if len(axes) == 2 and (lhs := field(attrs, "lhs_input_shape")):
        return _broadcast_axis(axes, [lhs, field(attrs, "rhs_input_shape")])
    if len(set(batched)) > 1 or (op == "take" and axes != [batched[0], None]):
        raise Declined(_ALONG_BATCH)
    return _moved(op, attrs, batched[0])


def _broadcast_axis(axes: Sequence[int | None], shapes: Sequence[list[int]]) -> int:
    """Return the batch axis of an operator whose two operands are aligned at their last axes."""
    pairs = list(zip(axes, shapes, strict=True))
    from_end = {axis - len(shape) for axis, shape in pairs if axis is not None}
    if len(from_end) > 1:
        raise Declined(_ALONG_BATCH)
    [place] = from_end
    if any(axis is None and len(shape) >= -place and shape[place] != 1 for axis, shape in pairs):
        raise Declined(BUILT_IN)
    return max(map(len, shapes)) + place


def _moved(op: str, attrs: Record, axis: int) -> Place:
    """Return where the batch is after the operator `op`, if its input has it on `axis`."""
    shape = field(attrs, "input_shape", "input_data_shape", "shape") or ()
    given = field(attrs, "axis")
    if given is None:
        listed = []
    elif isinstance(given, list):
        listed = given
    else:
        listed = [given]
    named = [each + len(shape) if each < 0 else each for each in listed]
    if op == "transpose":
        order = field(attrs, "axes") or range(len(shape) - 1, -1, -1)
        return [each % len(shape) for each in order].index(axis)
    if op == "layout_transform":
        return str(field(attrs, "dst_layout")).index(field(attrs, "src_layout")[axis])
    if op == "expand_dims":
        place = given + len(shape) + 1 if given < 0 else given
        return axis + int(field(attrs, "num_newaxis")) if place <= axis else axis
    if op == "broadcast_to":
        return axis + len(field(attrs, "output_shape")) - len(shape)
    if op in _REDUCTIONS and (field(attrs, "exclude") or not named):
        named = [each for each in range(len(shape)) if each not in named]
    if op == "squeeze" and not named:
        named = [each for each, size in enumerate(shape) if size == 1]
    is_padded = op == "pad" and any(field(attrs, "pad_width")[axis])
    is_tiled = op == "tile" and (axis != 0 or field(attrs, "reps")[0] != 1)
    # The axis of a quantiser only says where its scales apply, and most have a single scale.
    if (axis in named and not op.startswith("qnn_")) or is_padded or is_tiled:
        raise Declined(_ALONG_BATCH)
    if op == "squeeze" or (op in _REDUCTIONS and not field(attrs, "keepdims")):
        return axis - sum(each < axis for each in named)
    if op == "take" and (given is None or named[0] < axis):
        raise Declined(_ALONG_BATCH)
    if op == "split":
        dividers = field(attrs, "dividers")
        return (axis,) * (len(dividers) + 1 if isinstance(dividers, list) else dividers)
    if (op == "reshape" or field(attrs, "batch_size") is not None) and axis != 0:
        raise Declined(BUILT_IN)
    return axis
