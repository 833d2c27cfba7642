"""Rules for OpenVINO nets."""

from zooport.dialects.openvino.dialect import OpenVinoDialect
from zooport.passes import PassSet
from zooport.passes.openvino.weights import compress_fake_quantize, fold_multiply_into_convolution
from zooport.rewrite import dead_code

PASSES = PassSet(
    [dead_code, compress_fake_quantize, fold_multiply_into_convolution], OpenVinoDialect
)
