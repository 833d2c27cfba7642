"""The steps for the changes that need one. Importing a module registers its steps."""

from zooport.migrations.onnx.steps import (
    attention,
    axes,
    limits,
    meanings,
    operands,
    reshape,
    resize,
)
from zooport.migrations.onnx.steps.operands import can_stay_a_parameter

__all__ = [
    "attention",
    "axes",
    "can_stay_a_parameter",
    "limits",
    "meanings",
    "operands",
    "reshape",
    "resize",
]
