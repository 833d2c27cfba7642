"""The peers' optimisers, each from one .onnx file to another: `optimise PEER SOURCE TARGET`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path


def with_onnxruntime(source: Path, target: Path) -> None:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(target)
    options.log_severity_level = 3
    options.add_session_config_entry("session.disable_prepacking", "1")  # nothing will be run
    # Without this, the result of a model with external data names a file that is not beside it.
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", f"{target.name}.data"
    )
    onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def with_onnxsim(source: Path, target: Path, **settings: int) -> None:
    import onnxsim

    onnxsim.simplify(str(source), output_path=str(target), **settings)


def with_onnxslim(source: Path, target: Path) -> None:
    import onnxslim

    onnxslim.slim(str(source), str(target))


OPTIMISERS: dict[str, Callable[[Path, Path], None]] = {
    "onnxruntime": with_onnxruntime,
    "onnxsim": with_onnxsim,
    "onnxslim": with_onnxslim,
    "onnxsim-23": partial(with_onnxsim, target_opset_version=23),
}


def optimise(peer: str, source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    OPTIMISERS[peer](source, target)


if __name__ == "__main__":
    optimise(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
