"""A GGUF file as a graph of named constants, and the frame around them."""

from __future__ import annotations

from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats.containers.frame import Region, keep_frame
from zooport_codecs.formats.gguf.header import TensorInfo, read_header
from zooport_codecs.formats.gguf.types import BLOCKS, PLAIN
from zooport_codecs.formats.overlap import Overlap
from zooport_codecs.formats.source import SourceFile
from zooport_codecs.graph import Graph, Net, Value

_USUAL_ALIGNMENT = 32


def decode(file: SourceFile) -> Net:
    header = read_header(file)
    alignment = header.metadata.get("general.alignment", _USUAL_ALIGNMENT)
    if type(alignment) is not int or alignment <= 0:
        raise ModelError("its general.alignment is not a positive whole number")
    start = header.size + -header.size % alignment
    graph = Graph("", {"metadata": header.metadata})
    overlap, regions = Overlap(file), []
    for info in header.tensors:
        try:
            region = _region(info, file, start + info.offset)
        except ModelError as error:
            raise ModelError(f"the tensor {info.name!r}: {error}", kind=error.kind) from None
        overlap.count(region.size)
        graph.declare(region.value)
        regions.append(region)
    net = Net("gguf", graph, extras={"version": header.version})
    keep_frame(net, file, regions)
    return net


def _region(info: TensorInfo, file: SourceFile, offset: int) -> Region:
    """Return a tensor's place. A quantised one is the bytes of its rows, with a `quant`."""
    if info.type in PLAIN:
        tensor, quant = file.tensor(PLAIN[info.type], info.shape, offset), None
    elif info.type in BLOCKS:
        block = BLOCKS[info.type]
        *rows, length = info.shape or [1]
        if length % block.elements:
            raise ModelError(f"its rows of {length:,} are not whole blocks of {block.name}")
        tensor = file.tensor("uint8", [*rows, length // block.elements * block.size], offset)
        quant = {"type": block.name, "block_size": block.elements, "shape": info.shape}
    else:
        raise ModelError(f"its type, {info.type}, is unknown", kind=ErrorKind.UNKNOWN_VERSION)
    value = Value.constant(info.name, tensor)
    value.quant = quant
    return Region(value, offset, tensor.nbytes)
