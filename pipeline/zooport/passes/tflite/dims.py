"""Fixing the batch and the shapes of inputs. LiteRT infers the other shapes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from zooport.dialects.runtime import LoadError
from zooport.dialects.tflite.shapes import Call, observe
from zooport.options import ModelOptions
from zooport.passes import PassSet
from zooport.passes.resizing import Inference, Inputs, Resizer, in_runtime
from zooport.passes.resizing.built_in import Operators, Shapes
from zooport.passes.tflite.dims_variation import computes_shapes, varying_values
from zooport.rewrite import Dialect, Journal, Rewriter
from zooport.rewrite.rule import sweep_with_context
from zooport.verify.tflite import entries
from zooport_codecs.formats import write_net
from zooport_codecs.formats.tflite.tensors import Numbering
from zooport_codecs.graph import Graph, Net, Node, Shape, Value
from zooport_codecs.graph.clone import clone

# LiteRT takes only whole shapes, so the sizes that stay free are tried at these two.
_GUESSES = (64, 160)
_ALONG_LAST_AXIS = ("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION", "TOPK_V2")
_SHAPE_FIELDS = ("shape", "shape_signature")
_AXIS_OPERANDS = {"CUMSUM": 1, "REVERSE_V2": 1, "SPLIT_V": 2}


def _working_axes(node: Node) -> Sequence[int]:
    if node.op in _ALONG_LAST_AXIS:
        return [-1]
    if node.op == "CONCATENATION" and len(node.inputs) > 1:
        return [node.attrs.get("axis", 0)]
    axes = node.input(_AXIS_OPERANDS[node.op]) if node.op in _AXIS_OPERANDS else None
    return axes.const.numpy().ravel().tolist() if axes and axes.const else []


class _TfliteResizer(Resizer):
    runtime = "ai_edge_litert"
    operators = Operators(
        read_shapes=("SHAPE", "RANK"),
        reshape=("RESHAPE", "FULLY_CONNECTED"),
        resample=("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"),
        pool=("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"),
        spatial_axes=slice(1, 3),
        working_axes=_working_axes,
    )

    def __init__(self, net: Net, options: ModelOptions, journal: Journal) -> None:
        super().__init__(net, options, journal)
        self._graphs = [net.graph, *net.others]
        self._entries = entries(net)

    def entry_points(self) -> list[Inputs]:
        return [list(zip(e.inputs, e.input_values, strict=True)) for e in self._entries]

    def can_judge(self, inputs: Shapes) -> bool:
        return not any(None in shape for shape in inputs.values())

    def infer(self, inputs: Shapes, folder: Path) -> Inference:
        path = folder / "model.tflite"
        if not path.exists():
            write_net(clone(self.net), path)
        found = self._observe(path, inputs, _GUESSES[0])
        if found.failure:
            return found
        free = [value for value, shape in inputs.items() if None in shape]
        varying = varying_values(self._graphs, found.seen, ())
        following = varying_values(self._graphs, found.seen, free)
        other = self._observe(path, inputs, _GUESSES[1]).seen if free else {}
        batches = {inputs[value][:1] for value in free}
        for value, shape in found.seen.items():
            if value not in following:
                found.known[value] = shape
                continue
            # Two guesses may agree by chance, so only the batch is taken from them.
            is_batch = shape[:1] in batches and shape[:1] == other.get(value, ())[:1]
            certain = shape[:1] if is_batch and value not in varying else ()
            found.known[value] = (*certain, *[None] * (len(shape) - len(certain)))
        return found

    def declare(self, value: Value, shape: Shape, example: Shape) -> None:
        stored = _stored_shape(value)
        if shape == value.shape or (not shape and value.shape is None):
            return
        value.shape = shape
        value.extras = {k: v for k, v in value.extras.items() if k not in _SHAPE_FIELDS}
        if len(stored) == len(shape):  # the sizes that are used until a caller resizes an input
            default = [old if new is None else new for old, new in zip(stored, shape, strict=True)]
            if default != [1 if size is None else size for size in shape]:
                value.extras["shape"] = default

    def _observe(self, path: Path, inputs: Shapes, guess: int) -> Inference:
        numberings = {graph: Numbering(graph) for graph in self._graphs}
        calls = []
        for entry in self._entries:
            graph = next((v.graph for v in entry.input_values), None)
            if graph is not None:
                shapes = [_whole_shape(value, inputs, guess) for value in graph.inputs]
                numbered = dict(zip(numberings[graph].of(graph.inputs), shapes, strict=True))
                calls.append(Call(entry.name, self._graphs.index(graph), numbered))
        must_run = any(computes_shapes(node) for graph in self._graphs for node in graph.nodes)
        try:
            shapes_seen, failure, failed_at = in_runtime(observe, path, calls, must_run)
        except LoadError as error:
            return Inference(failure=str(error))
        found = Inference(failure=failure)
        for index, graph in enumerate(self._graphs):
            values = list(graph.values())
            if failure:  # the shapes from there on are still the file's
                values = _values_before(graph, failed_at, index)
            for value, number in zip(values, numberings[graph].of(values), strict=True):
                if (index, number) in shapes_seen:
                    found.seen[value] = shapes_seen[index, number]
        if failed_at is not None:
            nodes = self._graphs[failed_at[0]].nodes
            found.failed_node = next(iter(nodes[failed_at[1] :]), None)
        return found


def _stored_shape(value: Value) -> tuple[int, ...]:
    """Return the shape that the file gives a tensor, in which a free size has a number too."""
    sizes = value.extras.get("shape") or value.shape or ()
    return tuple(size if isinstance(size, int) else 1 for size in sizes)


def _whole_shape(value: Value, inputs: Shapes, guess: int) -> tuple[int, ...]:
    if value not in inputs:
        return _stored_shape(value)
    return tuple(size if isinstance(size, int) else guess for size in inputs[value])


def _values_before(graph: Graph, failed_at: tuple[int, int] | None, index: int) -> list[Value]:
    """Return the values of the subgraph `index` that the runtime reached before it failed."""
    if failed_at is None or failed_at[0] != index:
        return []
    results = [value for node in graph.nodes[: failed_at[1]] for value in node.outputs if value]
    return [*graph.inputs, *results]


@sweep_with_context
def fix_sizes(tflite: Dialect, options: ModelOptions, journal: Journal) -> int:
    """Give the inputs the sizes of --dim and input_shapes, and each tensor those that follow."""
    return _TfliteResizer(tflite.net, options, journal).run()


def _drive(rewriter: Rewriter[Dialect]) -> None:
    rewriter.run_once([fix_sizes])


PASSES = PassSet([fix_sizes], Dialect, _drive)
