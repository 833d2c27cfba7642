"""The passes for TFLite. None changes a quantised result by a single step."""

from __future__ import annotations

from zooport.dialects.tflite.dialect import TfliteDialect
from zooport.passes import PassSet
from zooport.passes.tflite import rules
from zooport.rewrite import Rewriter, dead_code

RULES = (
    dead_code,
    rules.fuse_activation,
    rules.fuse_same_padding,
    rules.fold_scale,
    rules.fold_bias,
    rules.merge_reshapes,
    rules.remove_identity,
)


def _drive(rewriter: Rewriter[TfliteDialect]) -> None:
    if reason := rewriter.dialect.obstacle:
        rewriter.journal.warnings.append(f"no pass was run, since {reason}")
    else:
        rewriter.run(RULES)


PASSES = PassSet(RULES, TfliteDialect, _drive)
