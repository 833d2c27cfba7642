"""The passes that run unless `--passes none`. `docs/passes.md` describes them."""

from __future__ import annotations

from collections.abc import Sequence

from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.passes import PassSet
from zooport.passes.onnx import fusions
from zooport.passes.onnx.simplify import (
    absorb,
    control,
    elementwise,
    noops,
    quantised,
    reshapes,
    sequences,
    slices,
    splits,
    transposes,
    uniform,
)
from zooport.passes.onnx.simplify.constants import fold_constants, lift_constants
from zooport.passes.onnx.simplify.duplicates import (
    merge_equal_constants,
    merge_equal_nodes,
    merge_equal_weights,
)
from zooport.passes.onnx.simplify.expressions import merge_shape_expressions
from zooport.rewrite import Rewriter, Rule, RuleError, Sweep, dead_code
from zooport.rewrite.engine import MAX_ROUNDS

MAX_INFERENCES = 2  # for one round of sweeps; each costs a visit to every node

_Rules = Sequence[Rule | Sweep]

FIRST: _Rules = [lift_constants, merge_equal_weights]
SWEEPS: _Rules = [
    fold_constants,
    reshapes.constant_shape_targets,
    reshapes.reshape_beside_batch,
    control.prune_control_flow,
    dead_code,
    merge_shape_expressions,
    merge_equal_constants,
    merge_equal_nodes,
]
# After one of these rules fires, shape inference may learn more about the values downstream.
REVEALING: _Rules = [*control.RULES, *sequences.RULES]
SIMPLIFY: _Rules = [
    *REVEALING,
    *noops.RULES,
    *elementwise.RULES,
    *uniform.RULES,
    *transposes.RULES,
    *reshapes.RULES,
    *slices.RULES,
]
# These would hide patterns from the fusions.
LAST: _Rules = [*splits.RULES, *absorb.RULES, *quantised.RULES]


def _drive(rewriter: Rewriter[OnnxDialect]) -> None:
    rewriter.dialect.weights_exclude = rewriter.options.weights_exclude
    rewriter.run_once(FIRST)
    _sweep(rewriter)
    _settle(rewriter, SIMPLIFY, again=REVEALING)
    _settle(rewriter, [*SIMPLIFY, *fusions.RULES], again=[*SIMPLIFY, *fusions.RULES])
    _settle(rewriter, [*reshapes.RULES, *transposes.RULES, *LAST], again=())


def _sweep(rewriter: Rewriter[OnnxDialect]) -> None:
    """Run the sweeps, and repeat them with fresh inference if the shapes have become stale."""
    inference = rewriter.dialect.inference
    for _ in range(MAX_INFERENCES):
        if inference.is_behind:
            inference.forget()
        if rewriter.run_once(SWEEPS):
            rewriter.run_once([dead_code])
        if not inference.is_behind:
            return


def _settle(rewriter: Rewriter[OnnxDialect], rules: _Rules, again: _Rules) -> None:
    """Apply `rules` and then the sweeps, and repeat for as long as any rule in `again` fires."""
    counts = rewriter.journal.rules
    for _ in range(MAX_ROUNDS):
        before = counts.copy()
        if not rewriter.run_once(rules):
            return
        fired = counts - before
        rewriter.dialect.inference.is_behind |= any(rule.name in fired for rule in REVEALING)
        _sweep(rewriter)
        if not any(rule.name in fired for rule in again):
            return
    raise RuleError(fired.most_common(1)[0][0], "does not settle")


PASSES = PassSet([*FIRST, *SWEEPS, *SIMPLIFY, *fusions.RULES, *LAST], OnnxDialect, _drive)
