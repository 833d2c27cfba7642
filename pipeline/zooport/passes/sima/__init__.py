"""Rules that make SiMa's own fused operators, in nets that are neither calibrated nor quantised."""

from __future__ import annotations

from typing import Any

from zooport.dialects.sima.dialect import SimaDialect, SimaMatch
from zooport.passes import PassSet
from zooport.passes.sima.merge import merged
from zooport.rewrite import Replacement, op, rule
from zooport_codecs.formats.sima.references import known_keys
from zooport_codecs.graph import Node, dtypes


@rule(op("relu|clip", op("conv_add_activation", ..., name="conv")))
def fuse_activation_into_conv(m: SimaMatch, conv: Node) -> Replacement:
    """Make a relu or clip the activation of the convolution before it."""
    return _with_activation(m, conv, "activ")


@rule(op("relu|clip", op("add_activation", ..., name="add")))
def fuse_activation_into_add(m: SimaMatch, add: Node) -> Replacement:
    """Make a relu or clip the activation of the add before it."""
    return _with_activation(m, add, "activation")


@rule(op("concat", op("tuple", ..., name="parts")))
def fuse_tuple_into_concat(m: SimaMatch, parts: Node) -> Replacement:
    """Concatenate values without making a tuple of them."""
    attrs = {"op": "tuple_concat", "tuple": _fields(m, parts), "concat": _fields(m, m.root)}
    return merged(m, parts, "tuple_concat", attrs)


def _with_activation(m: SimaMatch, first: Node, key: str) -> Replacement:
    m.require(_fields(m, first).get(key) is None, "there is an activation already")
    activation = {"activation": m.root.op, **_fields(m, m.root)}
    m.require(dtypes.is_float(str(activation.get("scalar_type"))), "the values are not floats")
    return merged(m, first, first.op, {**first.attrs, key: activation})


def _fields(m: SimaMatch, node: Node) -> dict[str, Any]:
    """Return the attributes without their tag. Decline if one is unknown, as it could matter."""
    m.require("quant" not in node.attrs, "a node is quantised")
    is_known = node.attrs.keys() <= known_keys("attrs", node.attrs).keys()
    m.require(node.attrs.get("op") == node.op and is_known, "a node has unknown attributes")
    return {key: item for key, item in node.attrs.items() if key != "op"}


PASSES = PassSet(
    [fuse_activation_into_conv, fuse_activation_into_add, fuse_tuple_into_concat], SimaDialect
)
