"""From 0.25 to 0.30: `quant_info` goes, and zero points move into each operator's attributes.

No `quant_info` means zero points of 0, which are the new fields' defaults.
"""

from __future__ import annotations

from zooport.migrations.tosa.step import CONVOLUTIONS, Step, require, set_attrs, typed
from zooport_codecs.graph import Node

TO_0_30 = Step("0.30")


@TO_0_30.on(f"{CONVOLUTIONS}|AVG_POOL2D|FULLY_CONNECTED|MATMUL")
def move_zero_points(node: Node) -> None:
    set_attrs(node, **node.attrs.pop("quant_info", {}))


@TO_0_30.on("MAX_POOL2D")
def drop_zero_points(node: Node) -> None:
    """A maximum never depended on them."""
    node.attrs.pop("quant_info", None)


@TO_0_30.on("NEGATE")
def rename_zero_points(node: Node) -> None:
    quant = node.attrs.pop("quant_info", {})
    set_attrs(node, input1_zp=quant.get("input_zp"), output_zp=quant.get("output_zp"))


@TO_0_30.on("PAD")
def add_zero_point_to_constant(node: Node) -> None:
    if zero_point := node.attrs.pop("quant_info", {}).get("input_zp"):
        require(node.output.dtype == "int8", "it has a zero point, but is not int8")
        fill = node.attrs.get("pad_const_int", 0) + zero_point
        typed([fill], "int8", "pad value")
        set_attrs(node, pad_const_int=fill)
