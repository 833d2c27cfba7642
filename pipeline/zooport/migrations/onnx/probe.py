"""What runs in the runtime's own process, which need not import `onnx`."""

from __future__ import annotations


def load_error(model: bytes) -> str | None:
    """Why ONNX Runtime does not load `model`, or None if it does."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no base class
        return " ".join(str(error).split())
    return None
