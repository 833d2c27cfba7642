"""Made-up inputs for an ONNX net, for callers other than the verifier."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zooport.dialects.onnx.ports import input_ports, open_inputs
from zooport.dialects.runtime import RunError, Runtime
from zooport.options import ModelOptions
from zooport.verify.inputs.guesses import Inputs
from zooport.verify.inputs.recipes import Feed
from zooport.verify.onnx import evidence
from zooport_codecs.graph import Array, Net


def candidates(
    net: Net, options: ModelOptions, given: Mapping[str, Array] | None = None
) -> list[list[Feed]]:
    """Return each set of inputs as the feeds to try in turn, or raise NoInputError.

    Feeds are small and pickle. With `given` arrays there is one set, which makes up the rest.
    """
    found = {value.name: evidence.gather(value) for value in open_inputs(net)}
    return Inputs(input_ports(net), found, options, given).candidates()


def made_up_inputs(
    runtime: Runtime, sets: Sequence[Sequence[Feed]], count: int
) -> Iterator[dict[str, Any]]:
    """Yield `count` different inputs that `runtime` accepts, from `sets` as `candidates` gives.

    This runs the model, so call it in the runtime's process. It raises RunError if none fits.
    """
    accepted, refusals = [], []
    for feeds in sets:
        for feed in feeds:
            try:
                outputs = runtime.run(feed.make())
            except RunError as error:
                refusals.append(error)
                continue
            if all(map(_is_free_of_nan, outputs.values())):
                accepted.append(feed)
                break
    if not accepted:
        raise refusals[0] if refusals else RunError("it returns NaN on the inputs tried")
    for seed in range(count):
        yield replace(accepted[seed % len(accepted)], seed=seed).make()


def _is_free_of_nan(value: Any) -> bool:
    return not (isinstance(value, np.ndarray) and value.dtype.kind == "f" and np.isnan(value).any())
