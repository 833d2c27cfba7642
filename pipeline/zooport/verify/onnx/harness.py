"""Running ONNX nets in ONNX Runtime."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from zooport.dialects.onnx import staging
from zooport.dialects.onnx.ports import input_ports, open_inputs, port
from zooport.dialects.onnx.runtime import OnnxProgram
from zooport.dialects.runtime import LoadError, Port, Program, RunError
from zooport.isolation import CrashError, MemoryLimitError, TimeLimitError
from zooport.verify.harness import Entry, Harness
from zooport.verify.inputs.evidence import Evidence
from zooport.verify.onnx import evidence, seeding
from zooport.verify.reasons import Reason
from zooport_codecs.graph import Net, Value


class OnnxHarness(Harness):
    lookups = evidence.LOOKUPS
    has_state = False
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

    def with_fixed_sizes(self, port: Port) -> Port:
        """Return the input as it is: its sizes have names, by which `Inputs` fixes them."""
        return port
