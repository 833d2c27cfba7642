"""Asking LiteRT for the shape of every tensor. This runs in `zooport.isolation`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zooport.dialects.runtime import LoadError, brief

_NODE_NUMBER = re.compile(r"Node number (\d+)")


class Call(NamedTuple):
    """One entry point, with a shape for each input by the number of its tensor."""

    signature: str | None
    subgraph: int
    shapes: Mapping[int, tuple[int, ...]]


class Observation(NamedTuple):
    shapes: dict[tuple[int, int], tuple[int, ...]]  # by the numbers of subgraph and tensor
    failure: str = ""
    failed_at: tuple[int, int] | None = None  # the numbers of subgraph and operator


def observe(path: Path, calls: Sequence[Call], must_run: bool) -> Observation:
    """Return the shapes that follow from `calls`. With `must_run`, also run the model.

    Shapes that operators compute from data are known only after a run.
    """
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES  # a delegate hides inner tensors
    try:
        interpreter = Interpreter(str(path), num_threads=1, experimental_op_resolver_type=kernels)
    except (RuntimeError, ValueError) as error:
        raise LoadError(brief(error)) from None
    for call in calls:
        try:
            _call(interpreter, call, must_run)
        except (RuntimeError, ValueError) as error:
            numbers = _NODE_NUMBER.findall(str(error))  # the outermost operator comes last
            place = (call.subgraph, int(numbers[-1])) if numbers else None
            return Observation(_shapes(interpreter), brief(error) or "it failed", place)
    return Observation(_shapes(interpreter))


def _call(interpreter: Any, call: Call, must_run: bool) -> None:
    if call.subgraph:  # only a signature reaches it, and only by running
        runner = interpreter.get_signature_runner(call.signature)
        inputs = runner.get_input_details().items()
        runner(**{name: _ones(details, call) for name, details in inputs})
        return
    for number, shape in call.shapes.items():
        interpreter.resize_tensor_input(number, np.array(shape, np.int32))
    interpreter.allocate_tensors()
    if must_run:
        for details in interpreter.get_input_details():
            interpreter.set_tensor(details["index"], _ones(details, call))
        interpreter.invoke()


def _ones(details: Mapping[str, Any], call: Call) -> Any:
    return np.ones(call.shapes[details["index"]], details["dtype"])


def _shapes(interpreter: Any) -> dict[tuple[int, int], tuple[int, ...]]:
    return {
        (subgraph, details["index"]): tuple(details["shape"].tolist())
        for subgraph in range(interpreter.num_subgraphs())
        for details in interpreter.get_tensor_details(subgraph)
    }
