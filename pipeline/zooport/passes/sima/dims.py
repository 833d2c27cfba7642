"""Setting the batch size in every type and attribute of a SiMa net, and of the nets inside it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from zooport.dialects.runtime import Port
from zooport.dialects.sizes import batch_axes, refusal
from zooport.options import ModelOptions
from zooport.passes import PassSet
from zooport.passes.sima.dims_axes import BUILT_IN, Place, Record, leaves, result_place
from zooport.rewrite import Declined, Dialect, Journal, Rewriter
from zooport.rewrite.rule import sweep_with_context
from zooport_codecs.formats.base import BATCH
from zooport_codecs.formats.sima.references import known_keys
from zooport_codecs.graph import Graph, Node, Value

# The keys that describe one operand or the result, as a shape or as a type with a shape.
_OF_FIRST = ("input_shape", "lhs_input_shape", "shape", "input_type", "type", "input_data_shape")
_OF_STATISTICS = ("mean_shape", "variance_shape")
_OF_SECOND = ("rhs_input_shape", "grid_shape", "indices_shape")
_OF_EACH = ("input_types", "input_shapes")
# The keys of a fused operator's later steps, which work on its result.
_LATER_STEPS = ("activ", "activation", "activ_attrs")
_WITHOUT_BATCH = ("weight_shape", "input_spatial_shape", "slice_shape")


@dataclass(frozen=True)
class _Rebatcher:
    """A rewriter of a net from the batch size `old` to `new`. It copies what it changes."""

    old: int
    new: int

    def net(self, graph: Graph, operands: Sequence[Place]) -> Place:
        """Rewrite a net whose inputs have the batch at `operands`. Return the output's place."""
        places: dict[Value | None, Place] = dict(zip(graph.inputs, operands, strict=True))
        for value in graph.inputs:
            place = places[value]
            try:
                attrs = self._attrs(value.extras.get("attrs", {}), [place], place)
                value.extras = self._extras(value.extras, [place], place) | {"attrs": attrs}
            except Declined as reason:
                raise self._refusal(f"the placeholder {value.name!r} {reason}") from None
        for node in graph.nodes:
            try:
                places[node.output] = self._node(node, [places[value] for value in node.inputs])
            except Declined as reason:
                raise self._refusal(f"{node.label} {reason}") from None
            except (LookupError, TypeError, ValueError, ZeroDivisionError):
                raise self._refusal(f"{node.label} has attributes that do not fit it") from None
        for described, place in places.items():
            if described and described.shape and isinstance(place, int):
                shape = described.shape
                described.shape = (*shape[:place], self.new, *shape[place + 1 :])
        return places[graph.outputs[0]]

    def _refusal(self, reason: str) -> Exception:
        return refusal(f"the batch cannot be changed from {self.old} to {self.new}: {reason}")

    def _node(self, node: Node, operands: Sequence[Place]) -> Place:
        if node.graphs:
            return self.net(node.graphs[0], operands)
        has_batch = any(axis is not None for axis in leaves(operands))
        if has_batch and not _is_known(node):
            raise Declined("is of an unknown kind, which may have the old size built in")
        result = result_place(node.op, node.attrs, operands)
        if has_batch:
            node.attrs = self._attrs(node.attrs, list(leaves(operands)), result)
            node.extras = self._extras(node.extras, operands, result)
        return result

    def _extras(self, extras: Record, operands: Sequence[Place], result: Place) -> Record:
        """Return a node's other fields, with the types in its calibration data."""
        calib = extras.get("ir", {}).get("calib")
        if not isinstance(calib, dict):
            return extras
        calib = dict(calib)
        if calib.get("quant"):
            calib["quant"] = self._typed(calib["quant"], result)
        if inputs := calib.get("input_quant"):
            by_name = dict(zip(extras.get("parameters", ()), operands, strict=False))
            pairs = zip(inputs.items(), [*operands, *[None] * len(inputs)], strict=False)
            calib["input_quant"] = {
                name: self._typed(tree, by_name.get(name, place)) for (name, tree), place in pairs
            }
        return extras | {"ir": extras["ir"] | {"calib": calib}}

    def _attrs(self, data: Any, operands: Sequence[Place], result: Place) -> Any:
        """Return attributes, float or quantised, of an operator with these tensors as operands."""
        if isinstance(data, list):
            return [self._attrs(item, operands, result) for item in data]
        if not isinstance(data, dict):
            return data
        changed = {key: self._field(key, data, operands, result) for key in data}
        if "begin" in data and "end" in data and isinstance(operands[0], int):
            changed["end"] = self._slice_ends(data, operands[0])
        return changed

    def _field(self, key: str, record: Record, operands: Sequence[Place], result: Place) -> Any:
        item, first, second = record[key], operands[0], [*operands, None][1]
        if key in (*_OF_FIRST, *_OF_STATISTICS):
            return self._typed(item, first)
        if key in _OF_SECOND:
            return self._typed(item, second)
        if key in _OF_EACH:
            places = operands if len(operands) > 1 else [first] * len(item)
            return [self._typed(*pair) for pair in zip(item, places, strict=True)]
        if key == "output_shape":  # a reshape may leave the batch to follow, with -1 or 0
            follows = isinstance(result, int) and item[result] in (-1, 0)
            return item if follows else self._typed(item, result)
        if key == "batch_size" and first is not None:
            return self._typed([item], 0)[0]
        if key == "udf_attrs":  # of a division, which takes the reciprocal of its divisor
            return self._attrs(item, [second], second)
        if key in _LATER_STEPS or (key == "add" and "conv" in record):
            return self._attrs(item, [result], result)
        if str(key).endswith(("shape", "shapes", "types")) and key not in _WITHOUT_BATCH and item:
            raise Declined(f"has the unknown attribute {key!r}, which may hold the old size")
        return self._attrs(item, operands, result)

    def _typed(self, data: Any, place: Place) -> Any:
        """Return a shape, a type or a tree of types, with the new size at `place`."""
        if place is None or not isinstance(data, list | dict):
            return data
        if isinstance(data, list):
            if not isinstance(place, int) or data[place : place + 1] != [self.old]:
                raise Declined(f"{BUILT_IN}, in the shape {data}")
            return [*data[:place], self.new, *data[place + 1 :]]
        if "elements" in data:
            places = place if isinstance(place, tuple) else [place] * len(data["elements"])
            pairs = zip(data["elements"], places, strict=True)
            return data | {"elements": [self._typed(*pair) for pair in pairs]}
        inner = data.keys() & {"value", "type", "shape"}
        return data | {key: self._typed(data[key], place) for key in inner}

    def _slice_ends(self, attrs: Record, axis: int) -> list[int]:
        """Return the ends of a slice, which must take the whole batch."""
        ends, given = list(attrs["end"]), attrs.get("axes")
        listed = given["value"] if isinstance(given, dict) else given or range(len(ends))
        axes = [each % len(attrs["input_shape"]) for each in listed]
        if axis not in axes:
            return ends
        index = axes.index(axis)
        is_to_the_end = attrs.get("slice_mode") == "size" and ends[index] == -1
        takes_all = attrs["begin"][index] == 0 and (is_to_the_end or ends[index] >= self.old)
        if not takes_all or attrs["strides"][index : index + 1] not in ([], [1]):
            raise Declined("takes a part of the batch")
        if not is_to_the_end and (ends[index] == self.old or ends[index] < self.new):
            ends[index] = self.new
        return ends


