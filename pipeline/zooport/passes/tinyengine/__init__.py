"""The fusions of TinyEngine's code generator, as composites."""

from __future__ import annotations

from zooport.dialects.tinyengine.dialect import TinyEngineDialect
from zooport.passes import PassSet
from zooport.passes.tinyengine import convolutions, gradients, masks

# Patterns overlap. In this order each rule leaves a composite that the next can take in.
PASSES = PassSet(
    [
        masks.fuse_float_mask,
        masks.fuse_int_mask,
        masks.fuse_where_zeros,
        convolutions.fuse_cast_into_transposed_conv,
        convolutions.fuse_cast_into_conv,
        convolutions.fuse_cast_slice_into_conv,
        convolutions.fuse_tile_into_conv,
        gradients.fuse_norm,
        gradients.fuse_norm_multiply,
        gradients.fuse_weight_gradient,
    ],
    TinyEngineDialect,
)
