"""Every option, declared once. The config file, its schema and the flags' help derive from here."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

Passes = Literal["none", "default", "kernels"]
Weights = Literal["fp16", "bf16", "int8", "int4"]
Quantize = Literal["int8", "int4"]
Verify = Literal["off", "auto", "require"]
To = Literal["onnx", "tflite", "openvino"]

# The relative L2 error that each lossy type may cause, unless a budget is given.
DEFAULT_BUDGETS = {"fp16": 0.005, "bf16": 0.02, "int8": 0.1}


def _about(description: str, **limits: float) -> dict[str, Any]:
    return {"description": description, **limits}


class _Strict:
    __pydantic_config__: ClassVar[dict[str, str]] = {"extra": "forbid"}


@dataclass(frozen=True)
class InputSpec(_Strict):
    """How verification makes up one input."""

    shape: tuple[int, ...] | None = field(default=None, metadata=_about("Its sizes."))
    range: tuple[float, float] | None = field(
        default=None, metadata=_about("Random values from the first up to, not with, the second.")
    )
    value: float | tuple[float, ...] | None = field(
        default=None, metadata=_about("A fixed value, broadcast to the input's shape.")
    )


@dataclass(frozen=True)
class ModelOptions(_Strict):
    """The settings that shape one model's result. Any of them can be overridden by glob."""

    passes: Passes = field(default="default", metadata=_about("Which rules to apply."))
    skip_rule: tuple[str, ...] = field(
        default=(), metadata=_about("Rules to leave out; `zooport rules` lists them.")
    )
    target: dict[str, tuple[str, ...]] = field(
        default_factory=dict, metadata=_about("The version to migrate each format to.")
    )
    source_version: dict[str, str] = field(
        default_factory=dict, metadata=_about("The version of files that do not state theirs.")
    )
    to: To | None = field(default=None, metadata=_about("Translate models to this format."))
    signature: str | None = field(
        default=None, metadata=_about("The TFLite signature to translate; by default the first.")
    )
    dim: dict[str, int] = field(
        default_factory=dict, metadata=_about("Fixed sizes for named dimensions.")
    )
    input_shapes: dict[str, tuple[int, ...]] = field(
        default_factory=dict, metadata=_about("Fixed shapes for whole inputs.")
    )
    weights: Weights | None = field(
        default=None, metadata=_about("Store large float weights in this smaller, lossy type.")
    )
    weights_budget: float | None = field(
        default=None, metadata=_about("The relative L2 error that lossy weights may cause.", gt=0)
    )
    weights_exclude: tuple[str, ...] = field(
        default=(), metadata=_about("Globs for the layers whose weights stay as they are.")
    )
    quantize: Quantize | None = field(
        default=None, metadata=_about("Quantise ONNX models, choosing each layer's precision.")
    )
    samples: str | None = field(
        default=None, metadata=_about("An .npz file of real inputs to quantise with.")
    )
    error_budget: float | None = field(
        default=None, metadata=_about("The relative L2 error that quantising may cause.", gt=0)
    )
    verify: Verify = field(
        default="auto", metadata=_about("Run changed models before and after, and compare.")
    )
    verify_dims: dict[str, int] = field(
        default_factory=dict, metadata=_about("Sizes for dynamic dimensions while verifying.")
    )
    verify_inputs: dict[str, InputSpec] = field(
        default_factory=dict, metadata=_about("How to make up each input while verifying.")
    )
    verify_data: str | None = field(
        default=None, metadata=_about("An .npz file with the inputs to verify on.")
    )


@dataclass(frozen=True)
class Options(ModelOptions):
    """The configuration of zooport."""

    overrides: dict[str, ModelOptions] = field(
        default_factory=dict, metadata=_about("Settings for the models that match each glob.")
    )

    include: tuple[str, ...] = field(default=(), metadata=_about("Only the models that match."))
    exclude: tuple[str, ...] = field(default=(), metadata=_about("Not the models that match."))
    files: tuple[str, ...] = field(
        default=(), metadata=_about("Also store the matching files that are not nets.")
    )
    prefix: str = field(default="", metadata=_about("The folder of the store's models to work in."))

    workers: int | None = field(
        default=None, metadata=_about("How many models to work on at once.", ge=1)
    )
    scheduler: str | None = field(
        default=None, metadata=_about("The address of a running Dask scheduler.")
    )
    timeout: float = field(default=3600.0, metadata=_about("Seconds allowed for one model.", gt=0))
    memory: str | None = field(
        default=None,
        metadata=_about("The run's memory budget, such as 16GB; by default 3/4 of all."),
    )

    force: bool = field(default=False, metadata=_about("Redo what seems done, and repair damage."))
    adopt: bool = field(
        default=False, metadata=_about("Take over models that came from another source.")
    )
    retry_failed: bool = field(default=False, metadata=_about("Try known failures again."))
    dry_run: bool = field(default=False, metadata=_about("Say what would be done, and why."))
    json: bool = field(default=False, metadata=_about("Print the result as JSON."))
    metrics: str | None = field(
        default=None, metadata=_about("Write the run's totals to this Prometheus text file.")
    )

    tag: str | None = field(default=None, metadata=_about("Export the versions with this tag."))
    external_data: bool = field(
        default=False, metadata=_about("Export ONNX weights to a file of their own.")
    )
    functions: bool = field(
        default=False, metadata=_about("Export fused kernels as ONNX local functions.")
    )

    source_options: dict[str, Any] = field(
        default_factory=dict, repr=False, metadata=_about("fsspec's storage options for SOURCE.")
    )
    store_options: dict[str, Any] = field(
        default_factory=dict, repr=False, metadata=_about("fsspec's storage options for STORE.")
    )
    dest_options: dict[str, Any] = field(
        default_factory=dict, repr=False, metadata=_about("fsspec's storage options for DEST.")
    )
