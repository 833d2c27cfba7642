"""Applying rewrites to a copy of a net, to make the result or a probe that measures layers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.passes.onnx.weights.widening import redefine
from zooport.quantize.editor import CopyEditor, Rewrite
from zooport.quantize.runs import GATE
from zooport.rewrite import dead_code
from zooport_codecs.formats.onnx.tensors import CODES
from zooport_codecs.graph import Graph, Net, Node, Value


def apply_rewrites(net: Net, rewrites: Iterable[Rewrite]) -> Net:
    """Return a copy of `net` in which each rewrite computes its target."""
    places = {node: place for place, node in enumerate(net.graph.nodes)}

    def place(rewrite: Rewrite) -> int:
        return places[rewrite.target.producer] if rewrite.target.producer else -1

    editor = CopyEditor(net)
    for rewrite in sorted(rewrites, key=place):  # so that each knows which inputs are rounded
        target = editor.copies[rewrite.target]
        editor.stem, editor.at = target.name, target.producer
        result = rewrite.build(editor)
        redefine(target, result)
        if result in editor.grids:
            editor.grids[target] = editor.grids[result]
    return _finished(editor.net)


def sensitivity_probe(net: Net, groups: Sequence[Iterable[Rewrite]]) -> Net:
    """Return a copy of `net` in which the input GATE picks the one group that is quantised."""
    editor = CopyEditor(net)
    main, gate = editor.graph, Value(GATE, "int64", ())
    main.inputs = [*main.inputs, gate]
    for number, rewrites in enumerate(groups):
        is_chosen = editor.node("Equal", gate, np.int64(number))
        for rewrite in rewrites:
            target = editor.copies[rewrite.target]
            editor.stem = target.name
            exact, lossy = Graph("exact"), Graph("lossy")
            editor.enter(exact)
            exact.outputs = [editor.node("Identity", _detach(target))]
            editor.enter(lossy)  # the runtime fuses only constants of the branch itself
            lossy.outputs = [rewrite.build(editor)]
            editor.enter(main)
            main.add(
                Node("If", [is_chosen], [target], {"then_branch": lossy, "else_branch": exact})
            )
    return _finished(editor.net)


def _detach(value: Value) -> Value:
    """Move the producer or the tensor of `value` to a new value, and return that."""
    assert value.graph is not None
    stand_in = Value(f"{value.name}_exact", value.dtype, value.shape, const=value.const)
    if value.producer is not None:
        value.producer.set_output(value.producer.outputs.index(value), stand_in)
    else:
        value.graph.declare(stand_in)
        value.graph.undeclare(value)
        value.const = None
    return stand_in


def local_error_probe(net: Net, rewrites: Iterable[Rewrite]) -> Net:
    """Return a float net whose outputs are the squared error and the energy of each target."""
    editor, outputs = CopyEditor(net), []
    to_float = {"to": CODES["float32"]}
    for rewrite in rewrites:
        target = editor.copies[rewrite.target]
        editor.stem, editor.at = target.name, target.producer
        exact = editor.node("Cast", target, attrs=dict(to_float))
        lossy = editor.node("Cast", rewrite.build(editor), attrs=dict(to_float))
        for value in (editor.node("Sub", lossy, exact), exact):
            outputs.append(editor.node("ReduceSumSquare", value, attrs={"keepdims": 0}))
    editor.graph.outputs = outputs
    return _finished(editor.net)


def _finished(net: Net) -> Net:
    """Remove what the rewrites left unused from `net`, and return it."""
    onnx = OnnxDialect(net)
    dead_code.function(onnx)
    onnx.finish()
    return net
