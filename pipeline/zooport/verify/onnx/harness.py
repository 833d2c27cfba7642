"""Running ONNX nets in ONNX Runtime."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from zooport.dialects.onnx import staging
from zooport.dialects.onnx.constants import stored_tensor
from zooport.dialects.onnx.ports import input_ports, open_inputs, port
from zooport.dialects.onnx.runtime import OnnxProgram
from zooport.dialects.runtime import LoadError, Port, Program, RunError
from zooport.isolation import CrashError, MemoryLimitError, TimeLimitError
from zooport.verify.harness import Entry, Harness
from zooport.verify.inputs.evidence import Evidence
from zooport.verify.onnx import evidence, seeding
from zooport.verify.reasons import Reason
from zooport.verify.rounding import (
    CODES,
    RANDOM,
    SATURATING,
    UNSEEN_ROUNDING,
    USUAL,
    Allowance,
    Grid,
)
from zooport_codecs.graph import Graph, Net, Node, Value

_ALLOWANCES = {
    **dict.fromkeys(("Sigmoid", "Tanh", "Softmax", "Erf", "Gelu", "Softplus", "Elu"), SATURATING),
    # These round their input to 8 bits where it cannot be watched.
    **dict.fromkeys(("DynamicQuantizeMatMul", "DynamicQuantizeLSTM"), UNSEEN_ROUNDING),
}


class OnnxHarness(Harness):
    lookups = evidence.LOOKUPS
    has_state = False
    trusts_declarations = False
    skip_reasons: ClassVar[Mapping[type[Exception], Reason]] = {
        LoadError: Reason.SOURCE_DOES_NOT_LOAD,
        RunError: Reason.SOURCE_REFUSES_INPUTS,
        CrashError: Reason.SOURCE_CRASHES,
        MemoryLimitError: Reason.OUT_OF_MEMORY,
        TimeLimitError: Reason.TOO_SLOW,
    }

    def entries(self, net: Net, path: Path) -> list[Entry]:
        outputs = net.graph.outputs
        return [Entry(None, input_ports(net), list(map(port, outputs)), open_inputs(net), outputs)]

    def programs(self, net: Net, path: Path) -> dict[str, Program]:
        return {"default": OnnxProgram(path)}

    def source_programs(self, net: Net) -> dict[str, Program]:
        ends = (*net.graph.inputs, *net.graph.outputs)
        if staging.random_nodes(net) or any(map(staging.is_narrow, ends)):
            return self.stage(seeding.seeded(net), self.context.scratch / "source")[1]
        return super().source_programs(net)

    def stage(self, net: Net, folder: Path) -> tuple[Path, dict[str, Program]]:
        program = staging.stage(net, folder / "model.onnx")
        return program.path, {"default": program}

    def evidence(self, value: Value) -> Evidence:
        return evidence.gather(value)

    def fixed_inputs(self, entry: Entry) -> Sequence[Port]:
        """Return the inputs as they are: their sizes have names, by which `Inputs` fixes them."""
        return entry.inputs

    def optimised(self, program: Program) -> Program:
        assert isinstance(program, OnnxProgram)
        return replace(program, optimised=True)

    def grid(self, value: Value) -> Grid | None:
        node = value.producer
        if node is not None and node.op == "DynamicQuantizeLinear":
            return None if value is node.outputs[1] else CODES
        if node is not None and node.op in ("QuantizeLinear", "DequantizeLinear"):
            return _grid(node)
        readers = (reader for reader, index in value.uses if index == 0)
        return next((_grid(reader) for reader in readers if reader.op == "DequantizeLinear"), None)

    def allowance(self, node: Node) -> Allowance:
        return RANDOM if staging.is_random(node) else _ALLOWANCES.get(node.op, USUAL)

    def add_ends(
        self,
        net: Net,
        graph: Graph,
        entry: str | None,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
    ) -> None:
        for value in outputs:
            value.shape = None  # a declared shape may be stale, which matters only in an output
        super().add_ends(net, graph, entry, inputs, outputs)


def _grid(node: Node) -> Grid | None:
    """Return the grid of a QuantizeLinear or a DequantizeLinear, if it is constant and plain."""
    scale, zero_point = stored_tensor(node.input(1)), stored_tensor(node.input(2))
    if scale is None or node.attrs.get("block_size") or (node.input(2) and zero_point is None):
        return None
    zero = np.zeros(()) if zero_point is None else zero_point.numpy()
    return Grid(scale.numpy(), zero, node.attrs.get("axis", 1))
