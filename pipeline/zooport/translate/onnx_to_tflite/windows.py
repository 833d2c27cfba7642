"""The windows of convolutions and pools. TFLite has only two kinds of padding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from zooport.translate.onnx_to_tflite.builder import FromOnnx
from zooport.translate.onnx_to_tflite.target import Operand
from zooport_codecs.graph import Node, Value


@dataclass(frozen=True)
class Window:
    """A kernel that slides along one spatial axis."""

    size: int  # of the axis
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def count(self) -> int:
        """The size of the result along this axis."""
        return (self.before + self.size + self.after - self.reach) // self.stride + 1

    def needed(self, count: int) -> int:
        """Return the padding, at both ends together, that `count` windows take."""
        return max((count - 1) * self.stride + self.reach - self.size, 0)

    def same(self) -> Window:
        """Return the window with SAME padding."""
        total = self.needed(-(-self.size // self.stride))
        return replace(self, before=total // 2, after=total - total // 2)

    def acts_as(self, other: Window) -> bool:
        """Return whether both take the same elements, whatever padding is left unused."""
        return (self.before, self.count) == (other.before, other.count)


def windows_of(
    b: FromOnnx, node: Node, sizes: Sequence[int], kernel: Sequence[int]
) -> list[Window]:
    """Return the windows of `node`, with the padding that it states or implies."""
    rank, mode = len(sizes), node.attrs.get("auto_pad", "NOTSET")
    strides, dilations = (node.attrs.get(name) or [1] * rank for name in ("strides", "dilations"))
    pads = node.attrs.get("pads") if mode == "NOTSET" else None
    pads = pads or [0] * 2 * rank
    fields = sizes, kernel, strides, dilations, pads[:rank], pads[rank:]
    b.require(all(len(field) == rank for field in fields), "its attributes do not fit its operand")
    windows = [Window(*numbers) for numbers in zip(*fields, strict=True)]
    if mode.startswith("SAME"):
        windows = [window.same() for window in windows]
    if mode == "SAME_LOWER":
        windows = [replace(w, before=w.after, after=w.before) for w in windows]
    return windows


def is_same(windows: Sequence[Window]) -> bool:
    return all(window.acts_as(window.same()) for window in windows)


def is_valid(windows: Sequence[Window]) -> bool:
    return all(window.acts_as(replace(window, before=0, after=0)) for window in windows)


def padded(b: FromOnnx, x: Value, windows: Sequence[Window], fill: Operand = None) -> Value:
    """Return `x`, whose channels are last, with the padding of `windows`."""
    return b.pad(x, [(0, 0), *((w.before, w.after) for w in windows), (0, 0)], fill)


def with_padding(
    b: FromOnnx, x: Value, windows: Sequence[Window], fill: Operand = None
) -> tuple[Value, dict[str, Any]]:
    """Return the operand and the options with which a TFLite operator has these windows."""
    letters = "dhw"[-len(windows) :]
    attrs = {f"stride_{letter}": w.stride for letter, w in zip(letters, windows, strict=True)}
    if is_valid(windows):
        return x, {"padding": "VALID", **attrs}
    if is_same(windows):
        return x, {"padding": "SAME", **attrs}
    return padded(b, x, windows, fill), {"padding": "VALID", **attrs}
