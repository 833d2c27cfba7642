"""Attention, whose mask is read differently from one opset to the next."""

from __future__ import annotations

import numpy as np

from zooport.migrations.onnx.changes import down, up
from zooport.migrations.onnx.site import Site, ints
from zooport_codecs.graph import Value, dtypes

# From this opset on, ONNX Runtime runs the function body, and not its kernel.
ATTENTION_WITHOUT_KERNEL = 25

_MASK, _PAST = 3, 4
_SCORES = 3
_SCORES_WITH_MASK = 2  # a value of `qk_matmul_output_mode`


@up(24, "Attention")
def mask_is_broadcast_beforehand(site: Site) -> None:
    """A mask with one column was broadcast over the keys, and would now be padded."""
    if site.root.input(3) is None or (site.size(-1, 3) or 1) > 1 or _mask_covers_keys(site):
        return
    keys = [value for value in (site.input(1), site.root.input(4)) if value]
    lengths = [site.emit("Shape", value, start=-2, end=-1) for value in keys]
    total = site.emit("Add", *lengths) if len(lengths) > 1 else lengths[0]
    site.set_input(3, site.emit("Expand", site.input(3), total))


@down(24, "Attention")
def mask_needs_no_padding(site: Site) -> None:
    covered = site.root.input(3) is None or _mask_covers_keys(site)
    site.require(covered, "its mask may be shorter than its keys")


def _mask_covers_keys(site: Site) -> bool:
    columns, new = (site.shape(3) or ())[-1:], (site.shape(1) or ())[-2:-1]
    if site.root.input(4) is None:
        return columns == new and new not in ((), (None,))
    fresh, past = site.size(-2, 1), site.size(-2, 4)
    return fresh is not None and past is not None and columns == (fresh + past,)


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
        _spell_out_causal_mask(site)


@down(ATTENTION_WITHOUT_KERNEL, "Attention")
def lowest_stays_finite(site: Site) -> None:
    """Prepare a node that the function body ran for the kernel."""
    for name in ("left_window_size", "right_window_size"):
        site.require(site.attr(name) == site.schema.defaults[name], f"that opset has no {name!r}")
    lengths = site.size(-2, 0), site.size(-2, 1)
    site.require(all(lengths), "its sequences may be empty, which the runtime refuses there")
    is_causal = site.attr("is_causal") and site.root.input(_PAST)
    is_alike = not is_causal or lengths[0] != 1 or lengths[1] == 1
    site.require(is_alike, "the runtime does not mask a single query there")
    _replace_lowest_in_mask(site, with_infinity=False)


def _has_a_key_for_each_query(site: Site) -> bool:
    queries, keys = ((site.shape(index) or ())[-2:-1] for index in (0, 1))
    return queries == keys and queries not in ((), (None,))


def _spell_out_causal_mask(site: Site) -> None:
    """After a past, the kernel lets a single query see every key, however many are new."""

    def length(index: int) -> Value:
        return site.emit("Gather", site.emit("Shape", site.input(index)), ints(-2))

    queries, past = length(0), length(_PAST)
    total = site.emit("Add", past, length(1))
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
