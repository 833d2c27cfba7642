"""Migrating OpenVINO nets, whose IR (`11`) and operators (`opset14`) have separate versions."""

from __future__ import annotations

from zooport.migrations import Migrator
from zooport.migrations.openvino.interface import to_ir_11
from zooport.migrations.openvino.operators import to_opset
from zooport.migrations.openvino.opsets import NEWEST, opset_number
from zooport.options import ModelOptions
from zooport.rewrite import Journal
from zooport_codecs.errors import ModelError, UsageError
from zooport_codecs.formats.openvino.xml_layout import forget_layout
from zooport_codecs.graph import Net


class OpenVinoMigrator(Migrator):
    def check_target(self, target: str) -> None:
        if target not in ("10", "11") and not 1 <= (opset_number(target) or 0) <= NEWEST:
            raise UsageError(
                f"openvino={target} is not a target: give the IR version, 11, "
                f"or an operator set from opset1 to opset{NEWEST}, or one of each"
            )

    def migrate(self, net: Net, target: str, options: ModelOptions, journal: Journal) -> None:
        self.check_target(target)
        targets = {target, *options.target.get("openvino", ())}
        opsets = sorted(filter(None, map(opset_number, targets)))
        if len(opsets) > 1 or targets >= {"10", "11"}:
            raise UsageError(
                "openvino takes at most one IR version and one operator set as targets"
            )
        if target == "10" and net.extras["version"] != 10:
            raise ModelError("there is no step from IR version 11 down to 10")
        before = len(journal.steps)
        # The IR goes first, whichever was named first: v10 derives the names of outputs from how
        # many a layer has, and newer operators have more.
        if "11" in targets and net.extras["version"] == 10:
            to_ir_11(net)
            journal.steps.append("IR 10 -> 11")
        if opset := opset_number(target):
            to_opset(net, opset, journal)
        if len(journal.steps) > before:
            forget_layout(net)


MIGRATOR = OpenVinoMigrator()
