"""Every change to a standard operator since opset 7, as read from its schemas and their prose.

A change is listed in `WIDENED`, or else has a step in each direction. Any other is refused.
"""

from __future__ import annotations

from zooport.migrations.onnx.site import Site
from zooport.migrations.steps import Steps

# A step is registered under the opset of the operator's newer version, in both directions.
UP = Steps[int, Site]()
DOWN = Steps[int, Site]()
up, down = UP.on, DOWN.on

REDUCTIONS = (
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
    "ReduceSumSquare"
)
# These only move data, and so get a new version with every new type.
_MOVERS = "Constant Identity If Loop Reshape Scan Shape Size"
_ALL_MOVERS = f"{_MOVERS} ConstantOfShape Flatten Pad Squeeze Transpose Unsqueeze"
_QDQ = "DequantizeLinear QuantizeLinear"

# A node that is valid in both versions means the same in both. Going down, it must fit the older
# schema, and pass the step in `DOWN` where the schema does not show all that was added.
_WIDENED = {
    8: "Max MaxPool Mean Min Sum",
    9: "Cast Constant Flatten Gemm Greater Less MatMul PRelu",
    10: "AveragePool MaxPool",
    11: f"""ArgMax ArgMin AveragePool Compress Concat Constant Conv ConvTranspose DepthToSpace Equal
        Flatten Gather Gemm Hardmax If LogSoftmax Loop LpPool MaxPool MaxUnpool NonMaxSuppression
        OneHot {REDUCTIONS} ReduceSum Scan Slice Softmax Split Squeeze TopK Unsqueeze""",
    12: "ArgMax ArgMin Clip Constant GatherND Max MaxPool Min Pow ReduceMax ReduceMin",
    13: f"""Abs Add ArgMax ArgMin Cast Ceil Clip Concat Constant DepthToSpace Div Dropout Equal Erf
        Exp Expand Flatten Floor Gather GatherElements GatherND Gemm Greater Identity If IsNaN LRN
        Less Log Loop MatMul Max Mean MeanVarianceNormalization Min Mod Mul Neg
        NegativeLogLikelihoodLoss NonZero Pad Pow {_QDQ} Reciprocal {REDUCTIONS} Relu Reshape
        ScatterElements ScatterND Shape Sigmoid Sign Size Slice SoftmaxCrossEntropyLoss SpaceToDepth
        Sqrt Sub Sum Tanh Tile Transpose""",
    14: "Add CumSum Div GRU Identity LSTM Mul RNN Relu Reshape Sub",
    15: "BatchNormalization Pow Shape",
    16: """GreaterOrEqual Identity If LeakyRelu LessOrEqual Loop PRelu Scan ScatterElements
        ScatterND Where""",
    18: "LpPool OptionalGetElement OptionalHasElement Pad Resize ScatterElements ScatterND",
    19: f"AveragePool Cast CastLike Equal {_MOVERS} Pad {_QDQ} Resize",
    20: "ConstantOfShape IsInf IsNaN ReduceMax ReduceMin",
    21: f"Cast CastLike {_ALL_MOVERS} {_QDQ} QLinearMatMul",
    22: """Acos Acosh Asin Asinh Atan Atanh Bernoulli Conv ConvTranspose Cos Cosh
        DeformConv Det Dropout Elu EyeLike GRU GlobalAveragePool GlobalLpPool GlobalMaxPool
        GridSample HardSigmoid HardSwish InstanceNormalization LSTM LpNormalization LpPool
        MaxRoiPool MaxUnpool Mish Multinomial NegativeLogLikelihoodLoss RNN RandomNormal
        RandomNormalLike RandomUniform RandomUniformLike RoiAlign Round Selu Sin Sinh Softplus
        Softsign Tan ThresholdedRelu""",
    23: f"Cast CastLike {_ALL_MOVERS} {_QDQ}",
    24: f"{_ALL_MOVERS} {_QDQ} SplitToSequence TopK",
    25: f"Attention Cast CastLike {_ALL_MOVERS} {_QDQ}",
    27: "Range",
    28: f"""BitShift Cast Celu Compress DepthToSpace Einsum Mod OneHot Optional OptionalGetElement
        OptionalHasElement {_QDQ} ReduceLogSum ReduceLogSumExp ReverseSequence SpaceToDepth
        Unique""",
    29: """CausalConvWithState GatherND Gemm LinearAttention MeanVarianceNormalization
        ScatterElements ScatterND""",
}
WIDENED = frozenset((op, opset) for opset, ops in _WIDENED.items() for op in ops.split())
