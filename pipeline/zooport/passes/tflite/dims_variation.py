"""Finding the tensors of a TFLite net whose shapes may differ from one run to the next."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from zooport.passes.resizing.built_in import Shapes
from zooport_codecs.graph import Graph, Node, Value

# The operands whose elements decide the shape of the result.
_SHAPE_OPERANDS = {
    **dict.fromkeys(("FILL", "TRANSPOSE_CONV", "CONV_3D_TRANSPOSE", "SPLIT", "WHERE"), (0,)),
    **dict.fromkeys(("UNIQUE", "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "SKIP_GRAM"), (0,)),
    **dict.fromkeys(("RESHAPE", "BROADCAST_TO", "EXPAND_DIMS", "TILE", "TRANSPOSE"), (1,)),
    **dict.fromkeys(("PAD", "PADV2", "MIRROR_PAD", "ONE_HOT", "TOPK_V2", "RFFT2D"), (1,)),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "SPARSE_TO_DENSE"), (1,)),
    **dict.fromkeys(("MEAN", "SUM", "ARG_MAX", "ARG_MIN", "SEGMENT_SUM", "MULTINOMIAL"), (1,)),
    **{f"REDUCE_{kind}": (1,) for kind in ("MAX", "MIN", "PROD", "ANY", "ALL")},
    **{f"UNSORTED_SEGMENT_{kind}": (2,) for kind in ("MAX", "MIN", "PROD", "SUM")},
    **dict.fromkeys(("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "SCATTER_ND"), (2,)),
    **dict.fromkeys(("SLICE", "SPLIT_V", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"), (1, 2)),
    **dict.fromkeys(("DILATE", "EMBEDDING_LOOKUP_SPARSE"), (1, 2)),
    "RANGE": (0, 1, 2),
    "STRIDED_SLICE": (1, 2, 3),
    "REDUCE_WINDOW": (2, 3, 4),
}
_BODIES = {
    "WHILE": ("cond_subgraph_index", "body_subgraph_index"),
    "IF": ("then_subgraph_index", "else_subgraph_index"),
    "STABLEHLO_COMPOSITE": ("decomposition_subgraph_index",),
}
_OPAQUE = ("READ_VARIABLE", "CALL", "STABLEHLO_WHILE", "STABLEHLO_CASE")
_RANDOM = ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL")


def computes_shapes(node: Node) -> bool:
    """Return whether the shapes of the node's results may be known only once it has run."""
    is_opaque = node.domain or node.op in _OPAQUE or node.op in _BODIES
    return bool(is_opaque) or any(value.const is None for value in _shape_operands(node))


def varying_values(graphs: Sequence[Graph], seen: Shapes, free: Collection[Value]) -> set[Value]:
    """Return the values whose shapes depend on the data, or on the shapes of the inputs `free`."""
    varying = set(free)
    bodies = {body for graph in graphs for node in graph.nodes for body in _bodies(node, graphs)}
    steady: set[Graph] = set()
    unsteady: set[Graph] = set()
    for graph in [graph for graph in graphs if graph not in bodies]:
        data = {value for value in graph.values() if value.const is None and not value.producer}
        for node in graph.nodes:
            operands = [value for value in node.inputs if value]
            results = [value for value in node.outputs if value]
            varies = not varying.isdisjoint(operands) or not data.isdisjoint(_shape_operands(node))
            varies = varies or bool(node.domain) or node.op in _OPAQUE
            varies = varies or not _keeps_shapes(node, graphs, seen)
            if varies:
                unsteady.update(_bodies(node, graphs))
                varying.update(results)
            else:
                steady.update(_bodies(node, graphs))
            reads_data = node.op not in ("SHAPE", "RANK") and not data.isdisjoint(operands)
            if varies or reads_data or node.op in _RANDOM:
                data.update(results)
    for body in bodies - (steady - unsteady):
        varying.update(body.values())
    return varying


def _shape_operands(node: Node) -> list[Value]:
    return [value for value in map(node.input, _SHAPE_OPERANDS.get(node.op, ())) if value]


def _bodies(node: Node, graphs: Sequence[Graph]) -> list[Graph]:
    numbers = [node.attrs.get(key, 0) for key in _BODIES.get(node.op, ())]
    return [graphs[number] for number in numbers if 0 <= number < len(graphs)]


def _keeps_shapes(node: Node, graphs: Sequence[Graph], seen: Shapes) -> bool:
    """Return whether a node gives the same shapes whichever of its bodies run, however often."""
    bodies = _bodies(node, graphs)
    if any(computes_shapes(inner) for body in bodies for inner in body.nodes):
        return False
    ends: list[Sequence[Value | None]] = [body.outputs for body in bodies]
    if node.op == "WHILE":
        ends[:1] = [node.inputs]
    return len({tuple(seen.get(value) for value in side if value) for side in ends}) <= 1
