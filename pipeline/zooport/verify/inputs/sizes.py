"""Choosing a number for every dynamic size."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from zooport.dialects.runtime import Port, is_fixed
from zooport.verify.inputs.evidence import Evidence
from zooport_codecs.graph import Dim, dtypes

Shapes = dict[str, tuple[int, ...]]


class SizeChoice(NamedTuple):
    """One way to choose sizes. With a `step`, different names get different numbers."""

    batch: int
    length: int
    side: int  # of an image
    past: int
    step: int = 1


# Each set takes the first choice that the source accepts.
SIZE_CHOICES = (
    (
        SizeChoice(1, 5, 32, 3),
        SizeChoice(1, 8, 64, 0, step=0),
        SizeChoice(1, 1, 224, 3, step=0),  # decoders that take one token at a time
        *(SizeChoice(1, length, 256, 0, step=0) for length in (128, 512, 4000, 16000)),
        SizeChoice(1, 1, 1, 1, step=0),
    ),
    (
        SizeChoice(2, 9, 64, 4),
        SizeChoice(2, 16, 96, 0, step=0),
        SizeChoice(2, 1, 224, 4, step=0),
        *(SizeChoice(2, length, 256, 0, step=0) for length in (160, 512, 256, 4800, 16000)),
        SizeChoice(2, 2, 2, 2, step=0),
        SizeChoice(1, 9, 64, 4),
        *(SizeChoice(1, length, 96, 0, step=0) for length in (16, 160, 4800)),
    ),
)
# A decoder gets one more set, for its first step, when its past is empty.
FIRST_STEP = (SizeChoice(1, 5, 32, 0), SizeChoice(1, 1, 224, 0, step=0))
_SIDE_STEP = 32  # the total stride of most convolutional nets
LENGTH = re.compile(r"seq|len|time|frame|sample|token", re.IGNORECASE)
_STATE = re.compile(r"state|hidden|^[hc]_?[0n]?$", re.IGNORECASE)
_PAST = re.compile(r"past|cache", re.IGNORECASE)


class Sizes:
    """Chooses the shapes of a model's inputs.

    Sizes that share a name share a number, and so do nameless ones on the same axis.
    """

    def __init__(
        self,
        ports: Sequence[Port],
        evidence: Mapping[str, Evidence],
        dims: Mapping[str, int],
        shapes: Mapping[str, tuple[int, ...]],
    ) -> None:
        self._ports = ports
        self._given = dict(dims)
        self._axes = {
            port.name: self._axes_of(port, evidence[port.name], dims, shapes.get(port.name))
            for port in ports
        }

    def _axes_of(
        self, port: Port, found: Evidence, dims: Mapping[str, int], known: Sequence[int] | None
    ) -> list[int | str]:
        """Return a number or a name for each axis, and record the numbers that names must have."""
        declared = (None,) * (found.rank or 2) if port.shape is None else port.shape
        axes = [_key(dim, axis, len(declared)) for axis, dim in enumerate(declared)]
        for axis, key in enumerate(axes):
            if not isinstance(key, str):
                continue
            size = found.sizes.get(axis, found.sizes.get(axis - len(axes)))
            if known is not None and len(known) == len(axes):
                size = known[axis]
            if (wanted := wanted_size(port, axis, dims)) is not None:
                axes[axis] = key if key in dims else wanted
            elif size is not None:
                axes[axis] = self._given.get(key, size)
                if known is not None or not key.startswith("axis "):
                    self._given.setdefault(key, size)
        return axes if known is None else list(known)

    def choose(self, choice: SizeChoice) -> tuple[Shapes, dict[str, int], int]:
        """Return each input's shape, each name's number, and the length of the past."""
        chosen = dict(self._given)
        roles: dict[str, str] = {}
        for port, axis, key in self._open_axes():
            roles.setdefault(key, self._role(port, axis, key))
        counts = {"length": 0, "side": 0}
        for key, role in roles.items():
            if role in counts:
                step = choice.step * (_SIDE_STEP if role == "side" else 1)
                chosen.setdefault(key, getattr(choice, role) + step * (counts[role] % 4))
                counts[role] += 1
            elif role != "total":
                chosen.setdefault(key, getattr(choice, role))
        past = next((chosen[key] for key, role in roles.items() if role == "past"), 0)
        length = next((chosen[key] for key, role in roles.items() if role == "length"), 1)
        for key, role in roles.items():
            if key not in self._given:
                # Exporters write "past + 1" for a mask that covers any number of new tokens.
                chosen[key] = past + length if role == "total" else _evaluate(key, chosen)
        shapes = {}
        for port in self._ports:
            sizes = [chosen[key] if isinstance(key, str) else key for key in self._axes[port.name]]
            shapes[port.name] = _within_bounds(port, sizes)
        return shapes, {key: chosen[key] for key in roles}, past

    @property
    def has_free_past(self) -> bool:
        """Whether the model takes a decoder's past, of a length that nobody has fixed."""
        return any(
            key not in self._given and self._role(port, axis, key) == "past"
            for port, axis, key in self._open_axes()
        )

    def _open_axes(self) -> Iterator[tuple[Port, int, str]]:
        for port in self._ports:
            for axis, key in enumerate(self._axes[port.name]):
                if isinstance(key, str):
                    yield port, axis, key

    def _role(self, port: Port, axis: int, key: str) -> str:
        """Return the field of `SizeChoice` for an axis, or "total" for the past plus the length."""
        axes = self._axes[port.name]
        rank = len(axes)
        if "batch" in key.lower() or (axis == 0 and rank > 1 and not LENGTH.search(key)):
            return "batch"
        is_middle = (axis, rank) == (1, 3) and is_fixed(axes[0]) and not LENGTH.search(key)
        if is_middle and _STATE.search(port.name):
            return "batch"  # as in the [layers, batch, width] of a recurrent net
        if "mask" in port.name.lower() and "encoder" not in port.name and axis == rank - 1:
            return "total" if any(_PAST.search(p.name) for p in self._ports) else "length"
        if _PAST.search(port.name) and "encoder" not in port.name and rank > 2:
            return "past"
        is_image = rank >= 4 and (dtypes.is_float(port.dtype) or port.dtype in ("int8", "uint8"))
        return "side" if is_image and not LENGTH.search(key) else "length"


