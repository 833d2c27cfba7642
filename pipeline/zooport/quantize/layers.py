"""Finding the layers of a net that can be quantised."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.dialects.onnx.exclusion import excluding, is_large_weight
from zooport.passes.onnx.weights.selection import constants, objection_to, readers_of
from zooport.rewrite.editor import Declined
from zooport_codecs.formats.onnx.tensors import CODES
from zooport_codecs.graph import Array, Node, Tensor, Value, derived, dtypes

# Other operators whose weights have channels, by operator and input, with the channels' axis.
_OTHER_CHANNELS = {
    ("ConvTranspose", 1): 0,
    **{(op, index): 1 for op in ("LSTM", "GRU", "RNN") for index in (1, 2)},
}
_QUANTIZED_OPS = frozenset(
    {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"}
    | {"MatMulInteger", "ConvInteger", "QLinearMatMul", "QLinearConv"}
    | {"MatMulNBits", "MatMulBnb4", "MatMulIntegerToFloat", "DynamicQuantizeMatMul"}
    | {"QAttention", "QGemm", "DynamicQuantizeLSTM", "GatherBlockQuantized"}
)
_WEIGHT_INTEGERS = frozenset({"int8", "uint8", "int4", "uint4"})
_WIDENING = frozenset({"Cast", "Gather", "BitwiseAnd"})  # the first readers of an integer weight
_FLOAT16_PEAKS = (0.01, 65504.0)  # below the first, most of a weight would be subnormal


class Kind(StrEnum):
    """What a layer does with its weight. The values are recorded in headers."""

    PRODUCT = "matrix product"
    CONVOLUTION = "convolution"
    TABLE = "table"
    WEIGHT = "weight"  # of another kind of layer, or of several kinds
    CONSTANT = "constant"  # a large one that has no channels, such as added positions


@dataclass(frozen=True)
class Use:
    """One use of a layer's weight: `node` and its `bias` take `input` to `result`."""

    node: Node
    input: Value
    result: Value
    bias: Array | None = None


@dataclass(frozen=True, eq=False)
class Layer:
    """A weight with all its uses, which get the same precision so that it is stored once."""

    name: str
    kind: Kind
    weight: Value
    tensor: Tensor
    channel: int  # the axis of the weight that has an index for each output
    fits_float16: bool
    uses: tuple[Use, ...] = ()

    @property
    def depth(self) -> int:
        """Return the number of weights for each output."""
        return self.tensor.size // self.tensor.shape[self.channel]

    @property
    def is_grouped(self) -> bool:
        return any(use.node.attrs.get("group", 1) != 1 for use in self.uses)

    def matrix(self) -> Array:
        """Return the weight of a product or a convolution, with a column for each output."""
        weights = self.tensor.numpy().astype(np.float32, copy=False)
        return weights if self.channel else weights.reshape(len(weights), -1).T


@dataclass
class FoundLayers:
    """The layers of a net, the weights that stay as they are, and the globs that matched."""

    layers: list[Layer]
    left_alone: dict[str, str]  # the reason for each weight
    matched_globs: set[str]


def is_quantized(onnx: OnnxDialect) -> bool:
    """Return whether the net has a quantised operator, or stores most weights as integers."""
    if any(node.op in _QUANTIZED_OPS for graph in onnx.net.walk() for node in graph.nodes):
        return True
    integers = floats = 0
    for value, tensor in constants(onnx):
        if dtypes.is_float(tensor.dtype):
            floats += tensor.size
        elif tensor.dtype in _WEIGHT_INTEGERS and any(x.op in _WIDENING for x in value.consumers):
            integers += tensor.size
    return integers > floats


def widen_half_weights(onnx: OnnxDialect, exclude: tuple[str, ...]) -> None:
    """Replace each Cast of a 16-bit weight by a float32 constant, so that its layer is found."""
    graph = onnx.net.graph
    for node in graph.nodes:
        if node.op != "Cast" or node.attrs.get("to") != CODES["float32"] or onnx.domain(node):
            continue
        half = node.input(0)
        tensor = onnx.constant(half) if half else None
        if half is None or tensor is None or tensor.dtype not in ("float16", "bfloat16"):
            continue
        value, wide = node.output, derived.elementwise(np.asarray, "float32", tensor)
        is_excluded = excluding(exclude, value) or excluding(exclude, half)
        if _is_candidate(value, wide) and not (value.is_exposed or is_excluded):
            graph.remove(node)
            value.const, value.dtype, value.shape = wide, wide.dtype, wide.shape
            graph.declare(value)


def find_layers(onnx: OnnxDialect, exclude: tuple[str, ...], for_tflite: bool) -> FoundLayers:
    """Return the layers of the main graph in order, and the reasons to leave others alone."""
    found = FoundLayers([], {}, set())
    for value, tensor in constants(onnx):
        if not _is_candidate(value, tensor, for_tflite):
            continue
        readers = readers_of(onnx, value, tensor)
        globs = excluding(exclude, value, (node for node, _ in readers))
        found.matched_globs.update(globs)
        try:
            if objection := objection_to(onnx, value, globs):
                raise Declined(objection)
            found.layers.append(_layer(onnx, value, tensor, readers))
        except Declined as reason:
            found.left_alone[value.name] = str(reason)
    places = {node: place for place, node in enumerate(onnx.net.graph.nodes)}
    found.layers.sort(key=lambda layer: min(places[node] for node in layer.weight.consumers))
    return found


