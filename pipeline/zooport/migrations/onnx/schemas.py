"""The schemas of the standard operators, as the installed `onnx` defines them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

from onnx import defs, helper

from zooport_codecs.graph import Node, Value

NEWEST = defs.onnx_opset_version()


class Formal(NamedTuple):
    """A formal input or output of an operator."""

    name: str
    types: frozenset[str]
    type_variable: str | None  # such as "T"; operands that share one have the same type
    required: bool


@dataclass(frozen=True, eq=False)
class Schema:
    """An OpSchema as plain data, since the native one rebuilds each field on every access."""

    native: Any  # the OpSchema, whose type stub lacks all that concerns functions
    since: int
    deprecated: bool
    defaults: dict[str, Any]  # of every attribute; None where there is none
    inputs: Sequence[Formal]
    outputs: Sequence[Formal]
    min_inputs: int
    max_inputs: int
    max_outputs: int

    @property
    def has_body(self) -> bool:
        return bool(self.native.has_function or self.native.has_context_dependent_function)

    def operands(self, node: Node) -> Iterator[tuple[Formal, Value]]:
        """Yield each input and output of `node` with its formal. The last formal may repeat."""
        for formals, values in ((self.inputs, node.inputs), (self.outputs, node.outputs)):
            for index, value in enumerate(values):
                if formals and value is not None:
                    yield formals[min(index, len(formals) - 1)], value


@cache
def schema(op: str, opset: int) -> Schema | None:
    """Return the version of `op` that is in force at `opset`."""
    try:
        native = defs.get_schema(op, opset)
    except defs.SchemaError:
        return None
    if native.since_version != opset:
        return schema(op, native.since_version)
    return Schema(
        native,
        native.since_version,
        native.deprecated,
        {name: _default(attribute) for name, attribute in native.attributes.items()},
        list(map(_formal, native.inputs)),
        list(map(_formal, native.outputs)),
        native.min_input,
        native.max_input,
        native.max_output,
    )


def bare_schema(defaults: Mapping[str, Any]) -> Schema:
    """Return a schema for an operator that ONNX does not define. It has only `defaults`."""
    return Schema(None, 1, False, dict(defaults), (), (), 0, 0, 0)


def _default(attribute: defs.OpSchema.Attribute) -> Any:
    proto = attribute.default_value
    value = helper.get_attribute_value(proto) if proto.type else None
    if isinstance(value, list):
        return [item.decode() if isinstance(item, bytes) else item for item in value]
    return value.decode() if isinstance(value, bytes) else value


def _formal(parameter: defs.OpSchema.FormalParameter) -> Formal:
    variable = parameter.type_str if parameter.is_homogeneous else None
    required = parameter.option == defs.OpSchema.FormalParameterOption.Single
    return Formal(parameter.name, frozenset(parameter.types), variable, required)


@cache
def changes(op: str, start: int, target: int) -> tuple[int, ...]:
    """Return the opsets at which `op` changes or appears, in order from `start` to `target`."""
    between = range(start + 1, target + 1) if start < target else range(start, target, -1)
    return tuple(n for n in between if (found := schema(op, n)) and found.since == n)


@cache
def narrows(old: Schema, new: Schema) -> bool:
    """Return whether some types of operands that `old` takes may be wrong for `new`."""
    pairs = [
        *zip(old.inputs, new.inputs, strict=False),
        *zip(old.outputs, new.outputs, strict=False),
    ]
    if any(before.types - after.types for before, after in pairs):
        return True
    # Two operands whose types were independent may now have to agree.
    for (old_a, new_a), (old_b, new_b) in combinations(pairs, 2):
        were_free = old_a.type_variable != old_b.type_variable
        are_tied = new_a.type_variable == new_b.type_variable
        if were_free and are_tied and max(len(new_a.types), len(new_b.types)) > 1:
            return True
    return False
