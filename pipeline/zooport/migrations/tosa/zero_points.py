"""From 0.25 to 0.30: `quant_info` goes, and zero points move into each operator's attributes.

No `quant_info` means zero points of 0, which are the new fields' defaults.
"""

from __future__ import annotations

from zooport.migrations.tosa.site import CONVOLUTIONS, STEPS, Site, typed


@STEPS.on("0.30", f"{CONVOLUTIONS} AVG_POOL2D FULLY_CONNECTED MATMUL")
def move_zero_points(site: Site) -> None:
    site.set_attrs(**site.root.attrs.pop("quant_info", {}))


@STEPS.on("0.30", "MAX_POOL2D")
def drop_zero_points(site: Site) -> None:
    """Drop the zero points, on which a maximum never depended."""
    site.root.attrs.pop("quant_info", None)


@STEPS.on("0.30", "NEGATE")
def rename_zero_points(site: Site) -> None:
    quant = site.root.attrs.pop("quant_info", {})
    site.set_attrs(input1_zp=quant.get("input_zp"), output_zp=quant.get("output_zp"))


@STEPS.on("0.30", "PAD")
def add_zero_point_to_constant(site: Site) -> None:
    if zero_point := site.root.attrs.pop("quant_info", {}).get("input_zp"):
        site.require(site.root.output.dtype == "int8", "it has a zero point, but is not int8")
        fill = site.root.attrs.get("pad_const_int", 0) + zero_point
        typed([fill], "int8", "pad value")
        site.set_attrs(pad_const_int=fill)
