"""ONNX opsets. `docs/migration-onnx.md` says what is converted and what is refused."""

from __future__ import annotations

from zooport.migrations import Migrator
from zooport.options import ModelOptions
from zooport.rewrite import Journal
from zooport_codecs.errors import UsageError
from zooport_codecs.graph import Net

OLDEST = 7
# The oldest `onnx` that zooport accepts knows this opset, so up to it the slow import is spared.
_ALWAYS_KNOWN = 28


class OnnxMigrator(Migrator):
    def check_target(self, target: str) -> None:
        number = int(target) if target.isdecimal() and len(target) < 10 else 0
        if target == "runtime" or OLDEST <= number <= _ALWAYS_KNOWN:
            return
        from zooport.migrations.onnx.schemas import NEWEST

        if not OLDEST <= number <= NEWEST:
            raise UsageError(
                f"the ONNX target {target!r} is neither 'runtime' "
                f"nor an opset from {OLDEST} to {NEWEST}"
            )

    def migrate(self, net: Net, target: str, options: ModelOptions, journal: Journal) -> None:
        from zooport.migrations.onnx.convert import convert
        from zooport.migrations.onnx.runtime import best_opset

        self.check_target(target)
        if target == "runtime":
            opset = best_opset(net, OLDEST, will_fuse=options.passes != "none")
        else:
            opset = int(target)
        convert(net, opset, journal)


MIGRATOR = OnnxMigrator()