def _is_known(node: Node) -> bool:
    """Return whether the format's tables describe the node's float or quantised attributes."""
    records = {"attrs": node.attrs, "quant": node.attrs.get("quant") or {}}
    return any(known_keys(kind, record).keys() - {"op"} for kind, record in records.items())


@sweep_with_context
def fix_sizes(sima: Dialect, options: ModelOptions, journal: Journal) -> int:
    """Put the size given with --dim batch=N in every type and attribute."""
    if options.input_shapes:
        journal.warnings.append("input_shapes does not apply to sima models; they go without it")
    if BATCH not in options.dim:
        return 0
    graph, new = sima.net.graph, options.dim[BATCH]
    axes = batch_axes([Port(value.name, value.dtype, value.shape) for value in graph.inputs])
    sizes = [value.shape[0] for value in graph.inputs if value.shape and value.name in axes]
    if not sizes or not isinstance(sizes[0], int):
        journal.warnings.append("--dim batch: no input has a batch axis")
        return 0
    if sizes[0] == new:
        return 0
    _Rebatcher(sizes[0], new).net(graph, [axes.get(value.name) for value in graph.inputs])
    journal.details["dim"] = {BATCH: new}
    return len(axes)


def _drive(rewriter: Rewriter[Dialect]) -> None:
    rewriter.run_once([fix_sizes])


PASSES = PassSet([fix_sizes], Dialect, _drive)
