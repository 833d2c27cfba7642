"""Correcting the shapes that a file declares, so that they do no harm in the rewritten graph.

A declared shape is only a claim, and is often that of the exporter's example. Runtimes and ONNX's
checker believe it all the same, and infer from it. In a simpler graph their inference reaches
further, so a claim that was harmless in the source could give wrong numbers or an error.
"""

from __future__ import annotations

from collections.abc import Collection

from zooport.dialects.onnx.shapes.annotations import set_shape
from zooport.dialects.onnx.shapes.inference import Inference
from zooport.dialects.onnx.shapes.sizes import Size, Sizes, symbols
from zooport_codecs.formats.onnx.opsets import standard
from zooport_codecs.graph import COMPOSITE, Dim, Graph, Node, Value
from zooport_codecs.graph.names import is_foreign_body


class Claims:
    """A check of declared shapes against inferred ones.

    `read_outputs` are the outputs that nodes already read in the source.
    """

    def __init__(self, main: Graph, inference: Inference, read_outputs: Collection[Value]) -> None:
        self._main, self._inference, self._read_outputs = main, inference, read_outputs
        self._input_symbols = inference.symbols_of(main.inputs)
        self._meanings: dict[str, Size] = {}  # a name stands for the first size that has it
        self._negative: set[Size] = set()  # the sizes that inputs declare as -1
        for value in main.inputs:
            for dim, size in zip(value.shape or (), self._shape(value) or (), strict=False):
                if isinstance(dim, str):
                    self._meanings.setdefault(dim, size)
                elif dim is not None and dim < 0:
                    self._negative.add(size)

    def settle(self) -> None:
        """Isolate the declared shapes of outputs, and drop the unproven ones of inner values."""
        interface = [value for graph in self._main.walk() for value in _binding_outputs(graph)]
        for value in interface:
            if value.shape is not None and value.producer and value in self._inference.known:
                self._settle_output(value)
        kept = set(interface)
        for value in self._inference.known:
            if value.shape is not None and value not in kept and _is_inferable(value.producer):
                self._keep_proven(value)
        for graph in self._main.walk():
            for node in graph.nodes:
                if node.op == "Attention" and _is_inferable(node):
                    self._declare_width(node.input(2))

    def _declare_width(self, values: Value | None) -> None:
        """Declare the width of an Attention's V. ONNX's inference takes an unknown one for 0."""
        if values is None or values.producer is None or values.is_output:
            return
        facts = self._inference.facts(values)
        if facts.shape is not None and len(facts.shape) == 3 and isinstance(facts.shape[2], int):
            values.dtype = facts.dtype
            set_shape(values, (*(values.shape or (None, None))[:2], facts.shape[2]))

    def _shape(self, value: Value) -> Sizes | None:
        return self._inference.facts(value).shape

    def _is_proven(self, dim: Dim, size: Size) -> bool:
        if isinstance(dim, str):
            return self._meanings.setdefault(dim, size) == size
        return dim is None or dim == size

    def _keep_proven(self, value: Value) -> None:
        declared, shape = value.shape or (), self._shape(value)
        if shape is None or len(shape) != len(declared):
            set_shape(value, None)
            return
        pairs = zip(declared, shape, strict=True)
        proven = tuple(dim if self._is_proven(dim, size) else None for dim, size in pairs)
        if proven != declared:
            set_shape(value, proven)

    def _settle_output(self, value: Value) -> None:
        shape = self._shape(value)
        assert value.graph is not None
        if shape is not None and not is_foreign_body(value.graph):
            self._correct(value, shape)
        declared = value.shape or ()
        if shape is None or len(shape) != len(declared):
            is_doubtful = value not in self._read_outputs
        else:
            pairs = zip(declared, shape, strict=True)
            unproven = [(dim, size) for dim, size in pairs if not self._is_proven(dim, size)]
            is_wrong = any(self._is_too_narrow(dim, size) for dim, size in unproven)
            is_doubtful = is_wrong or (bool(unproven) and value not in self._read_outputs)
        if is_doubtful and value.uses:
            _put_behind_identity(value)

    def _correct(self, value: Value, shape: Sizes) -> None:
        """Correct the declared sizes that no run can have, as the checker may now see them."""
        declared = value.shape or ()
        if len(declared) != len(shape):
            corrected = tuple(size if isinstance(size, int) else None for size in shape)
            set_shape(value, corrected)
        elif (sizes := tuple(map(self._corrected_size, declared, shape))) != declared:
            set_shape(value, sizes)

    def _corrected_size(self, dim: Dim, size: Size) -> Dim:
        if not isinstance(dim, int):
            return dim
        if isinstance(size, int):
            return size
        # The checker computes with an input's -1 as if it were a length.
        if self._negative and not (dim < 0 and size in self._negative):
            return None
        return dim

    def _is_too_narrow(self, dim: Dim, size: Size) -> bool:
        """Return whether the unproven `dim` is likely to be wrong in some run."""
        if not isinstance(dim, str):
            return dim is not None and dim >= 0
        both = [*symbols(size), *symbols(self._meanings[dim])]
        return not isinstance(size, int) and self._input_symbols.issuperset(both)


def _binding_outputs(graph: Graph) -> tuple[Value, ...]:
    """Return the outputs of `graph` whose declared shapes a caller or a runtime relies on."""
    owner = graph.parent
    if owner is None or is_foreign_body(graph):
        return graph.outputs
    if owner.op == "Loop":  # after no trips, these give the shapes of the stacked results
        return graph.outputs[len(graph.inputs) - 1 :]
    return () if owner.op == "If" or owner.domain == COMPOSITE else graph.outputs


def _is_inferable(node: Node | None) -> bool:
    """Return whether a runtime can work out the node's shapes, and so needs no declaration."""
    return node is not None and not standard(node.domain)


def _put_behind_identity(output: Value) -> None:
    """Make the readers of `output` read a value with no declared shape, and `output` copy it."""
    producer, graph = output.producer, output.graph
    assert producer is not None and graph is not None
    twin = Value(f"{output.name}_inner", output.dtype)
    producer.set_output(producer.outputs.index(output), twin)
    output.redirect(twin)
    graph.add(Node("Identity", [twin], [output]), at=producer)
