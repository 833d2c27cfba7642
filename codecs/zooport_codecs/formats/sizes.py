"""A bound on the shape of a constant, which the bytes in the file do not give if it is empty."""

from __future__ import annotations

import math
from collections.abc import Sequence

from zooport_codecs.errors import ModelError

MAX_ELEMENTS = 1 << 56  # NumPy refuses much more, even where another axis is empty


def check_sizes(shape: Sequence[int], what: str = "a tensor") -> None:
    if math.prod(filter(None, shape)) > MAX_ELEMENTS:
        raise ModelError(f"{what} has impossible sizes; the limit is {MAX_ELEMENTS:,} elements")
