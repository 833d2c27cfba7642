"""This module declares every option, for the config file, its schema and the flags' help."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

Passes = Literal["none", "default", "kernels"]
Weights = Literal["fp16", "bf16", "int8", "int4"]
Quantize = Literal["int8", "int4"]
Verify = Literal["off", "auto", "require"]
Layout = Literal["tree", "serving"]
FailOn = Literal["any", "new"]
To = Literal["onnx", "tflite", "openvino"]

# The relative L2 error that each lossy type may cause, unless a budget is given.
DEFAULT_BUDGETS = {"fp16": 0.005, "bf16": 0.02, "int8": 0.1}


def _about(description: str, **limits: float) -> dict[str, Any]:
    return {"description": description, **limits}


class _Strict:
    __pydantic_config__: ClassVar[dict[str, str]] = {"extra": "forbid"}


@dataclass(frozen=True)
class InputSpec(_Strict):
    """Describes how verification generates one input."""

    shape: tuple[int, ...] | None = field(default=None, metadata=_about("Its sizes."))
    range: tuple[float, float] | None = field(
        default=None, metadata=_about("Random values x with first <= x < second.")
    )
    value: float | tuple[float, ...] | None = field(
        default=None, metadata=_about("A fixed value, broadcast to the input's shape.")
    )


@dataclass(frozen=True)
class ModelOptions(_Strict):
    """Holds the settings that shape one model's result. Any of them can be overridden by glob."""

    passes: Passes = field(
        default="default", metadata=_about("Optimise not at all, as usual, or also fuse kernels.")
    )
    skip_rule: tuple[str, ...] = field(
        default=(), metadata=_about("Rules to leave out; `zooport rules` lists them.")
    )
    target: dict[str, tuple[str, ...]] = field(
        default_factory=dict,
        metadata=_about("The version to migrate a format to, such as onnx=21."),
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
        default=None,
        metadata=_about(
            "An .npz file of real inputs to quantise with; {stem} is the model's file stem."
        ),
    )
    error_budget: float | None = field(
        default=None, metadata=_about("The relative L2 error that quantising may cause.", gt=0)
    )
    verify: Verify = field(
        default="auto",
        metadata=_about(
            "Compare outputs before and after; require fails a model that cannot be run."
        ),
    )
    verify_dims: dict[str, int] = field(
        default_factory=dict, metadata=_about("Sizes for dynamic dimensions while verifying.")
    )
    verify_inputs: dict[str, InputSpec] = field(
        default_factory=dict, metadata=_about("How to generate each input while verifying.")
    )
    verify_data: str | None = field(
        default=None, metadata=_about("An .npz file with the inputs to verify on.")
    )
    label: dict[str, str] = field(
        default_factory=dict, metadata=_about("Labels to record on new versions, such as an owner.")
    )


@dataclass(frozen=True)
class Selection(_Strict):
    """Holds the options that choose among the files of a source."""

    include: tuple[str, ...] = field(default=(), metadata=_about("Only the models that match."))
    exclude: tuple[str, ...] = field(
        default=(), metadata=_about("Leave out the models that match.")
    )
    files: tuple[str, ...] = field(
        default=(), metadata=_about("Also store the matching files that are not nets.")
    )
    bundle: tuple[str, ...] = field(
        default=(), metadata=_about("Store each matching folder as one entry; . is SOURCE itself.")
    )


@dataclass(frozen=True, kw_only=True)
class SourceSpec(Selection):
    """Describes one source of a job. A path or a URL alone may stand for it."""

    url: str = field(repr=False, metadata=_about("A folder, a file, a glob or a store."))
    prefix: str = field(
        default="", metadata=_about("The folder that its models' names start with.")
    )
    source_options: dict[str, Any] = field(
        default_factory=dict,
        repr=False,
        metadata=_about("fsspec's storage options for it, besides the top level's."),
    )


@dataclass(frozen=True)
class Variant(Selection, ModelOptions):
    """Describes one way to convert the sources of a job."""

    overrides: dict[str, ModelOptions] = field(
        default_factory=dict, metadata=_about("Settings for the models that match each glob.")
    )


@dataclass(frozen=True)
class Options(Variant):
    """Holds every option of zooport."""

    store: str | None = field(default=None, repr=False, metadata=_about("The STORE of `convert`."))
    sources: tuple[SourceSpec, ...] = field(
        default=(), metadata=_about("What `convert` converts, unless it is given a SOURCE.")
    )
    variants: dict[str, Variant] = field(
        default_factory=dict, metadata=_about("Convert everything once for each of these.")
    )
    prefix: str = field(
        default="", metadata=_about("Work under this folder of model names, such as team/vision.")
    )

    workers: int | None = field(
        default=None, metadata=_about("How many models to work on at once.", ge=1)
    )
    scheduler: str | None = field(
        default=None, metadata=_about("The address of a running Dask scheduler.")
    )
    wait_for_workers: float = field(
        default=600.0, metadata=_about("Seconds to wait while a cluster has no workers.", gt=0)
    )
    timeout: float = field(
        default=3600.0, metadata=_about("Seconds allowed for one model; by default 3600.", gt=0)
    )
    memory: str | None = field(
        default=None,
        metadata=_about("The run's memory budget, such as 16GB; by default 3/4 of all."),
    )

    force: bool = field(
        default=False, metadata=_about("Redo models that are up to date too, and repair damage.")
    )
    adopt: bool = field(
        default=False, metadata=_about("Replace models of the same name from another source.")
    )
    retry_failed: bool = field(
        default=False, metadata=_about("Try again the models that failed and have not changed.")
    )
    dry_run: bool = field(default=False, metadata=_about("Say what would be done, and why."))
    fail_on: FailOn = field(
        default="any", metadata=_about("Exit 3 on any failure (the default), or only on a new one.")
    )
    json: bool = field(default=False, metadata=_about("Print the result as JSON."))
    metrics: str | None = field(
        default=None, metadata=_about("Write the run's totals to this Prometheus text file.")
    )

    gate: bool = field(default=False, metadata=_about("Move no tag if there is any warning."))
    tag: str | None = field(default=None, metadata=_about("Export the versions with this tag."))
    layout: Layout = field(
        default="tree", metadata=_about("Export by name, or as NAME/NUMBER/model.* for a server.")
    )
    delete: bool = field(
        default=False,
        metadata=_about("Remove earlier exports from DEST that are not selected now."),
    )
    external_data: bool = field(
        default=False, metadata=_about("Export ONNX weights to a file of their own.")
    )
    functions: bool = field(
        default=False, metadata=_about("Export fused kernels as ONNX local functions.")
    )

    source_options: dict[str, Any] = field(
        default_factory=dict,
        repr=False,
        metadata=_about("fsspec's storage options for every source."),
    )
    store_options: dict[str, Any] = field(
        default_factory=dict, repr=False, metadata=_about("fsspec's storage options for STORE.")
    )
    dest_options: dict[str, Any] = field(
        default_factory=dict, repr=False, metadata=_about("fsspec's storage options for DEST.")
    )

    @property
    def memory_bytes(self) -> int | None:
        """Return `memory` as a number. Raise ValueError if it is no size."""
        if self.memory is None:
            return None
        from dask.utils import parse_bytes

        return int(parse_bytes(self.memory))
