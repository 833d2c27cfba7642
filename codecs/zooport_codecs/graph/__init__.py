"""The in-memory graph that represents the nets of every format."""

from zooport_codecs.graph.composite import COMPOSITE, fuse, inline, inline_composites
from zooport_codecs.graph.net import Dim, Graph, Net, Node, Shape, Value
from zooport_codecs.graph.tensor import Array, ArrayTensor, StringTensor, Tensor

__all__ = [
    "COMPOSITE",
    "Array",
    "ArrayTensor",
    "Dim",
    "Graph",
    "Net",
    "Node",
    "Shape",
    "StringTensor",
    "Tensor",
    "Value",
    "fuse",
    "inline",
    "inline_composites",
]
