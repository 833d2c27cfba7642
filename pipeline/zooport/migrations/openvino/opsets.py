"""Which definition of an operator each operator set selects.

A definition is numbered here by the first set that has it. The runtime ignores case in names.
"""

from __future__ import annotations

import re
from functools import cache

NEWEST = 16

# What each set adds or defines anew. An operator that is not listed has been the same since opset1.
_NEW_IN = {
    1: """AvgPool BatchNormInference Broadcast DeformableConvolution DetectionOutput Gather
        Interpolate LSTMCell LSTMSequence MaxPool NonMaxSuppression OneHot Pad PriorBox Proposal
        Range ShapeOf Softmax Squeeze TopK""",
    2: "BatchToSpace Gelu MVN ReorgYolo ROIPooling SpaceToBatch",
    3: """Assign Broadcast Bucketize CumSum EmbeddingBagOffsetsSum EmbeddingBagPackedSum
        EmbeddingSegmentsSum ExtractImagePatches GRUCell NonMaxSuppression NonZero ReadValue
        ROIAlign ScatterElementsUpdate ScatterUpdate ShapeOf TopK""",
    4: """Acosh Asinh Atanh CTCLoss HSwish Interpolate LSTMCell Mish NonMaxSuppression Proposal
        Range ReduceL1 ReduceL2 ScatterNDUpdate SoftPlus Swish""",
    5: """BatchNormInference GatherND GRUSequence HSigmoid LogSoftmax Loop LSTMSequence
        NonMaxSuppression RNNSequence Round""",
    6: """Assign CTCGreedyDecoderSeqLen ExperimentalDetectronDetectionOutput
        ExperimentalDetectronGenerateProposalsSingleImage ExperimentalDetectronPriorGridGenerator
        ExperimentalDetectronROIFeatureExtractor ExperimentalDetectronTopKROIs GatherElements MVN
        ReadValue""",
    7: "DFT Einsum Gather Gelu IDFT Roll",
    8: """AdaptiveAvgPool AdaptiveMaxPool DeformableConvolution DetectionOutput Gather GatherND
        I420toBGR I420toRGB If MatrixNms MaxPool MulticlassNms NV12toBGR NV12toRGB PriorBox
        RandomUniform Slice Softmax""",
    9: """Eye GenerateProposals GridSample IRDFT MulticlassNms NonMaxSuppression RDFT ROIAlign
        SoftSign""",
    10: "IsFinite IsInf IsNaN Unique",
    11: "Interpolate TopK",
    12: "GroupNormalization Pad ScatterElementsUpdate",
    13: """BitwiseAnd BitwiseNot BitwiseOr BitwiseXor FakeConvert Multinomial NMSRotated
        ScaledDotProductAttention""",
    14: "AvgPool ConvertPromoteTypes Inverse MaxPool",
    15: """BitwiseLeftShift BitwiseRightShift Col2Im EmbeddingBagOffsets EmbeddingBagPacked
        ROIAlignRotated ScatterNDUpdate SearchSorted SliceScatter Squeeze STFT StringTensorPack
        StringTensorUnpack""",
    16: "AvgPool Identity ISTFT OneHot SegmentMax SparseFillEmptyRows",
}
_DROPPED_IN = {"reverse": 4, "xor": 4}


def opset_number(version: object) -> int | None:
    match = re.fullmatch(r"opset([1-9][0-9]{0,3})", str(version))
    return int(match[1]) if match else None


def definitions(op: str) -> list[int]:
    """Return the operator sets that define `op` anew, oldest first."""
    return _definitions_by_operator().get(op.lower(), [1])


@cache
def _definitions_by_operator() -> dict[str, list[int]]:
    table: dict[str, list[int]] = {}
    for opset, ops in _NEW_IN.items():
        for op in ops.lower().split():
            table.setdefault(op, []).append(opset)
    return table


def selected(op: str, opset: int) -> int | None:
    """Return the definition of `op` in `opset`, if it has one."""
    if opset >= _DROPPED_IN.get(op.lower(), opset + 1):
        return None
    return max((number for number in definitions(op) if number <= opset), default=None)
