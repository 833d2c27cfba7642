"""Rules that fuse nodes into weights or into standard operators; see `docs/fusions.md`."""

from zooport.passes.onnx.fusions import (
    activations,
    affine,
    attention,
    gemm,
    heads,
    norms,
    padding,
    rotary,
    siblings,
)

# Whole operators come first, so that no part of one is folded into a neighbour's weights.
RULES = [
    *norms.RULES,
    *activations.RULES,
    *rotary.RULES,
    *attention.RULES,
    *heads.RULES,
    *affine.RULES,
    *padding.RULES,
    *gemm.RULES,
    *siblings.RULES,
]
