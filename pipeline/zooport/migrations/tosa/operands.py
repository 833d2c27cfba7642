"""The second half of the step to 1.0: zero points, shapes and the like become operands."""

from __future__ import annotations

from zooport.migrations.tosa import removals, to_0_90
from zooport.migrations.tosa.site import CONVOLUTIONS, STEPS, Site, limits, typed
from zooport.rewrite import Journal
from zooport_codecs.errors import ModelError
from zooport_codecs.formats.tosa import types
from zooport_codecs.formats.tosa.layout import layout
from zooport_codecs.graph import Net, Value, dtypes

__all__ = ["removals"]  # imported first, since steps run in the order of their definition

STEPS.on("1.0", " ".join(to_0_90.SHAPE_ATTRIBUTES))(to_0_90.shapes_to_operands)


def _operand(site: Site, name: str, numbers: list[float], dtype: str | None) -> Value:
    return site.const(typed(numbers, dtype, name), role=name)


def _zero_point(site: Site, name: str, of: Value, is_unsigned: bool = False) -> Value:
    """Return the attribute `name` as a constant in the type of the tensor that it belongs to."""
    number = site.root.attrs.pop(name, 0)
    if is_unsigned and of.dtype in ("int8", "int16") and number > (top := limits(of.dtype)[1]):
        number -= 2 * (top + 1)  # the same bits
    is_allowed = not number or of.dtype == "int8" or (is_unsigned and number == -(1 << 15))
    site.require(is_allowed, f"its {name} is {number}, but {of.dtype} has no zero point")
    return _operand(site, name, [number], of.dtype)


@STEPS.on("1.0", CONVOLUTIONS)
def convolution(site: Site) -> None:
    x, weight, bias = site.inputs(3)
    zero_points = _zero_point(site, "input_zp", x), _zero_point(site, "weight_zp", weight)
    site.root.set_inputs([x, weight, bias, *zero_points])
    result = types.type_name(site.root.output)
    site.set_attrs(output_shape=None, acc_type="FP32" if result == "BF16" else result)


@STEPS.on("1.0", "AVG_POOL2D NEGATE")
def unary(site: Site) -> None:
    (x,) = site.inputs(1)
    name = "input1_zp" if site.root.op == "NEGATE" else "input_zp"
    site.root.set_inputs(
        [x, _zero_point(site, name, x), _zero_point(site, "output_zp", site.root.output)]
    )


@STEPS.on("1.0", "AVG_POOL2D")
def average_pool(site: Site) -> None:
    usual = "FP32" if dtypes.is_float(site.root.output.dtype) else "INT32"
    site.set_attrs(acc_type=site.root.attrs.pop("accum_dtype", usual))


@STEPS.on("1.0", "MAX_POOL2D")
def max_pool(site: Site) -> None:
    site.set_attrs(input_zp=None, output_zp=None, accum_dtype=None)  # it never used them


@STEPS.on("1.0", "MATMUL")
def matmul(site: Site) -> None:
    a, b = site.inputs(2)
    site.root.set_inputs([a, b, _zero_point(site, "a_zp", a), _zero_point(site, "b_zp", b)])


@STEPS.on("1.0", "RESCALE")
def rescale(site: Site) -> None:
    (x,), attrs = site.inputs(1), site.root.attrs
    is_wide = attrs.get("scale32", False)
    multiplier_type = "int32" if is_wide else "int16"
    multiplier = _operand(site, "multiplier", attrs.pop("multiplier", []), multiplier_type)
    shift = _operand(site, "shift", attrs.pop("shift", []), "int8")
    input_zp = _zero_point(site, "input_zp", x, "input_unsigned" in attrs)
    output_zp = _zero_point(site, "output_zp", site.root.output, "output_unsigned" in attrs)
    site.root.set_inputs([x, multiplier, shift, input_zp, output_zp])
    # Scaling by 16 bits has always rounded once.
    is_double = attrs.pop("double_round", False) and is_wide
    site.set_attrs(rounding_mode="DOUBLE_ROUND" if is_double else "SINGLE_ROUND")


@STEPS.on("1.0", "MUL")
def multiply(site: Site) -> None:
    (a, b), shift = site.inputs(2), site.root.attrs.pop("shift", 0)
    site.require(
        not shift or a.dtype == "int32", f"it shifts {a.dtype}, and only int32 can be shifted"
    )
    site.root.set_inputs([a, b, _operand(site, "shift", [shift], "int8")])


@STEPS.on("1.0", "TABLE")
def table(site: Site) -> None:
    (x,) = site.inputs(1)
    site.root.set_inputs([x, _operand(site, "table", site.root.attrs.pop("table", []), x.dtype)])


@STEPS.on("1.0", "PAD")
def pad(site: Site) -> None:
    x, padding = site.inputs(2)
    whole, real = site.root.attrs.pop("pad_const_int", 0), _float(site, "pad_const_fp")
    if x.dtype == "bool":
        whole = bool(whole)
    fill = real if dtypes.is_float(x.dtype) else whole
    site.root.set_inputs([x, padding, _operand(site, "pad_const", [fill], x.dtype)])


def _float(site: Site, name: str) -> float:
    number = site.root.attrs.pop(name, 0.0)
    site.require(isinstance(number, int | float), f"its {name} is not one float32")
    return float(number)


@STEPS.on("1.0", "RESIZE")
def resize(site: Site) -> None:
    lengths = {"scale": 4, "offset": 2, "border": 2}
    shapes = [site.shape_const(name, site.vector(name, n)) for name, n in lengths.items()]
    site.root.set_inputs([*site.inputs(1), *shapes])
    site.set_attrs(**dict.fromkeys(lengths))


@STEPS.on("1.0", "CLAMP")
def clamp(site: Site) -> None:
    dtype = site.root.output.dtype
    if dtype is None or not (dtypes.is_float(dtype) or dtype in ("int8", "int16")):
        site.decline(f"CLAMP does not take {dtype}")
    bounds = [_float(site, "min_fp"), _float(site, "max_fp")]
    whole = [site.root.attrs.pop("min_int", 0), site.root.attrs.pop("max_int", 0)]
    if not dtypes.is_float(dtype):
        low, high = limits(dtype)
        bounds = [max(whole[0], low), min(whole[1], high)]
    low, high = map(types.plain, typed(bounds, dtype, "bound").numpy())
    site.root.attrs.update(min_val=low, max_val=high)


@STEPS.on("1.0", "ARGMAX CLAMP MAX_POOL2D MAXIMUM MINIMUM REDUCE_MAX REDUCE_MIN")
def propagate_nan(site: Site) -> None:
    site.set_attrs(nan_mode="PROPAGATE")


def own_tables(net: Net, journal: Journal) -> None:
    """Give shapes a list of their own, and each operator its own attribute table."""
    tables = layout("1.0").tables
    for graph in net.walk():
        for value in graph.values():
            value.extras.pop("attribute", None)
            if types.is_shape(value) and value.const and len(value.const.shape) == 1:
                value.extras["type"] = types.SHAPE
        for node in graph.nodes:
            node.extras.pop("attribute", None)
            names = [field.name for field in tables[node.op]]
            if left := node.attrs.keys() - names:
                raise ModelError(f"{node.label}: there is no place for its {min(left)}")
            node.attrs = {name: node.attrs[name] for name in names if name in node.attrs}
