"""Checking a converted node against the schema of its new opset."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from zooport.migrations.onnx.schemas import Formal, Schema
from zooport.migrations.onnx.site import Site
from zooport_codecs.graph import Value

# These attributes concern only types that the versions without them do not take.
_FOR_NEWER_TYPES = frozenset({"saturate", "round_mode"})


def fit_signature(site: Site, schema: Schema) -> None:
    """Drop the attributes that `schema` lacks and that do nothing; decline for anything else."""
    node = site.root
    extra = [name for name in node.attrs if name not in schema.defaults]
    for name in extra:
        site.require(_does_nothing(site, name), f"that opset has no attribute {name!r}")
    _check_count(site, "input", node.inputs, schema.max_inputs, site.schema.inputs)
    _check_count(site, "output", node.outputs, schema.max_outputs, site.schema.outputs)
    for index, formal in enumerate(schema.inputs):
        site.require(node.input(index) or not formal.required, f"that opset needs {formal.name!r}")
    site.require(
        len(node.inputs) >= schema.min_inputs, f"that opset needs {schema.min_inputs} inputs"
    )
    site.drop(*extra)
    del node.inputs[schema.max_inputs :], node.outputs[schema.max_outputs :]


def _check_count(
    site: Site, side: str, values: Sequence[Value | None], most: int, formals: Sequence[Formal]
) -> None:
    """Decline if any of `values` beyond the first `most` is present."""
    for index in range(most, len(values)):
        name = formals[index].name if index < len(formals) else str(index)
        site.require(values[index] is None, f"that opset has no {side} {name!r}")


def _does_nothing(site: Site, name: str) -> bool:
    if name in _FOR_NEWER_TYPES:
        return True
    value, default = site.attr(name), site.schema.defaults.get(name)
    if name == "dilations":
        return all(step == 1 for step in value)
    return bool(_rounded(value) == _rounded(default))


def _rounded(value: Any) -> Any:
    return float(np.float32(value)) if isinstance(value, float) else value


def fit_types(site: Site, schema: Schema) -> bool:
    """Decline for types that `schema` does not take. Return whether all of them were known."""
    tied: dict[str, str] = {}
    all_known = True
    for formal, value in schema.operands(site.root):
        name = site.facts.type_name(value)
        if name is None:
            all_known = all_known and len(formal.types) == 1
            continue
        site.require(name in formal.types, f"that opset does not take {name} for {formal.name!r}")
        if formal.type_variable is not None:
            other = tied.setdefault(formal.type_variable, name)
            site.require(other == name, f"that opset does not take both {other} and {name}")
    return all_known
