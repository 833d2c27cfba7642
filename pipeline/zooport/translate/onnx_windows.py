"""The windows of the convolutions and pools that are translated into ONNX."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from zooport.translate.onnx_builder import Indices, OnnxBuilder, int64
from zooport_codecs.graph import Array


@dataclass(frozen=True)
class SlidingWindow:
    """A kernel that slides over the spatial axes. Each list has an entry for each of them."""

    kernel: list[int]
    strides: list[int]
    dilations: list[int]

    @property
    def reach(self) -> Array:
        """The number of elements that the dilated kernel spans."""
        return int64((int64(self.kernel) - 1) * int64(self.dilations) + 1)

    @property
    def attributes(self) -> dict[str, Any]:
        attributes = {"kernel_shape": self.kernel, "strides": self.strides}
        if max(self.dilations) > 1:
            attributes["dilations"] = self.dilations
        return attributes

    @property
    def suits_auto_pad(self) -> bool:
        """Whether ONNX Runtime's own SAME padding is right for this window.

        It takes no dilation, and turns negative if the windows leave gaps.
        """
        return max(self.dilations) == 1 and bool(np.all(self.reach >= self.strides))

    def same_padding(self, b: OnnxBuilder, sizes: Indices) -> Indices:
        """Return the SAME padding of each axis, for both its ends together."""
        after_last_start = b.compute("Mod", b.compute("Sub", sizes, 1), self.strides)
        return b.compute("Max", b.compute("Sub", self.reach - 1, after_last_start), 0)
