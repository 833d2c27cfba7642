"""The passes that run unless `--passes none`. `docs/passes.md` describes them."""

from __future__ import annotations

from zooport.passes import PassSet
from zooport.passes.onnx import fusions
from zooport.passes.onnx.dialect import Onnx
from zooport.passes.onnx.simplify import (
    control,
    elementwise,
    noops,
    reshapes,
    sequences,
    slices,
    transposes,
)
from zooport.passes.onnx.simplify.constants import fold_constants, lift_constants
from zooport.passes.onnx.simplify.duplicates import (
    merge_equal_constants,
    merge_equal_nodes,
    merge_equal_weights,
)
from zooport.passes.onnx.simplify.expressions import merge_shape_expressions
from zooport.rewrite import Rewriter, Rule, Sweep, dead_code

FIRST: list[Rule | Sweep] = [lift_constants, merge_equal_weights]
SIMPLIFY: list[Rule | Sweep] = [
    fold_constants,
    reshapes.constant_shape_targets,
    dead_code,
    merge_shape_expressions,
    merge_equal_constants,
    merge_equal_nodes,
    control.prune_control_flow,
    *control.RULES,
    *sequences.RULES,
    *noops.RULES,
    *elementwise.RULES,
    *transposes.RULES,
    *reshapes.RULES,
    *slices.RULES,
]
# These would hide patterns from the fusions.
LAST: list[Rule | Sweep] = [slices.split_for_slices]


def _drive(rewriter: Rewriter[Onnx]) -> None:
    rewriter.run_once(FIRST)
    for rules in (SIMPLIFY, [*SIMPLIFY, *fusions.RULES], [*SIMPLIFY, *LAST]):
        while rewriter.run_once(rules):
            rewriter.dialect.inference.known.clear()


PASSES = PassSet([*FIRST, *SIMPLIFY, *fusions.RULES, *LAST], Onnx, _drive)
