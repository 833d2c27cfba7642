"""The settings that shape one model's result. Any of them can be overridden by glob."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Passes = Literal["none", "default", "kernels"]
Weights = Literal["fp16", "bf16", "int8", "int4"]
Verify = Literal["off", "auto", "require"]


@dataclass(frozen=True)
class InputSpec:
    """How verification makes up one input."""

    shape: tuple[int, ...] | None = None
    range: tuple[float, float] | None = None  # the upper end is excluded
    value: float | tuple[float, ...] | None = None  # broadcast to the input's shape


@dataclass(frozen=True)
class ModelOptions:
    passes: Passes = "default"
    skip_rule: tuple[str, ...] = ()
    target: dict[str, tuple[str, ...]] = field(default_factory=dict)
    source_version: dict[str, str] = field(default_factory=dict)
    dim: dict[str, int] = field(default_factory=dict)
    input_shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    weights: Weights | None = None
    weights_budget: float | None = None
    weights_exclude: tuple[str, ...] = ()
    verify: Verify = "auto"
    verify_dims: dict[str, int] = field(default_factory=dict)
    verify_inputs: dict[str, InputSpec] = field(default_factory=dict)
    verify_data: str | None = None
