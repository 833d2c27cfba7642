"""Rules for TOSA nets of every version. All of them keep results bit for bit."""

from zooport.dialects.tosa.dialect import TosaDialect
from zooport.passes import PassSet
from zooport.passes.tosa import rules
from zooport.rewrite import dead_code

PASSES = PassSet(
    [
        dead_code,
        rules.remove_identity,
        rules.merge_reshapes,
        rules.remove_noop_reshape,
        rules.merge_transposes,
        rules.remove_noop_transpose,
        rules.fold_pad,
    ],
    TosaDialect,
)
