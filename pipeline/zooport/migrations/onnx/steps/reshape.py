"""Reshape before `allowzero`, when a 0 in the shape stood for the input's size on that axis."""

from __future__ import annotations

from onnx import TensorProto

from zooport.migrations.onnx.changes import down
from zooport.migrations.onnx.site import Site, ints

ALLOW_ZERO = 14  # the first opset whose Reshape can make an empty tensor of any shape


@down(ALLOW_ZERO, "Reshape")
def no_size_is_zero(site: Site) -> None:
    """Reshape with -1 for the first 0 and 1 for any other, then empty those axes by an Expand."""
    if not site.take("allowzero") or _is_never_empty(site):
        return
    shape = site.input(1)
    zeros = site.emit("Cast", site.emit("Equal", shape, ints(0)), to=TensorProto.INT64)
    count = site.emit("Mul", site.emit("CumSum", zeros, ints(0)), zeros)
    without_zeros = site.emit("Add", shape, zeros)
    site.then("Expand", site.emit("Abs", shape))
    is_first_zero = site.emit("Equal", count, ints(1))
    site.set_input(1, site.emit("Where", is_first_zero, ints(-1), without_zeros))


def _is_never_empty(site: Site) -> bool:
    shape, sizes = site.peek(1), site.shape()
    if shape is not None and shape.all():
        return True
    return sizes is not None and all(isinstance(size, int) and size > 0 for size in sizes)
