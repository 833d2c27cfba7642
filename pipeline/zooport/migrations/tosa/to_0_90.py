"""The steps from 0.30 to 0.90."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from zooport.migrations.tosa.site import CONVOLUTIONS, STEPS, Site, typed
from zooport_codecs.formats.tosa.types import TYPE_NAMES
from zooport_codecs.graph import dtypes

MAX_SHIFT = 11  # RESIZE's numerators are at most 2 to this power

_PRODUCTS = f"{CONVOLUTIONS} FULLY_CONNECTED MATMUL"


@STEPS.on("0.40", "TRANSPOSE_CONV2D")
def negate_out_pad(site: Site) -> None:
    """Negate `out_pad`, which was cut from the result and is now added to it."""
    out_pad = [-size for size in site.vector("out_pad", 4)]
    typed(out_pad, "int32", "out_pad")
    for index, size in enumerate(out_pad):
        kernel = site.sizes(site.inputs(3)[1], 4)[1 + index // 2]
        site.require(
            size > -kernel, f"it cuts {-size} from its result, with a kernel of only {kernel}"
        )
    site.set_attrs(out_pad=out_pad)


@STEPS.on("0.40", "RESIZE")
def resize_by_fractions(site: Site) -> None:
    """Write the scale as a fraction. Output i samples the input at (i * stride + offset) / unit."""
    (x,) = site.inputs(1)
    grid = _float_grid if dtypes.is_float(x.dtype) else _int_grid
    scale, offsets, borders = [], [], []
    for axis in (0, 1):
        unit, stride, offset = grid(site, axis)
        old, new = (site.sizes(value, 4)[1 + axis] for value in (x, site.root.output))
        border = (new - 1) * stride + offset - (old - 1) * unit
        site.require(
            0 < stride < 16 * unit and -unit <= offset < 16 * unit and -16 * unit <= border < unit,
            "its stride, offset or border is outside the range that 0.40 allows",
        )
        scale += [unit, stride]
        offsets.append(offset)
        borders.append(border)
    mode, site.root.attrs = site.root.attrs.get("mode"), {}
    site.set_attrs(scale=scale, offset=offsets, border=borders, mode=mode)


def _int_grid(site: Site, axis: int) -> tuple[int, int, int]:
    # The fraction is not reduced, since a bilinear result is scaled by the units.
    shift = site.root.attrs.get("shift", 0)
    site.require(0 <= shift <= MAX_SHIFT, f"its shift of {shift} is not from 0 to {MAX_SHIFT}")
    return 1 << shift, site.vector("stride", 2)[axis], site.vector("offset", 2)[axis]


def _float_grid(site: Site, axis: int) -> tuple[int, int, int]:
    numbers = [site.vector(name, 2)[axis] for name in ("stride_fp", "offset_fp")]
    reason = f"its stride and offset {numbers} are not exact multiples of 1/{1 << MAX_SHIFT}"
    site.require(all(map(math.isfinite, numbers)), reason)
    stride, offset = (Fraction(float(np.float32(number))) for number in numbers)
    unit = max(stride.denominator, offset.denominator)  # both are powers of two
    site.require(unit <= 1 << MAX_SHIFT, reason)
    return unit, int(stride * unit), int(offset * unit)


@STEPS.on("0.50", _PRODUCTS)
def accumulate_in_result_type(site: Site) -> None:
    site.set_attrs(accum_dtype=TYPE_NAMES.get(site.root.output.dtype or ""))


@STEPS.on("0.50", "AVG_POOL2D MAX_POOL2D")
def add_pool_accumulator(site: Site) -> None:
    site.set_attrs(accum_dtype="FP32" if dtypes.is_float(site.root.output.dtype) else "INT32")


@STEPS.on("0.70", _PRODUCTS)  # some files of 0.60 still have it
@STEPS.on("0.60", _PRODUCTS)
def drop_accumulator(site: Site) -> None:
    result = TYPE_NAMES.get(site.root.output.dtype or "")
    accumulator = site.root.attrs.pop("accum_dtype", result)
    site.require(accumulator == result, f"it sums in {accumulator}, but its result is {result}")


@STEPS.on("0.80.0", "RESCALE")
def flag_unsigned(site: Site) -> None:
    for side, value in (("input", site.inputs(1)[0]), ("output", site.root.output)):
        if value.dtype in ("uint8", "uint16"):
            site.root.attrs[f"{side}_unsigned"] = True


SHAPE_ATTRIBUTES = {
    "PAD": ("padding",),
    "RESHAPE": ("new_shape",),
    "SLICE": ("start", "size"),
    "TILE": ("multiples",),
}


@STEPS.on("0.90", " ".join(SHAPE_ATTRIBUTES))
def shapes_to_operands(site: Site) -> None:
    names = SHAPE_ATTRIBUTES[site.root.op]
    shapes = {name: site.root.attrs.pop(name, []) for name in names}
    site.root.extras.pop("attribute", None)
    if len(site.root.inputs) == 1 + len(names):
        return
    (x,) = site.inputs(1)
    result = site.root.output.shape
    if site.root.op == "RESHAPE" and result is not None and None not in result:
        shapes["new_shape"] = list(result)  # which also settles a -1
    site.root.set_inputs([x, *(site.shape_const(name, shapes[name]) for name in names)])
