"""Taking every operator, one definition at a time, to the one that an operator set selects."""

from __future__ import annotations

from collections.abc import Iterable

from zooport.migrations.openvino import opsets
from zooport.migrations.openvino.interface import add_name, implied_name
from zooport.migrations.openvino.steps import STEPS, Site, bucketize_from_extension
from zooport.rewrite import Journal
from zooport.rewrite.editor import Declined
from zooport_codecs.errors import ModelError
from zooport_codecs.graph import COMPOSITE, Net, Node, Value


def to_opset(net: Net, target: int, journal: Journal) -> None:
    nodes = [node for graph in net.walk() for node in graph.nodes if node.domain != COMPOSITE]
    names = {value: implied_name(value) for value in net.graph.outputs}
    shapes = {value: value.shape for node in nodes for value in node.outputs if value}
    steps: set[str] = set()
    for node in nodes:
        try:
            steps.update(_upgrade(node, target))
        except (Declined, ModelError) as error:
            raise ModelError(f"{node.label} cannot go to opset{target}: {error}") from None
    journal.steps += sorted(steps)
    if net.extras["version"] == 10:  # a layer that gained an output has renamed its first
        for value, name in names.items():
            if implied_name(value) != name:
                add_name(value, name)
    reshaped = [value for value, shape in shapes.items() if value.shape != shape]
    journal.warnings += [
        f"{value.producer.label} now declares the shape {_show(value.shape)}, "
        f"not {_show(shapes[value])}"
        for value in reshaped
        if value.producer
    ]
    _forget_sizes_after(reshaped)


def _show(shape: Iterable[object] | None) -> str:
    return f"[{', '.join('?' if dim is None else str(dim) for dim in shape or ())}]"


def _upgrade(node: Node, target: int) -> list[str]:
    """Upgrade `node` in place, and return a description of each step."""
    op, steps = node.op.lower(), []
    if (op, node.version) == ("bucketize", "extension"):
        bucketize_from_extension(Site(node))
        steps.append(f"{node.op} extension -> 3")
    tagged = opsets.opset_number(node.version)
    if tagged is None:  # an extension's operator, which is in no set
        return steps
    wanted = opsets.selected(op, target)
    if tagged > opsets.NEWEST:
        raise Declined(f"its own set, opset{tagged}, is newer than any that zooport knows")
    if wanted is None:
        raise Declined("that set has no such operator")
    # Early files put MVN and a few others in opset1, which the runtime forgives.
    current = opsets.selected(op, tagged) or opsets.definitions(op)[0]
    if current > wanted:
        raise Declined(f"there is no step from {node.op}-{current} down to {node.op}-{wanted}")
    if tagged > target:
        node.version = f"opset{current}"
        steps.append(f"{node.op} opset{tagged} -> opset{current}")
    for following in (n for n in opsets.definitions(op) if current < n <= wanted):
        step = STEPS.find(op, following)
        if step is None:
            raise Declined(f"there is no step from {node.op}-{current} to {node.op}-{following}")
        ports = len(node.inputs), len(node.outputs)
        step(Site(node))
        if ports != (len(node.inputs), len(node.outputs)):
            node.extras.pop("ports", None)
        steps.append(f"{node.op} {current} -> {following}")
        node.version, current = f"opset{following}", following
    return steps


def _forget_sizes_after(values: list[Value]) -> None:
    """Clear the declared sizes downstream of `values`, which may have followed from theirs."""
    pending, seen = list(values), set[Node]()
    while pending:
        for node in pending.pop().consumers:
            if node not in seen:
                seen.add(node)
                for value in filter(None, node.outputs):
                    value.shape = value.shape and (None,) * len(value.shape)
                    pending.append(value)