def wanted_size(port: Port, axis: int, dims: Mapping[str, int]) -> int | None:
    """Return the size that `dims` gives to an axis.

    An axis goes by its name, by `input[axis]`, or by its letter in the layout. The first is called
    `batch` if it has no name.
    """
    dim = port.shape[axis] if port.shape else None
    keys = [dim] if isinstance(dim, str) else []
    keys += [f"{name}[{axis}]" for name in port.names]
    if len(port.layout) == len(port.shape or ()):
        keys += port.layout[axis : axis + 1]
    if axis == 0 and not isinstance(dim, str):
        keys.append("batch")
    return next((dims[key] for key in keys if key in dims), None)


def _within_bounds(port: Port, sizes: list[int]) -> tuple[int, ...]:
    if len(port.bounds) != len(sizes):
        return tuple(sizes)
    return tuple(
        max(least, size if most is None else min(size, most))
        for size, (least, most) in zip(sizes, port.bounds, strict=True)
    )


def _key(dim: Dim, axis: int, rank: int) -> int | str:
    """Return the size if it is fixed, or else its name, which is made up if it has none."""
    if dim is not None and is_fixed(dim):
        return dim
    if isinstance(dim, str) and dim not in ("", "?", "-1"):
        return dim
    return f"axis {axis}" if axis == 0 else f"axis {axis} of {rank}"


def _evaluate(key: str, chosen: Mapping[str, int]) -> int:
    """Return the number for a name. One such as `2*n + 1` follows from the others."""
    terms = [[factor.strip() for factor in term.split("*")] for term in key.split("+")]
    if not all(factor in chosen or factor.isdecimal() for term in terms for factor in term):
        return chosen[key]
    return sum(math.prod(chosen[f] if f in chosen else int(f) for f in term) for term in terms)
