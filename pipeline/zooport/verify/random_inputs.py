"""Made-up input arrays, for the runtimes that take plain arrays of known shapes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from zooport.verify import Verdict
from zooport.verify.reasons import Reason
from zooport_codecs.graph import Array, dtypes

WORDS = ("the", "net", "is", "not", "very", "good")


class NoInputError(Exception):
    """An input cannot be made up."""

    @property
    def verdict(self) -> Verdict:
        return Verdict("skipped", Reason.NO_INPUT, str(self))


def filled(name: str, dtype: str, shape: Sequence[int], content: Any) -> Array:
    """The input `name` with `content` broadcast over it. Only floats may be rounded."""
    try:
        with np.errstate(all="ignore"):
            array = np.broadcast_to(content, shape).astype(dtypes.to_numpy(dtype), order="C")
        if dtypes.is_float(dtype) or array.dtype.kind == "c" or (array == content).all():
            return array
    except (TypeError, ValueError, OverflowError):
        pass
    raise NoInputError(f"what is given for {name!r} does not fit {dtype}{list(shape)}")


def integers(
    name: str, dtype: str, shape: Sequence[int], bounds: Sequence[float], rng: np.random.Generator
) -> Array:
    """The input `name`, drawn from the whole numbers in `[low, high)` that its type holds."""
    least, most = _span(dtype)
    low, high = (math.ceil(min(max(bound, least), most)) for bound in bounds)
    if low >= high:
        raise NoInputError(f"the range {list(bounds)} for {name!r} holds no {dtype}")
    return np.asarray(rng.integers(low, high, shape)).astype(dtypes.to_numpy(dtype))


def _span(dtype: str) -> tuple[int, int]:
    """The least number that can be drawn for `dtype`, and one more than the greatest."""
    count = 2 if dtype == "bool" else 1 << dtypes.lookup(dtype).bits
    if dtype == "bool" or dtype.startswith("uint"):
        return 0, min(count, 1 << 63)
    return -count // 2, count // 2
