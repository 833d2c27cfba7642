"""The steps from 0.30 to 0.90."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from zooport.migrations.tosa import regions
from zooport.migrations.tosa.step import (
    CONVOLUTIONS,
    Step,
    inputs,
    require,
    set_attrs,
    shape_constant,
    sizes,
    typed,
    vector,
)
from zooport_codecs.formats.tosa.types import TYPE_NAMES
from zooport_codecs.graph import Node, dtypes

MAX_SHIFT = 11  # RESIZE's numerators are at most 2 to this power

_PRODUCTS = f"{CONVOLUTIONS}|FULLY_CONNECTED|MATMUL"

TO_0_40, TO_0_50, TO_0_60, TO_0_70, TO_0_80, TO_0_80_1, TO_0_90 = STEPS = tuple(
    map(Step, ("0.40", "0.50", "0.60", "0.70", "0.80.0", "0.80.1", "0.90"))
)


@TO_0_40.on("TRANSPOSE_CONV2D")
def negate_out_pad(node: Node) -> None:
    """It was cut from the result, and is now added to it."""
    out_pad = [-size for size in vector(node, "out_pad", 4)]
    typed(out_pad, "int32", "out_pad")
    for index, size in enumerate(out_pad):
        kernel = sizes(inputs(node, 3)[1], 4)[1 + index // 2]
        require(size > -kernel, f"it cuts {-size} from its result, with a kernel of only {kernel}")
    set_attrs(node, out_pad=out_pad)


@TO_0_40.on("RESIZE")
def resize_by_fractions(node: Node) -> None:
    """Output element i samples the input at (i * stride + offset) / unit, as it did."""
    (x,) = inputs(node, 1)
    scale, offsets, borders = [], [], []
    for axis in (0, 1):
        unit, stride, offset = (_float_grid if dtypes.is_float(x.dtype) else _int_grid)(node, axis)
        old, new = (sizes(value, 4)[1 + axis] for value in (x, node.output))
        border = (new - 1) * stride + offset - (old - 1) * unit
        require(
            0 < stride < 16 * unit and -unit <= offset < 16 * unit and -16 * unit <= border < unit,
            "its stride, offset or border is outside the range that 0.40 allows",
        )
        scale += [unit, stride]
        offsets.append(offset)
        borders.append(border)
    mode, node.attrs = node.attrs.get("mode"), {}
    set_attrs(node, scale=scale, offset=offsets, border=borders, mode=mode)


def _int_grid(node: Node, axis: int) -> tuple[int, int, int]:
    # The fraction is not reduced, since a bilinear result is scaled by the units.
    shift = node.attrs.get("shift", 0)
    require(0 <= shift <= MAX_SHIFT, f"its shift of {shift} is not from 0 to {MAX_SHIFT}")
    return 1 << shift, vector(node, "stride", 2)[axis], vector(node, "offset", 2)[axis]


def _float_grid(node: Node, axis: int) -> tuple[int, int, int]:
    numbers = [vector(node, name, 2)[axis] for name in ("stride_fp", "offset_fp")]
    reason = f"its stride and offset {numbers} are not exact multiples of 1/{1 << MAX_SHIFT}"
    require(all(map(math.isfinite, numbers)), reason)
    stride, offset = (Fraction(float(np.float32(number))) for number in numbers)
    unit = max(stride.denominator, offset.denominator)  # both are powers of two
    require(unit <= 1 << MAX_SHIFT, reason)
    return unit, int(stride * unit), int(offset * unit)


@TO_0_50.on(_PRODUCTS)
def accumulate_in_result_type(node: Node) -> None:
    set_attrs(node, accum_dtype=TYPE_NAMES.get(node.output.dtype or ""))


@TO_0_50.on("AVG_POOL2D|MAX_POOL2D")
def add_pool_accumulator(node: Node) -> None:
    set_attrs(node, accum_dtype="FP32" if dtypes.is_float(node.output.dtype) else "INT32")


@TO_0_70.on(_PRODUCTS)  # some files of 0.60 still have it
@TO_0_60.on(_PRODUCTS)
def drop_accumulator(node: Node) -> None:
    result = TYPE_NAMES.get(node.output.dtype or "")
    accumulator = node.attrs.pop("accum_dtype", result)
    require(accumulator == result, f"it sums in {accumulator}, but its result is {result}")


TO_0_60.on_net(regions.gather_blocks)


@TO_0_80.on("RESCALE")
def flag_unsigned(node: Node) -> None:
    for side, value in (("input", inputs(node, 1)[0]), ("output", node.output)):
        if value.dtype in ("uint8", "uint16"):
            node.attrs[f"{side}_unsigned"] = True


SHAPE_ATTRIBUTES = {
    "PAD": ("padding",),
    "RESHAPE": ("new_shape",),
    "SLICE": ("start", "size"),
    "TILE": ("multiples",),
}


@TO_0_90.on("|".join(SHAPE_ATTRIBUTES))
def shapes_to_operands(node: Node) -> None:
    names = SHAPE_ATTRIBUTES[node.op]
    shapes = {name: node.attrs.pop(name, []) for name in names}
    node.extras.pop("attribute", None)
    if len(node.inputs) == 1 + len(names):
        return
    (x,) = inputs(node, 1)
    result = node.output.shape
    if node.op == "RESHAPE" and result is not None and None not in result:
        shapes["new_shape"] = list(result)  # which also settles a -1
    node.set_inputs([x, *(shape_constant(node, name, shapes[name]) for name in names)])