def _is_candidate(value: Value, tensor: Tensor, for_tflite: bool = False) -> bool:
    """Return whether `value` is a large weight, or the weight of a convolution.

    Small convolutions count, since one in floats would break a chain of integer ones. In TFLite
    that holds for products as well.
    """
    chained = ("Conv", "Gemm", "MatMul") if for_tflite else ("Conv",)
    is_kernel = any(node.op in chained and index == 1 for node, index in value.uses)
    is_small_kernel = is_kernel and tensor.dtype == "float32" and tensor.size > 0
    return bool(value.uses) and (is_large_weight(tensor) or is_small_kernel)


def _layer(
    onnx: OnnxDialect, value: Value, tensor: Tensor, readers: dict[tuple[Node, int], int | None]
) -> Layer:
    """Return the layer of the weight `value`, or raise Declined."""
    # The samples may never enter a branch, so its error would go unmeasured.
    is_nested = any(node.graph and node.graph.parent for node, _ in readers)
    if is_nested or any(node.graph is not onnx.net.graph for node in value.consumers):
        raise Declined("a nested graph or a function reads it")
    peak = float(np.max([np.abs(_numbers(block, tensor)).max() for block in tensor.blocks()]))
    if not peak <= np.finfo(np.float32).max:
        raise Declined("it holds NaN or infinity")
    fits_float16 = _FLOAT16_PEAKS[0] <= peak <= _FLOAT16_PEAKS[1]

    channels = [
        _OTHER_CHANNELS.get((node.op, index), axis) for (node, index), axis in readers.items()
    ]
    if not channels or channels[0] is None or None in channels:
        return Layer(value.name, Kind.CONSTANT, value, tensor, 0, fits_float16)
    channel = channels[0]
    classified = [_classify(onnx, node, index, tensor) for node, index in value.uses]
    kinds = {kind for kind, _ in classified}
    if len(kinds) > 1 or Kind.WEIGHT in kinds or len(set(channels)) > 1:
        return Layer(value.name, Kind.WEIGHT, value, tensor, channel, fits_float16)
    uses = tuple(use for _, use in classified if use is not None)
    name = uses[0].node.name or uses[0].node.output.name
    return Layer(name, kinds.pop(), value, tensor, channel, fits_float16, uses)


def _numbers(block: Array, tensor: Tensor) -> Array:
    """Return a block of `tensor` as floats of at least 32 bits."""
    numbers = block.view(dtypes.to_numpy(tensor.dtype))
    return numbers if numbers.itemsize >= 4 else numbers.astype(np.float32)


def _classify(onnx: OnnxDialect, node: Node, index: int, tensor: Tensor) -> tuple[Kind, Use | None]:
    """Return the kind of layer that `node` is, with `tensor` as its input `index`."""
    op, attrs, is_matrix = node.op, node.attrs, len(tensor.shape) == 2
    first, second = node.input(0), node.input(1)
    if onnx.domain(node) or first is None or second is None:
        return Kind.WEIGHT, None
    if (op, index) == ("Gather", 0) and is_matrix and attrs.get("axis", 0) in (0, -2):
        return Kind.TABLE, Use(node, second, node.output)
    if (op, index) == ("MatMul", 1) and is_matrix:
        return Kind.PRODUCT, _with_bias(onnx, Use(node, first, node.output), tensor.shape[1])

    is_plain = not attrs.get("transA") and attrs.get("alpha", 1) == attrs.get("beta", 1) == 1
    if op in ("Gemm", "Conv") and index == 1 and is_plain:
        channel = 1 if op == "Gemm" and not attrs.get("transB") else 0
        bias = _vector(onnx, node.input(2), tensor.shape[channel], max_rank=2)
        if bias is not None or node.input(2) is None:
            kind = Kind.PRODUCT if op == "Gemm" else Kind.CONVOLUTION
            return kind, Use(node, first, node.output, bias)
    return Kind.WEIGHT, None


def _with_bias(onnx: OnnxDialect, use: Use, width: int) -> Use:
    """Return the use of a MatMul together with the Add of its bias, if one follows."""
    add = sole_reader(onnx, use.result)
    if add is None or add.op != "Add":
        return use
    other = add.inputs[1] if add.inputs[0] is use.result else add.inputs[0]
    bias = _vector(onnx, other, width, max_rank=1)
    return use if bias is None else Use(use.node, use.input, add.output, bias)


def _vector(onnx: OnnxDialect, value: Value | None, width: int, max_rank: int) -> Array | None:
    """Return `value` as a vector, if it is a constant of `width` finite numbers."""
    tensor = onnx.constant(value) if value else None
    if tensor is None or tensor.shape not in ((width,), (1, width)) or len(tensor.shape) > max_rank:
        return None
    vector = tensor.numpy().astype(np.float32).ravel()
    return vector if np.isfinite(vector).all() else None


def sole_reader(onnx: OnnxDialect, value: Value) -> Node | None:
    """Return the standard node in the same graph that alone depends on `value`."""
    if len(value.uses) != 1 or value.is_exposed:
        return None
    [reader] = value.consumers
    return reader if reader.graph is value.graph and not onnx.domain(reader) else None
