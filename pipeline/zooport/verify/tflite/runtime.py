"""The LiteRT interpreter. It can corrupt its heap on a bad model, so call `run` in isolation."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

from zooport_codecs.errors import import_extra
from zooport_codecs.graph import Array

# The kernels that users get come first. The two differ by more than any pass may change.
KERNELS = {"default": "AUTO", "builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES"}


class Call(NamedTuple):
    signature: str | None  # None for the first subgraph, whose inputs go by position
    feeds: list[tuple[str, Array]]


class Result(NamedTuple):
    outputs: list[tuple[str, Array]]
    interface: list[str]
    error: str = ""


def run(path: str, kernels: str, calls: Sequence[Call]) -> list[Result]:
    """Make the calls in order on one interpreter, so that variables carry over."""
    litert = import_extra("ai_edge_litert.interpreter", "tflite", "Verifying TFLite")
    resolver = getattr(litert.OpResolverType, KERNELS[kernels])
    interpreter = litert.Interpreter(path, num_threads=1, experimental_op_resolver_type=resolver)
    results = []
    for call in calls:
        try:
            invoke = _first_subgraph if call.signature is None else _signature
            results.append(invoke(interpreter, call))
        except (RuntimeError, ValueError) as error:
            results.append(Result([], [], brief(error)))
    return results


def brief(error: Exception) -> str:
    """The interpreter's message on one line. It may repeat itself for every tensor."""
    return textwrap.shorten(str(error), 200, placeholder=" ...") or "the interpreter failed"


def _first_subgraph(interpreter: Any, call: Call) -> Result:
    inputs = interpreter.get_input_details()
    for details, (_, array) in zip(inputs, call.feeds, strict=True):
        interpreter.resize_tensor_input(details["index"], array.shape)
    interpreter.allocate_tensors()
    for details, (_, array) in zip(inputs, call.feeds, strict=True):
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    outputs = interpreter.get_output_details()
    arrays = [(details["name"], interpreter.get_tensor(details["index"])) for details in outputs]
    return Result(arrays, list(map(_describe, [*inputs, *outputs])))


def _signature(interpreter: Any, call: Call) -> Result:
    runner = interpreter.get_signature_runner(call.signature)
    arrays = sorted(runner(**dict(call.feeds)).items())
    ends = [*runner.get_input_details().values(), *runner.get_output_details().values()]
    return Result(arrays, list(map(_describe, ends)))


def _describe(details: dict[str, Any]) -> str:
    quant = details["quantization_parameters"]
    return (
        f"{details['name']!r} {details['dtype'].__name__} "
        f"with scale {quant['scales'].tolist()} and zero point {quant['zero_points'].tolist()}"
    )
