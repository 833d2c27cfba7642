"""Replacing a node by the body of the function that defines its operator."""

from __future__ import annotations

from onnx import FunctionProto, ModelProto, TypeProto

from zooport.dialects.onnx.constants import literal
from zooport.migrations.onnx.facts import node_proto
from zooport.migrations.onnx.functions import all_nodes, bind, reference
from zooport.migrations.onnx.schemas import Schema
from zooport.migrations.onnx.site import Site
from zooport_codecs.errors import ModelError
from zooport_codecs.formats.onnx.decode import from_proto
from zooport_codecs.formats.onnx.opsets import opset
from zooport_codecs.graph import Graph, Value

# The operators whose bodies may be used, each with its first such version. A test holds each
# against ONNX Runtime, with broadcasting, sizes of 0 and 1, and badly conditioned values.
TRUSTED_BODIES = {
    "BlackmanWindow": 17,
    "CastLike": 15,
    "CausalConvWithState": 27,
    "CenterCropPad": 18,
    "GeGLU": 29,
    "Gelu": 20,
    "GreaterOrEqual": 12,
    "GroupNormalization": 21,
    "HammingWindow": 17,
    "HannWindow": 17,
    "HardSwish": 14,
    "LessOrEqual": 12,
    "LinearAttention": 27,
    "MeanVarianceNormalization": 29,
    "Mish": 18,
    "NegativeLogLikelihoodLoss": 12,
    "RMSNormalization": 23,
    "Range": 11,
    "ReduceL1": 18,
    "ReduceL2": 18,
    "ReduceLogSum": 18,
    "ReduceSumSquare": 18,
    "Relu": 14,
    "SequenceMap": 17,
    "SoftmaxCrossEntropyLoss": 12,
    "SpaceToDepth": 28,
    "SwiGLU": 28,
    "Swish": 24,
    "ThresholdedRelu": 10,
}


def has_trusted_body(schema: Schema) -> bool:
    first = TRUSTED_BODIES.get(schema.native.name)
    return first is not None and first <= schema.since and schema.has_body


def inline_body(site: Site) -> None:
    """Replace the root with the nodes of its operator's function body."""
    node, body = site.root, _body(site)
    written_for = opset(body.extras) or site.schema.since
    bind(body, {**site.schema.defaults, **node.attrs})
    for graph in body.walk():
        for value in graph.values():
            value.name = site.name_for(value.name)
    for inner in all_nodes(body):
        site.facts.opsets[inner] = written_for
    for index, formal in enumerate(body.inputs):
        for reader, position in list(formal.uses):
            reader.set_input(position, node.input(index))

    results, body.outputs = body.outputs, ()
    site.graph.detach(node)
    for result, actual in zip(results, filter(None, node.outputs), strict=False):
        assert result.producer is not None
        result.producer.set_output(result.producer.outputs.index(result), actual)
        result.redirect(actual)
    _move_in(site, body, {value for value in node.outputs if value})
    site.hand_on_name()


def _move_in(site: Site, body: Graph, results: set[Value]) -> None:
    """Move the nodes that `results` need, with constants as initializers: any opset has those."""
    for inner in reversed(body.nodes):
        if not any(value in results or value.is_used for value in inner.outputs if value):
            body.remove(inner)
    for inner in body.nodes:
        body.detach(inner)
        tensor = literal(inner)
        if tensor is None or inner.output in results:
            site.add(inner)
        else:
            value = site.declare(inner.output)
            value.const, value.dtype, value.shape = tensor, tensor.dtype, tensor.shape


def _type_of(site: Site, value: Value | None) -> TypeProto:
    if value is None:
        return TypeProto()
    return site.known(site.facts.type(value), f"the type of {value.name!r} is unknown")


def _body(site: Site) -> Graph:
    """Return the newest body of the root's operator that the target allows, or else the oldest."""
    native, node = site.schema.native, site.root
    fixed = native.function_opset_versions
    versions = fixed or native.context_dependent_function_opset_versions
    version = max((n for n in versions if n <= site.target), default=min(versions))
    if fixed:
        data = native.get_function_with_opset_version(version)
    else:
        site.require(not any(map(reference, node.attrs.values())), "it has a parameter")
        types = [_type_of(site, value) for value in node.inputs]
        try:
            data = native.get_context_dependent_function_with_opset_version(
                version,
                node_proto(node).SerializeToString(),
                [proto.SerializeToString() for proto in types],
            )
        except Exception as error:  # the builders are native code, with errors of many classes
            site.decline(f"ONNX cannot write it out: {error}")
    function = FunctionProto.FromString(data)
    site.require(function.node, "ONNX cannot write it out for these types and attributes")
    names = [name for name, value in zip(function.output, node.outputs, strict=False) if value]
    function.output[:] = names  # a body need not define the others
    try:
        return from_proto(ModelProto(functions=[function])).others[0]
    except ModelError as error:
        site.decline(f"its definition is not complete: {error}")
