"""Checks that rule out a layout in which a file can be read. Both raise MisfitError."""

from __future__ import annotations

from collections.abc import Iterator

from zooport_codecs.formats.containers.flatbuffer import MisfitError
from zooport_codecs.formats.tosa.changes import QUANT_INFO_OF
from zooport_codecs.formats.tosa.layout import NONE, Layout
from zooport_codecs.formats.tosa.versions import since
from zooport_codecs.formats.tosa.wire import Record

_VARIABLE_ACCESS = {("IDENTITY", "VARIABLE_READ"), ("IDENTITY", "VARIABLE_WRITE")}
_SHAPE_OPERANDS = {"PAD": 1, "RESHAPE": 1, "SLICE": 2, "TILE": 1}  # from 0.90
_ACCUMULATING = {*QUANT_INFO_OF} - {"MAX_POOL2D", "NEGATE", "PAD"}


def blocks(root: Record) -> Iterator[Record]:
    for holder in root.get("regions", [root]):
        yield from holder.get("blocks", ())


def label(operator: Record) -> str:
    """Return how messages name an operator."""
    name = next(iter(operator.get("outputs", ())), "")
    return f"{operator['op']} node {name!r}" if name else f"{operator['op']} node"


def check_structure(root: Record, layout: Layout) -> None:
    """Check what must hold even for a file whose version is known."""
    if not all(holder.get("blocks") for holder in root.get("regions") or [root]):
        raise MisfitError("the graph or one of its regions has no block")
    is_draft = root.get("version", {}).get("draft", True)
    for block in blocks(root):
        placeholders = []
        for operator in block.get("operators", ()):
            op, table = operator.get("op", "UNKNOWN"), operator.get("attribute_type", NONE)
            if op in ("UNKNOWN", "RESERVED"):
                raise MisfitError(f"an operator is {op}")
            if op == "PLACEHOLDER":
                placeholders += operator.get("outputs", ())
                if operator.get("inputs") or len(operator.get("outputs", ())) != 1:
                    raise MisfitError(f"{label(operator)} does not just yield one input")
            if operator.get("quant_info_type", NONE) not in (NONE, QUANT_INFO_OF.get(op)):
                raise MisfitError(f"{label(operator)} has the quant_info of another operator")
            # Early drafts of 1.0 number operators differently, and only their tags show it.
            is_own = table == op or (op, table) in _VARIABLE_ACCESS
            if since(layout.name, "1.0") and not is_own and (is_draft or table != NONE):
                raise MisfitError(f"{label(operator)} has the attribute table {table}")
        if layout.name == "0.21" and sorted(placeholders) != sorted(block.get("inputs", ())):
            raise MisfitError("the inputs of a block are not those of its PLACEHOLDER operators")


def check_operators(root: Record, layout: Layout) -> None:
    """Check what holds for every valid model of this version, and tells it from another."""
    for block in blocks(root):
        tensors = {tensor.get("name"): tensor for tensor in block.get("tensors", ())}
        for tensor in tensors.values():
            if not (tensor.get("npy_filename") or ".npy").endswith(".npy"):
                raise MisfitError(f"the tensor {tensor.get('name')!r} names no .npy file")
        inputs = set(block.get("inputs", ()))
        for operator in block.get("operators", ()):
            if operator["op"] != "PLACEHOLDER" and inputs.intersection(operator.get("outputs", ())):
                raise MisfitError(f"{label(operator)} yields an input of its block")
            if fault := _fault(operator, tensors, layout):
                raise MisfitError(f"{label(operator)} {fault}")


def _fault(operator: Record, tensors: Record, layout: Layout) -> str | None:
    """Return why the operator is not valid in this layout, or None if it is."""
    op, attrs, version = operator["op"], operator.get("attribute", {}), layout.name
    inputs = [tensors.get(name, {}) for name in operator.get("inputs", ())]
    table, expected = operator.get("attribute_type", NONE), layout.attribute_of(op)
    if since(version, "1.0"):
        return None
    if table != expected and op != "CUSTOM" and not (version == "0.90" and op in _SHAPE_OPERANDS):
        return f"has the attribute table {table}, not {expected}"
    if (count := _input_count(op, version)) not in (None, len(inputs)):
        return f"has {len(inputs)} inputs, not {count}"
    if op == "MATMUL":
        rank = len(inputs[0].get("shape", ()))
        if rank not in _matmul_ranks(version):
            return f"has an input of rank {rank}"
    if op == "RESIZE":
        key, length = ("scale", 4) if since(version, "0.40") else ("output_size", 2)
        if len(attrs.get(key, ())) != length:
            return f"has no {key} of {length} numbers"
    if op == "TABLE":
        end = 1 << (7 if inputs[0].get("type") == "INT8" else 15)
        if not all(-end <= entry < end for entry in attrs.get("table", ())):
            return "has entries that its type cannot hold"
    if op == "TRANSPOSE_CONV2D":
        output = tensors.get(next(iter(operator.get("outputs", ())), ""), {})
        shapes = [tensor.get("shape", []) for tensor in (*inputs[:2], output)]
        if fault := _transpose_conv_fault(attrs, shapes, version):
            return fault
    accumulator = attrs.get("accum_dtype", "none" if version == "0.50" else "INT32")
    if op in _ACCUMULATING and accumulator not in ("INT32", "INT48", "FP16", "FP32"):
        return f"has {accumulator} for its accum_dtype"
    return None


def _matmul_ranks(version: str) -> tuple[int, ...]:
    if since(version, "0.23"):
        return (3,)
    return (2, 3) if since(version, "0.22") else (2,)


def _input_count(op: str, version: str) -> int | None:
    if op in _SHAPE_OPERANDS and version == "0.90":
        return 1 + _SHAPE_OPERANDS[op]
    if op in ("PAD", "TABLE", "TRANSPOSE"):
        return 1 if since(version, "0.23") else 2
    if op in _SHAPE_OPERANDS:
        return 1
    return {"CONST": 0, "MATMUL": 2, "TRANSPOSE_CONV2D": 3}.get(op)


def _transpose_conv_fault(attrs: Record, shapes: list[list[int]], version: str) -> str | None:
    out_pad, stride = attrs.get("out_pad", []), attrs.get("stride", [])
    dilation = [1, 1] if since(version, "0.25") else attrs.get("dilation", [])
    if len(dilation) != 2 or len(stride) != 2 or len(attrs.get("output_shape", ())) not in (0, 4):
        return "has a stride, dilation or output_shape of the wrong length"
    if len(out_pad) == 2 and not since(version, "0.25"):
        return None
    if len(out_pad) != 4:
        return f"has an out_pad of {len(out_pad)} numbers"
    if any(len(shape) != 4 or min(shape) < 0 for shape in shapes):
        return None
    sign = 1 if since(version, "0.40") else -1
    for axis in (0, 1):
        size, kernel, declared = (shape[1 + axis] for shape in shapes)
        full = (size - 1) * stride[axis] + (kernel - 1) * dilation[axis] + 1
        if (result := full + sign * sum(out_pad[2 * axis : 2 * axis + 2])) != declared:
            return f"would give a size of {result} on axis {1 + axis}, but declares {declared}"
    return None
