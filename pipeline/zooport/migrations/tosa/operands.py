"""The second half of the step to 1.0: zero points, shapes and the like become operands."""

from __future__ import annotations

from zooport.migrations.tosa import removals, to_0_90
from zooport.migrations.tosa.step import (
    CONVOLUTIONS,
    Step,
    constant,
    inputs,
    limits,
    require,
    set_attrs,
    shape_constant,
    typed,
    vector,
)
from zooport.rewrite import Journal
from zooport_codecs.errors import ModelError
from zooport_codecs.formats.tosa import types
from zooport_codecs.formats.tosa.layout import layout
from zooport_codecs.graph import Net, Node, Value, dtypes

TO_1_0 = Step("1.0")
TO_1_0.on_net(removals.REMOVALS.edit)
TO_1_0.on("|".join(to_0_90.SHAPE_ATTRIBUTES))(to_0_90.shapes_to_operands)


def _operand(node: Node, name: str, numbers: list[float], dtype: str | None) -> Value:
    return constant(node, name, typed(numbers, dtype, name))


def _zero_point(node: Node, name: str, of: Value, is_unsigned: bool = False) -> Value:
    """The attribute `name` as a constant in the type of the tensor that it belongs to."""
    number = node.attrs.pop(name, 0)
    if is_unsigned and of.dtype in ("int8", "int16") and number > (top := limits(of.dtype)[1]):
        number -= 2 * (top + 1)  # the same bits
    is_allowed = not number or of.dtype == "int8" or (is_unsigned and number == -(1 << 15))
    require(is_allowed, f"its {name} is {number}, but {of.dtype} has no zero point")
    return _operand(node, name, [number], of.dtype)


@TO_1_0.on(CONVOLUTIONS)
def convolution(node: Node) -> None:
    x, weight, bias = inputs(node, 3)
    zero_points = _zero_point(node, "input_zp", x), _zero_point(node, "weight_zp", weight)
    node.set_inputs([x, weight, bias, *zero_points])
    result = types.type_name(node.output)
    set_attrs(node, output_shape=None, acc_type="FP32" if result == "BF16" else result)


@TO_1_0.on("AVG_POOL2D|NEGATE")
def unary(node: Node) -> None:
    (x,) = inputs(node, 1)
    name = "input1_zp" if node.op == "NEGATE" else "input_zp"
    node.set_inputs([x, _zero_point(node, name, x), _zero_point(node, "output_zp", node.output)])


@TO_1_0.on("AVG_POOL2D")
def average_pool(node: Node) -> None:
    usual = "FP32" if dtypes.is_float(node.output.dtype) else "INT32"
    set_attrs(node, acc_type=node.attrs.pop("accum_dtype", usual))


@TO_1_0.on("MAX_POOL2D")
def max_pool(node: Node) -> None:
    set_attrs(node, input_zp=None, output_zp=None, accum_dtype=None)  # it never used them


@TO_1_0.on("MATMUL")
def matmul(node: Node) -> None:
    a, b = inputs(node, 2)
    node.set_inputs([a, b, _zero_point(node, "a_zp", a), _zero_point(node, "b_zp", b)])


@TO_1_0.on("RESCALE")
def rescale(node: Node) -> None:
    (x,), attrs = inputs(node, 1), node.attrs
    is_wide = attrs.get("scale32", False)
    node.set_inputs(
        [
            x,
            _operand(
                node, "multiplier", attrs.pop("multiplier", []), "int32" if is_wide else "int16"
            ),
            _operand(node, "shift", attrs.pop("shift", []), "int8"),
            _zero_point(node, "input_zp", x, "input_unsigned" in attrs),
            _zero_point(node, "output_zp", node.output, "output_unsigned" in attrs),
        ]
    )
    # Scaling by 16 bits has always rounded once.
    is_double = attrs.pop("double_round", False) and is_wide
    set_attrs(node, rounding_mode="DOUBLE_ROUND" if is_double else "SINGLE_ROUND")


@TO_1_0.on("MUL")
def multiply(node: Node) -> None:
    (a, b), shift = inputs(node, 2), node.attrs.pop("shift", 0)
    require(not shift or a.dtype == "int32", f"it shifts {a.dtype}, and only int32 can be shifted")
    node.set_inputs([a, b, _operand(node, "shift", [shift], "int8")])


@TO_1_0.on("TABLE")
def table(node: Node) -> None:
    (x,) = inputs(node, 1)
    node.set_inputs([x, _operand(node, "table", node.attrs.pop("table", []), x.dtype)])


@TO_1_0.on("PAD")
def pad(node: Node) -> None:
    x, padding = inputs(node, 2)
    whole, real = node.attrs.pop("pad_const_int", 0), _float(node, "pad_const_fp")
    fill = real if dtypes.is_float(x.dtype) else bool(whole) if x.dtype == "bool" else whole
    node.set_inputs([x, padding, _operand(node, "pad_const", [fill], x.dtype)])


def _float(node: Node, name: str) -> float:
    number = node.attrs.pop(name, 0.0)
    require(isinstance(number, int | float), f"its {name} is not one float32")
    return float(number)


@TO_1_0.on("RESIZE")
def resize(node: Node) -> None:
    lengths = {"scale": 4, "offset": 2, "border": 2}
    shapes = [shape_constant(node, name, vector(node, name, n)) for name, n in lengths.items()]
    node.set_inputs([*inputs(node, 1), *shapes])
    set_attrs(node, **dict.fromkeys(lengths))


@TO_1_0.on("CLAMP")
def clamp(node: Node) -> None:
    dtype = node.output.dtype
    if dtype is None or not (dtypes.is_float(dtype) or dtype in ("int8", "int16")):
        raise ModelError(f"CLAMP does not take {dtype}")
    bounds = [_float(node, "min_fp"), _float(node, "max_fp")]
    whole = [node.attrs.pop("min_int", 0), node.attrs.pop("max_int", 0)]
    if not dtypes.is_float(dtype):
        low, high = limits(dtype)
        bounds = [max(whole[0], low), min(whole[1], high)]
    low, high = map(types.plain, typed(bounds, dtype, "bound").numpy())
    node.attrs.update(min_val=low, max_val=high)


@TO_1_0.on("ARGMAX|CLAMP|MAX_POOL2D|MAXIMUM|MINIMUM|REDUCE_MAX|REDUCE_MIN")
def propagate_nan(node: Node) -> None:
    set_attrs(node, nan_mode="PROPAGATE")


@TO_1_0.on_net
def own_tables(net: Net, journal: Journal) -> None:
    """Shapes get a list of their own, and each operator its own attribute table."""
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
