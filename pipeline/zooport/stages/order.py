"""The stages and their order. This is the only list of them."""

from __future__ import annotations

from itertools import pairwise

from zooport.options import ModelOptions
from zooport.stages.stage import Migration, Passes, Quantization, Stage, Translation

HUB = "onnx"  # every translation starts or ends here

FIX_SIZES = Passes(
    name="dims",
    is_wanted=lambda options: options.dim or options.input_shapes,
    flag="--dim",
    unset={"dim": {}, "input_shapes": {}},
)
MIGRATE = Migration(name="migrate", is_wanted=lambda options: options.target, timer="migrate")
OPTIMISE = Passes(name="default", is_wanted=lambda options: options.passes != "none")
QUANTIZE = Quantization(
    name="quantize",
    is_wanted=lambda options: options.quantize,
    flag="--quantize",
    unset={"quantize": None},
    timer="quantize",
    is_lossy=True,
    is_cheap_to_repeat=False,
)
NARROW_WEIGHTS = Passes(
    name="weights",
    is_wanted=lambda options: options.weights,
    flag="--weights",
    unset={"weights": None},
    is_lossy=True,
)
GROUP_KERNELS = Passes(
    name="kernels",
    is_wanted=lambda options: options.passes == "kernels",
    flag="--passes kernels",
    unset={"passes": "default"},
)

# A net goes through these in each format on its route, as far as that format supports them.
STAGES: tuple[Stage, ...] = (FIX_SIZES, MIGRATE, OPTIMISE, QUANTIZE, NARROW_WEIGHTS, GROUP_KERNELS)


def translation(target: str) -> Translation:
    return Translation(
        name="translate",
        is_wanted=lambda options: options.to,
        target=target,
        timer="translate",
        is_cheap_to_repeat=False,
    )


def route(format: str, to: str | None) -> list[str]:
    """Return the formats that a net passes through. It stays in its own if there is no way."""
    formats = [format] if to in (None, format) else list(dict.fromkeys([format, HUB, str(to)]))
    if all(translation(target).supports(source) for source, target in pairwise(formats)):
        return formats
    return [format]


def stages_for(format: str, options: ModelOptions) -> list[Stage]:
    """Return the stages that `options` ask for, for a source in `format`."""
    formats = route(format, options.to)
    stages: list[Stage] = []
    for current in formats:
        if current != format:
            stages.append(translation(current))
        for stage in STAGES:
            # Kernels belong to one runtime, and sizes are fixed before the net leaves the hub.
            too_early = stage is GROUP_KERNELS and current != formats[-1]
            too_late = stage is FIX_SIZES and current not in (format, HUB)
            if stage.is_wanted(options) and stage.supports(current) and not (too_early or too_late):
                stages.append(stage)
    return stages
