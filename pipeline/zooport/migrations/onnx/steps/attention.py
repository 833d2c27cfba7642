"""Attention, whose mask is read differently from one opset to the next."""

from __future__ import annotations

import numpy as np

from zooport.migrations.onnx.changes import down, up
from zooport.migrations.onnx.site import Site, ints
from zooport_codecs.graph import Dim, Value, dtypes

# From this opset on, ONNX Runtime runs the function body, and not its kernel.
ATTENTION_WITHOUT_KERNEL = 25

_QUERY, _KEY, _MASK, _PAST = 0, 1, 3, 4  # the places of its inputs
_SCORES = 3  # and of an output
_SCORES_WITH_MASK = 2  # a value of `qk_matmul_output_mode`


@up(24, "Attention")
def mask_is_broadcast_beforehand(site: Site) -> None:
    """Expand a mask with one column, which was broadcast over the keys and would now be padded."""
    if site.root.input(_MASK) is None or _mask_covers_keys(site):
        return
    if (site.size(-1, _MASK) or 1) > 1:
        return
    keys = [value for value in (site.input(_KEY), site.root.input(_PAST)) if value]
    lengths = [site.emit("Shape", value, start=-2, end=-1) for value in keys]
    total = site.emit("Add", *lengths) if len(lengths) > 1 else lengths[0]
    site.set_input(_MASK, site.emit("Expand", site.input(_MASK), total))


@down(24, "Attention")
def mask_needs_no_padding(site: Site) -> None:
    covered = site.root.input(_MASK) is None or _mask_covers_keys(site)
    site.require(covered, "its mask may be shorter than its keys")


def _mask_covers_keys(site: Site) -> bool:
    columns = _dim(site, _MASK, -1)
    if site.root.input(_PAST) is None:
        return columns is not None and columns == _dim(site, _KEY, -2)
    new, past = site.size(-2, _KEY), site.size(-2, _PAST)
    return new is not None and past is not None and columns == new + past


def _dim(site: Site, index: int, axis: int) -> Dim:
    """Return the number or the name of an input's size along a negative `axis`, if it has one."""
    shape = site.shape(index) or ()
    return shape[axis] if -axis <= len(shape) else None


@up(ATTENTION_WITHOUT_KERNEL, "Attention")
def mask_as_the_kernel_does(site: Site) -> None:
    """Prepare a node that the kernel ran for the function body.

    The kernel gives zeros for a row that is masked throughout with the type's lowest number. The
    body does so only for minus infinity.
    """
    scale = site.attr("scale")
    site.require(scale is None or scale > 0, "ONNX's definition takes the root of its scale")
    _replace_lowest_in_mask(site, with_infinity=True)
    if site.attr("is_causal") and site.root.input(_PAST) and not _has_a_key_for_each_query(site):
        _make_causal_mask_explicit(site)


@down(ATTENTION_WITHOUT_KERNEL, "Attention")
def lowest_stays_finite(site: Site) -> None:
    """Prepare a node that the function body ran for the kernel."""
    for name in ("left_window_size", "right_window_size"):
        site.require(site.attr(name) == site.schema.defaults[name], f"that opset has no {name!r}")
    queries, keys = site.size(-2, _QUERY), site.size(-2, _KEY)
    site.require(queries and keys, "its sequences may be empty, which the runtime refuses there")
    is_causal = site.attr("is_causal") and site.root.input(_PAST)
    is_alike = not is_causal or queries != 1 or keys == 1
    site.require(is_alike, "the runtime does not mask a single query there")
    _replace_lowest_in_mask(site, with_infinity=False)


def _has_a_key_for_each_query(site: Site) -> bool:
    queries = _dim(site, _QUERY, -2)
    return queries is not None and queries == _dim(site, _KEY, -2)


def _make_causal_mask_explicit(site: Site) -> None:
    """Replace `is_causal` with the mask that the kernel applies.

    After a past, the kernel lets a single query see every key, however many are new.
    """

    def length(index: int) -> Value:
        return site.emit("Gather", site.emit("Shape", site.input(index)), ints(-2))

    queries, past = length(_QUERY), length(_PAST)
    total = site.emit("Add", past, length(_KEY))
    start = site.emit("Where", site.emit("Equal", queries, ints(1)), total, past)
    last_seen = site.emit("Range", start, site.emit("Add", start, queries), ints(1))
    keys = site.emit("Range", ints(0), total, ints(1))
    allowed = site.emit("LessOrEqual", keys, site.emit("Unsqueeze", last_seen, ints([1])))
    mask = site.root.input(_MASK)
    if mask is None:
        site.set_input(_MASK, allowed)
    elif site.dtype(_MASK) == "bool":
        site.set_input(_MASK, site.emit("And", allowed, mask))
    else:
        hidden = site.emit("CastLike", np.array(-np.inf, np.float32), mask)
        site.set_input(_MASK, site.emit("Where", allowed, mask, hidden))
    site.drop("is_causal")


def _replace_lowest_in_mask(site: Site, with_infinity: bool) -> None:
    """Replace the type's lowest number in the mask by minus infinity, or by the next number up."""
    mask = site.root.input(_MASK)
    if site.has_output(_SCORES) and site.attr("qk_matmul_output_mode") == _SCORES_WITH_MASK:
        is_masked = mask is not None or site.attr("is_causal")
        site.require(not is_masked, "its masked scores, which it yields, would be other numbers")
    if mask is None:
        return
    dtype = site.known(site.dtype(_MASK), f"the type of {mask.name!r} is unknown")
    if dtype not in ("float16", "float32", "float64"):  # the kernel has no other float types
        return
    lowest = np.array(np.finfo(dtypes.to_numpy(dtype)).min)
    if (known := site.peek(_MASK)) is not None and not (known == lowest).any():
        return
    other = -np.inf if with_infinity else np.nextafter(lowest, np.zeros_like(lowest))
    is_lowest = site.emit("Equal", mask, lowest)
    site.set_input(_MASK, site.emit("Where", is_lowest, np.array(other, lowest.dtype), mask))
