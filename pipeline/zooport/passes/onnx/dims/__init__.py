"""Fixing named dimensions and the shapes of inputs. The default passes then fold what follows."""

from __future__ import annotations

from collections.abc import Callable
from itertools import filterfalse
from typing import Any

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.dialects.onnx.shapes.annotations import set_shape, with_shape, with_size
from zooport.dialects.runtime import is_fixed
from zooport.dialects.sizes import no_such_input, refusal
from zooport.options import ModelOptions
from zooport.passes import PassSet
from zooport.passes.onnx.dims.branches import stub_branch
from zooport.passes.onnx.dims.expressions import names_in, substitute
from zooport.rewrite import Journal, Rewriter, sweep
from zooport_codecs.graph import Dim, Graph, Net, Shape, Value
from zooport_codecs.graph.names import is_foreign_body


class _Fixing(OnnxDialect):
    """The ONNX dialect, with the options and the journal that these sweeps need."""

    options: ModelOptions
    journal: Journal


def _is_in_foreign_body(graph: Graph | None) -> bool:
    """Return whether an unknown operator feeds `graph`, as BeamSearch does with a larger batch."""
    if graph is None or graph.parent is None:
        return False
    return is_foreign_body(graph) or _is_in_foreign_body(graph.parent.graph)


def _map_named_dims(net: Net, change: Callable[[str], Dim]) -> None:
    for graph in filterfalse(_is_in_foreign_body, net.walk()):
        for value in graph.values():
            if value.shape is not None:
                value.shape = tuple(change(d) if isinstance(d, str) else d for d in value.shape)
            if "type" in value.extras:
                value.extras["type"] = _mapped(value.extras["type"], change)
        for key in ("output", "value_info"):
            if key in graph.extras:
                graph.extras[key] = _mapped(graph.extras[key], change)


def _mapped(data: Any, change: Callable[[str], Dim]) -> Any:
    """Return a copy of a message with `change` applied to its names, as values share types."""
    if isinstance(data, list):
        return [_mapped(item, change) for item in data]
    if not isinstance(data, dict):
        return data
    if isinstance(data.get("dim_param"), str):
        return with_size(data, change(data["dim_param"]))
    return {key: _mapped(item, change) for key, item in data.items()}


def _allows(declared: Shape | None, shape: tuple[int, ...]) -> bool:
    if declared is None:
        return True
    pairs = zip(declared, shape, strict=False)
    return len(declared) == len(shape) and all(a == b for a, b in pairs if is_fixed(a))


def _check_default(value: Value) -> None:
    if value.const is not None and not _allows(value.shape, value.const.shape):
        raise refusal(
            f"the input {value.name!r} cannot be fixed to {list(value.shape or ())}: "
            f"its default has the shape {list(value.const.shape)}"
        )


@sweep
def fix_dimensions(onnx: _Fixing) -> int:
    """Put the sizes given with --dim in the place of their names, wherever those are declared."""
    sizes, used = onnx.options.dim, set[str]()

    def fix(dim: str) -> Dim:
        fixed = substitute(dim, sizes)
        if fixed != dim:
            used.update([dim] if dim in sizes else names_in(dim) & sizes.keys())
        return fixed

    before = [(value, value.shape) for value in onnx.net.graph.inputs]
    if sizes:
        _map_named_dims(onnx.net, fix)
    for value, shape in before:
        if value.shape != shape:
            _check_default(value)
    if used:
        onnx.journal.details["dim"] = {name: sizes[name] for name in sorted(used)}
    return len(used)


@sweep
def fix_input_shapes(onnx: _Fixing) -> int:
    """Give inputs the whole shapes that the config names."""
    inputs = {value.name: value for value in onnx.net.graph.inputs}
    fixed = {}
    for name, shape in sorted(onnx.options.input_shapes.items()):
        value = inputs.get(name)
        if value is None:
            onnx.journal.warnings.append(no_such_input(name, list(inputs)))
        elif value.dtype is None:
            raise refusal(f"the input {name!r} is not a tensor, so its shape cannot be fixed")
        elif not _allows(value.shape, shape):
            raise refusal(
                f"the input {name!r} cannot be fixed to {list(shape)}: "
                f"its shape is {list(value.shape or ())}"
            )
        elif value.shape != tuple(shape):
            set_shape(value, tuple(shape))
            _check_default(value)
            fixed[name] = list(shape)
    if fixed:
        onnx.journal.details["input_shapes"] = fixed
    return len(fixed)


@sweep
def stub_failing_branches(onnx: _Fixing) -> int:
    """Replace a branch that cannot run at the fixed sizes by one that fails only if it is taken."""
    graphs, count = [onnx.net.graph], 0
    for graph in graphs:  # the loop appends to `graphs`
        for node in graph.nodes:
            if node.op != "If" or onnx.domain(node):
                continue
            if fault := stub_branch(onnx, node):
                onnx.journal.warnings.append(
                    f"one branch of {node.label} cannot run at these sizes ({fault}); "
                    "it now reads out of bounds, so do not give inputs that take it"
                )
                onnx.inference.forget()
                count += 1
            graphs += node.graphs
    return count


@sweep
def declare_known_sizes(onnx: _Fixing) -> int:
    """Declare the sizes that follow from those fixed, on outputs and wherever a shape is given."""
    main, changed = onnx.net.graph, 0
    outputs, graphs = set(main.outputs), filterfalse(_is_in_foreign_body, onnx.graphs())
    for value in (value for graph in graphs for value in graph.values()):
        if value.producer and value.dtype and (value.shape is not None or value in outputs):
            shape = _sharpened(onnx, value, value.shape)
            if shape is not None and shape != value.shape:
                set_shape(value, shape)
                changed += 1
    for index, info in main.extras.get("output", {}).items():  # an input too, or listed twice
        dims = info.get("type", {}).get("tensor_type", {}).get("shape", {}).get("dim", ())
        declared = tuple(dim.get("dim_value", dim.get("dim_param")) for dim in dims)
        shape = _sharpened(onnx, main.outputs[index], declared)
        if declared and shape is not None and shape != declared:
            info["type"] = with_shape(info["type"], shape)
            changed += 1
    return changed


def _sharpened(onnx: OnnxDialect, value: Value, declared: Shape | None) -> Shape | None:
    """Return `declared` with the inferred sizes filled in, or None if the ranks differ.

    An inferred size overrides a name, since exporters reuse names for axes of other sizes.
    """
    inferred = onnx.shape(value)
    if inferred is None or (declared is not None and len(declared) != len(inferred)):
        return None
    pairs = zip(inferred, declared or [None] * len(inferred), strict=True)
    return tuple(size if isinstance(size, int) else dim for size, dim in pairs)


def _drive(rewriter: Rewriter[_Fixing]) -> None:
    rewriter.dialect.options, rewriter.dialect.journal = rewriter.options, rewriter.journal
    if rewriter.run_once([fix_dimensions, fix_input_shapes]):
        rewriter.run_once([stub_failing_branches, declare_known_sizes])


_SWEEPS = [fix_dimensions, fix_input_shapes, stub_failing_branches, declare_known_sizes]
PASSES = PassSet(_SWEEPS, _Fixing, _drive)
