"""ONNX's own inference, one node at a time, for the rarer operators.

Runtimes take their types from it, so those are right. Its shapes are not always what a runtime
computes, so they are used only for the operators that the tests compare with ONNX Runtime.
"""

from __future__ import annotations

from typing import Any

import onnx
from onnx import TensorProto, TypeProto, defs, helper, shape_inference

from zooport.dialects.onnx.shapes import sizes
from zooport.dialects.onnx.shapes.facts import MAX_ITEMS, Call, Facts, Unknown
from zooport_codecs.formats.onnx.tensors import CODES, DTYPES, write_embedded

TRUSTED_SHAPES = frozenset(
    {"AffineGrid", "Bernoulli", "BlackmanWindow", "CenterCropPad", "Compress", "Det"}
    | {"EyeLike", "GridSample", "HammingWindow", "HannWindow"}
    | {"MelWeightMatrix", "Multinomial", "NonMaxSuppression", "OneHot", "RandomNormal"}
    | {"RandomUniform", "ReverseSequence", "RoiAlign", "SpaceToDepth", "TensorScatter", "Unique"}
)


def infer(c: Call) -> list[Facts]:
    node = c.node
    if not defs.has(node.op, c.opset):
        raise Unknown
    inputs = [f"i{index}" if facts else "" for index, facts in enumerate(c.inputs)]
    outputs = [f"o{index}" if value else "" for index, value in enumerate(node.outputs)]
    plain: dict[str, Any] = {
        name: value
        for name, value in c.attrs.items()
        if isinstance(value, int | float | str | list)
    }
    if len(plain) < len(c.attrs):
        raise Unknown
    names: dict[sizes.Size, str] = {}
    given = {name: facts for name, facts in zip(inputs, c.inputs, strict=True) if facts}
    types = {name: _type(facts, names) for name, facts in given.items()}
    data = {}
    for name, facts in given.items():
        if facts.const is not None and facts.const.size <= MAX_ITEMS:
            data[name] = TensorProto(data_type=CODES[facts.const.dtype], dims=facts.const.shape)
            write_embedded(data[name], facts.const)
    proto = helper.make_node(node.op, inputs, outputs, **plain)
    schema, opsets = defs.get_schema(node.op, c.opset), [helper.make_opsetid("", c.opset)]
    try:
        found = shape_inference.infer_node_outputs(schema, proto, types, data, opset_imports=opsets)
    except (onnx.checker.ValidationError, shape_inference.InferenceError, RuntimeError) as error:
        raise Unknown from error
    symbols = {name: size for size, name in names.items()}
    results = [_facts(found.get(name, TypeProto()), symbols) for name in outputs]
    return results if node.op in TRUSTED_SHAPES else [Facts(facts.dtype) for facts in results]


def _type(facts: Facts, names: dict[sizes.Size, str]) -> TypeProto:
    if facts.dtype is None:
        raise Unknown
    shape = facts.shape and [
        size if isinstance(size, int) else names.setdefault(size, f"s{len(names)}")
        for size in facts.shape
    ]
    return helper.make_tensor_type_proto(CODES[facts.dtype], None if shape is None else [*shape])


def _facts(proto: TypeProto, symbols: dict[str, sizes.Size]) -> Facts:
    tensor = proto.tensor_type
    shape = tuple(
        sizes.as_length(dim.dim_value)
        if dim.HasField("dim_value")
        else symbols.get(dim.dim_param) or sizes.unknown()
        for dim in tensor.shape.dim
    )
    return Facts(DTYPES.get(tensor.elem_type), shape if tensor.HasField("shape") else None)
