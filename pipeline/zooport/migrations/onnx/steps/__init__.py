"""The steps for the changes that need one. Importing a module registers its steps."""

from zooport.migrations.onnx.steps import axes, limits, meanings, operands, resize
from zooport.migrations.onnx.steps.operands import can_stay_a_parameter

__all__ = ["axes", "can_stay_a_parameter", "limits", "meanings", "operands", "resize"]
