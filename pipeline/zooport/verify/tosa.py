"""Running a TOSA model in Arm's reference model."""

from __future__ import annotations

from pathlib import Path

from zooport.dialects.runtime import Program, is_fixed
from zooport.dialects.tosa.runtime import TosaRuntime, UnavailableError, executable, port
from zooport.verify.harness import Entry, Harness, SkipError
from zooport.verify.inputs.evidence import Lookups, size_along
from zooport.verify.reasons import Reason
from zooport.verify.runtime_verifier import RuntimeVerifier
from zooport_codecs.formats.tosa.versions import describe, since
from zooport_codecs.graph import Net, Node


def _rows(node: Node, index: int) -> int | None:
    table = node.input(0)
    if node.op in ("GATHER", "SCATTER") and index == 1 and table is not None:
        return size_along(table.shape, 1)
    return None


class TosaHarness(Harness):
    lookups = Lookups(_rows, frozenset({"CAST", "IDENTITY", "RESHAPE", "SLICE"}))
    has_state = False

    def require_runtime(self, net: Net) -> None:
        layouts = net.extras["layouts"]
        if not since(layouts[0], "1.0"):
            detail = f"the reference model runs TOSA 1.0 and later, not {describe(layouts)}"
            raise SkipError(Reason.SOURCE_DOES_NOT_RUN, detail)
        try:
            executable()
        except UnavailableError as error:
            raise SkipError(Reason.NOT_SET_UP, str(error)) from None
        for value in net.graph.inputs:
            if value.dtype is None or value.shape is None or not all(map(is_fixed, value.shape)):
                detail = f"the reference model needs the type and sizes of {value.name!r}"
                raise SkipError(Reason.NO_INPUT, detail)

    def entries(self, net: Net, path: Path) -> list[Entry]:
        inputs, outputs = net.graph.inputs, net.graph.outputs
        return [Entry(None, list(map(port, inputs)), list(map(port, outputs)), inputs, outputs)]

    def programs(self, net: Net, path: Path) -> dict[str, Program]:
        [entry], context = self.entries(net, path), self.context
        limits = context.timeout, context.memory
        runtime = TosaRuntime(
            executable(), path, entry.inputs, entry.outputs, context.scratch, *limits
        )
        return {"default": runtime}


class TosaVerifier(RuntimeVerifier):
    harness_type = TosaHarness
