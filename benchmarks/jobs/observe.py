"""What ONNX Runtime and ONNX's checker make of a model. The sweep calls this in a sandbox."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

LEVELS = {"off": "ORT_DISABLE_ALL", "on": "ORT_ENABLE_ALL"}
TOLERANCE, HALF_TOLERANCE = 1e-4, 1e-2  # of the largest output; the second is for float16
MAX_ELEMENTS = 1 << 22
# The length of a free first axis and of the other free axes, in each set of inputs.
FREE_SIZES = ((1, 1), (3, 3), (2, 0))

Feed = dict[str, Any]
Run = list[Any] | str  # the outputs, or why there are none


class Observation(NamedTuple):
    checker_error: str | None
    load_errors: dict[str, str | None]  # by level
    runs: dict[str, list[Run]]  # by level, for each set of inputs


def make_feeds(path: Path) -> list[Feed]:
    """Return a few sets of inputs, or none if an input is too large or not a tensor of numbers."""
    import onnx

    try:
        graph = onnx.load(path, load_external_data=False).graph
        stored = {tensor.name for tensor in graph.initializer}
        inputs = {x.name: x.type.tensor_type for x in graph.input if x.name not in stored}
        dtypes = {
            name: onnx.helper.tensor_dtype_to_np_dtype(x.elem_type) for name, x in inputs.items()
        }
    except Exception:
        return []
    rng = np.random.default_rng(0)
    feeds: dict[str, Feed] = {}
    for first, other in FREE_SIZES:
        named: dict[str, int] = {}
        shapes = {name: _shape(x.shape.dim, first, other, named) for name, x in inputs.items()}
        if any(math.prod(shape) > MAX_ELEMENTS for shape in shapes.values()):
            continue
        feeds[str(shapes)] = {name: _array(rng, shapes[name], dtypes[name]) for name in inputs}
    return list(feeds.values())


def _shape(dims: Any, first: int, other: int, named: dict[str, int]) -> list[int]:
    shape = []
    for axis, dim in enumerate(dims):
        free = other if axis else first
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            shape.append(dim.dim_value)
        else:
            shape.append(named.setdefault(dim.dim_param, free) if dim.dim_param else free)
    return shape


def _array(rng: np.random.Generator, shape: list[int], dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "f":
        return np.asarray(rng.normal(size=shape), dtype)
    numbers = np.asarray(rng.integers(0, 2, size=shape))
    return numbers.astype(str).astype(object) if dtype.kind == "O" else numbers.astype(dtype)


def observe(path: Path, feeds: list[Feed]) -> Observation:
    """Check the model, and load and run it at each level."""
    import onnx
    import onnxruntime

    try:
        onnx.checker.check_model(path, full_check=True)
        observed = Observation(None, {}, {})
    except Exception as error:
        observed = Observation(str(error), {}, {})
    for level, name in LEVELS.items():
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, name)
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        try:
            session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:
            observed.load_errors[level] = str(error)
            continue
        observed.load_errors[level] = None
        observed.runs[level] = [_run(session, feed) for feed in feeds]
    return observed


def _run(session: Any, feed: Feed) -> Run:
    try:
        first, second = session.run(None, feed), session.run(None, feed)
    except Exception as error:
        return str(error)
    return list(first) if agree(first, second) else "the outputs are random"


def tolerance_for(feed: Feed) -> float:
    """Return the tolerance for a run. The runtime rounds float16 only where it has to."""
    is_half = any(array.dtype == np.float16 for array in feed.values())
    return HALF_TOLERANCE if is_half else TOLERANCE


def agree(expected: Any, actual: Any, tolerance: float = TOLERANCE) -> bool:
    """Return whether two outputs, or lists or maps of them, are the same but for rounding."""
    if type(expected) is not type(actual):
        return False
    if isinstance(expected, dict):
        return agree(list(expected.items()), list(actual.items()), tolerance)
    if isinstance(expected, list | tuple):
        pairs = zip(expected, actual, strict=False)
        return len(expected) == len(actual) and all(agree(*pair, tolerance) for pair in pairs)
    want, got = np.asarray(expected), np.asarray(actual)
    if (want.dtype, want.shape) != (got.dtype, got.shape):
        return False
    if want.dtype.kind != "f":
        return bool(np.array_equal(want, got))
    largest = float(np.abs(want[np.isfinite(want)]).max(initial=1))
    limit = largest * (HALF_TOLERANCE if want.dtype == np.float16 else tolerance)
    return bool(np.allclose(got, want, rtol=0, atol=limit, equal_nan=True))
