"""Every binary layout of TOSA, each as a change from the one before.

An enum or a union lists its members in order of value, and a table its fields in order of slot.
A field is `name:type`, with `[]` after it for a vector; the type is int32 unless given. Plain words
define a list anew, `+new` appends, `-old` removes, and `old>new,other` replaces.

What was only ever renamed has its last name throughout (`pad` was `padding`, `FP32` was `FLOAT`),
so a file that fits several layouts gives one graph. Defaults are zero, but for version numbers.
"""

ENUMS = frozenset(
    {"DType", "Op", "ResizeMode", "NanMode", "RoundingMode", "BlockSize", "BlockShape"}
)
UNIONS = frozenset({"Attribute", "QuantInfo"})

CHANGES: dict[str, dict[str, str]] = {
    "0.21": {
        "DType": "UNKNOWN BOOL UINT8 INT4 INT8 INT16 INT32 INT48 FP32",
        "ResizeMode": "UNKNOWN NEAREST BILINEAR",
        "Op": """
            UNKNOWN ARGMAX AVG_POOL2D CONV2D CONV3D DEPTHWISE_CONV2D FULLY_CONNECTED MATMUL
            MAX_POOL2D TRANSPOSE_CONV2D CLAMP RELUN SIGMOID TANH ADD ARITHMETIC_RIGHT_SHIFT
            BITWISE_AND BITWISE_OR BITWISE_XOR LOGICAL_AND LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT
            LOGICAL_OR LOGICAL_XOR MAXIMUM MINIMUM MUL POW SUB TABLE ABS BITWISE_NOT CEIL CLZ EXP
            FLOOR LOG LOGICAL_NOT NEGATE RECIPROCAL RSQRT SELECT EQUAL GREATER GREATER_EQUAL
            REDUCE_ANY REDUCE_ALL REDUCE_MAX REDUCE_MIN REDUCE_PRODUCT REDUCE_SUM CONCAT PAD RESHAPE
            REVERSE SLICE TILE TRANSPOSE GATHER SCATTER RESIZE CAST RESCALE CONST PLACEHOLDER
            IDENTITY IDENTITYN CUSTOM COND_IF WHILE_LOOP""",
        "Attribute": """
            NONE Pool Conv TransposeConv ReluN Axis Reshape Slice Tile Resize Clamp Rescale Mul
            ArithmeticRightShift CondIf WhileLoop""",
        "Pool": "pad[] kernel[] stride[]",
        "Conv": "pad[] stride[] dilation[]",
        "TransposeConv": "out_pad[] stride[] dilation[] output_shape[]",
        "ReluN": "max_int max_fp:float32",
        "Axis": "axis",
        "Reshape": "new_shape[]",
        "Slice": "start[] size[]",
        "Tile": "multiples[]",
        "Resize": """
            output_size[] stride[] offset[] shift stride_fp:float32[] offset_fp:float32[]
            mode:ResizeMode""",
        "Clamp": "min_int max_int min_fp:float32 max_fp:float32",
        "Rescale": """
            input_zp output_zp multiplier[] shift[] scale32:bool double_round:bool
            per_channel:bool""",
        "Mul": "shift",
        "ArithmeticRightShift": "round:bool",
        "CondIf": "then_branch:string else_branch:string",
        "WhileLoop": "cond_branch:string body_branch:string",
        "QuantInfo": "NONE UnaryQuant ConvQuant MatMulQuant PadQuant",
        "UnaryQuant": "input_zp output_zp",
        "ConvQuant": "input_zp weight_zp",
        "MatMulQuant": "a_zp b_zp",
        "PadQuant": "input_zp",
        "Version": "major minor patch draft:bool",
        "Tensor": "name:string shape[] type:DType npy_filename:string",
        "Operator": """
            op:Op attribute:Attribute inputs:string[] outputs:string[] quant_info:QuantInfo""",
        "Block": """
            name:string operators:Operator[] tensors:Tensor[] inputs:string[] outputs:string[]""",
        "Graph": "version:Version blocks:Block[]",
    },
    "0.22": {"Op": "BITWISE_XOR>BITWISE_XOR,INTDIV -PLACEHOLDER -IDENTITYN"},
    "0.22-inline": {"Tensor": "npy_filename>data:bytes"},
    "0.23": {
        "Op": "RELUN>RESERVED",
        "Attribute": "ReluN>Pad +Transpose +Table",
        "Pad": "padding[] pad_const_int pad_const_fp:float32",
        "Transpose": "perms[]",
        "Table": "table[]",
    },
    "0.24": {"DType": "+UINT16", "Table": "table:int16[]"},
    "0.25": {"TransposeConv": "-dilation"},
    "0.30": {
        "Operator": "-quant_info",
        "Attribute": "+MatMul +FullyConnected +Negate",
        "Pool": "+input_zp +output_zp",
        "Conv TransposeConv FullyConnected": "+input_zp +weight_zp",
        "MatMul": "a_zp b_zp",
        "Negate": "input1_zp output_zp",
    },
    "0.40": {"Resize": "scale:int16[] offset:int16[] border:int16[] mode:ResizeMode"},
    "0.50": {
        "DType": "+FP16 +BF16",
        "Pool Conv TransposeConv MatMul FullyConnected": "+accum_dtype:DType",
    },
    "0.60": {
        "Op": "+FFT2D +RFFT2D",
        "Attribute": "+Custom +FFT",
        "Conv TransposeConv MatMul FullyConnected": "-accum_dtype",
        "Pad": "pad_const_fp>pad_const_fp:bytes",
        "Clamp": "min_fp>min_fp:bytes max_fp>max_fp:bytes",
        "Custom": "operator_name:string domain_name:string implementation_attrs:bytes",
        "FFT": "inverse:bool",
        "Region": "name:string blocks:Block[]",
        "Graph": "blocks>regions:Region[]",
    },
    "0.70": {},
    # No published schema has this, but Arm's example of variable tensors does.
    "0.80-pre": {"Tensor": "data>variable:bool,data:bytes"},
    "0.80.0": {
        "DType": "+SHAPE",
        "Op": "+ERF +DIM",
        "Rescale": "+input_unsigned:bool +output_unsigned:bool",
        "Tensor": "-variable +variable:bool +is_unranked:bool",
    },
    "0.80.1": {
        "Attribute": "+RFFT",
        "Conv TransposeConv FFT RFFT": "+local_bound:bool",
        "Tensor": "+variable_name:string",
    },
    "0.90": {"Op": "+CONST_SHAPE +CONCAT_SHAPE +ADD_SHAPE +SUB_SHAPE +MUL_SHAPE +DIV_SHAPE"},
    # From here `Attribute` follows `Op`: each operator has a table of its name, empty unless given.
    "1.0": {
        "DType": "-UINT8 -UINT16 +FP8E4M3 +FP8E5M2",
        "NanMode": "UNKNOWN PROPAGATE IGNORE",
        "RoundingMode": "UNKNOWN SINGLE_ROUND INEXACT_ROUND DOUBLE_ROUND",
        "Op": """
            -FFT2D -RFFT2D -ERF FULLY_CONNECTED>FFT2D MAX_POOL2D>MAX_POOL2D,RFFT2D RESERVED>ERF
            CLZ>CLZ,COS RSQRT>RSQRT,SIN -REDUCE_ANY REDUCE_ALL>REDUCE_ALL,REDUCE_ANY
            DIM>VARIABLE,VARIABLE_WRITE,VARIABLE_READ
            -CONCAT_SHAPE -ADD_SHAPE -SUB_SHAPE -MUL_SHAPE -DIV_SHAPE""",
        "ARGMAX REDUCE_MAX REDUCE_MIN": "axis nan_mode:NanMode",
        "REDUCE_ALL REDUCE_ANY REDUCE_PRODUCT REDUCE_SUM CONCAT REVERSE": "axis",
        "AVG_POOL2D": "kernel[] stride[] pad[] acc_type:DType",
        "MAX_POOL2D": "kernel[] stride[] pad[] nan_mode:NanMode",
        "CONV2D CONV3D DEPTHWISE_CONV2D": """
            pad[] stride[] dilation[] local_bound:bool acc_type:DType""",
        "TRANSPOSE_CONV2D": "out_pad[] stride[] local_bound:bool acc_type:DType",
        "FFT2D": "inverse:bool local_bound:bool",
        "RFFT2D": "local_bound:bool",
        "CLAMP": "min_val:bytes max_val:bytes nan_mode:NanMode",
        "ARITHMETIC_RIGHT_SHIFT": "round:bool",
        "MAXIMUM MINIMUM": "nan_mode:NanMode",
        "TRANSPOSE": "perms[]",
        "RESIZE": "mode:ResizeMode",
        "RESCALE": """
            scale32:bool rounding_mode:RoundingMode per_channel:bool input_unsigned:bool
            output_unsigned:bool""",
        "CUSTOM": "operator_name:string domain_name:string implementation_attrs:bytes",
        "COND_IF": "then_graph:string else_graph:string",
        "WHILE_LOOP": "cond_graph:string body_graph:string",
        "Tensor": "+offset:uint64 +size:uint64",
        "Shape": "name:string rank:uint32 data:bytes",
        "Location": "text:string",
        "Operator": "+location:Location",
        "Block": "+shapes:Shape[]",
    },
    "1.1": {
        "DType": "+FP6E2M3 +FP6E3M2 +FP4E2M1 +FP8UE8M0 +INT64 +MXINT8",
        "BlockSize": "UNKNOWN BLOCK_SIZE_1 BLOCK_SIZE_32=32",
        "BlockShape": "UNKNOWN BLOCK_SHAPE_32=32",
        "Op": """
            +MATMUL_T_BLOCK_SCALED +CAST_FROM_BLOCK_SCALED +CAST_TO_BLOCK_SCALED +DIM +CONCAT_SHAPE
            +ADD_SHAPE +SUB_SHAPE +MUL_SHAPE +SLICE_SHAPE +EXP2_SHAPE +LOG2_CEIL_SHAPE
            +LOG2_FLOOR_SHAPE +MAX_SHAPE +MIN_SHAPE +MOD_SHAPE +DIV_CEIL_SHAPE +DIV_FLOOR_SHAPE
            +ASSERT_EQUAL_SHAPE +CONV2D_BLOCK_SCALED +MAX_POOL2D_ADAPTIVE +AVG_POOL2D_ADAPTIVE
            +RESHAPE_BLOCK_SCALED +ROW_GATHER_BLOCK_SCALED +ROW_GATHER +MATMUL_T +ARGMIN""",
        """MATMUL_T_BLOCK_SCALED CAST_FROM_BLOCK_SCALED CAST_TO_BLOCK_SCALED CONV2D_BLOCK_SCALED
        RESHAPE_BLOCK_SCALED ROW_GATHER_BLOCK_SCALED""": "block_size:BlockSize",
        "AVG_POOL2D_ADAPTIVE": "acc_type:DType",
        "MAX_POOL2D_ADAPTIVE": "nan_mode:NanMode",
        "ARGMIN": "axis nan_mode:NanMode",
        "ASSERT_EQUAL_SHAPE": "allow_broadcast:bool",
        "CAST": "input_unsigned:bool",
        "DIM": "axis",
        "Tensor": """
            +scale_type:DType +scale_data:bytes +block_shape:BlockShape +scale_offset:uint64
            +scale_size:uint64""",
        "Software": "major minor micro modifier:string",
        "Compatibility": "min_reader_version:Software features:uint64",
        "Graph": "+software_version:Software +compatibility:Compatibility",
    },
}

# Fields that real files of a version have beyond its schema.
EXTRA_FIELDS = {
    "0.60": {"Conv TransposeConv MatMul FullyConnected": "+accum_dtype:DType"},  # left from 0.50
    "1.0": CHANGES["1.1"],  # current writers have one schema for both
}

# Before 1.0, operators share attribute tables.
ATTRIBUTE_OF = {
    **dict.fromkeys(("AVG_POOL2D", "MAX_POOL2D"), "Pool"),
    **dict.fromkeys(("CONV2D", "CONV3D", "DEPTHWISE_CONV2D"), "Conv"),
    **dict.fromkeys(("ARGMAX", "CONCAT", "REVERSE", "DIM", "REDUCE_ANY", "REDUCE_ALL"), "Axis"),
    **dict.fromkeys(("REDUCE_MAX", "REDUCE_MIN", "REDUCE_PRODUCT", "REDUCE_SUM"), "Axis"),
    **{op: op.title() for op in ("CLAMP", "CUSTOM", "MUL", "NEGATE", "PAD", "RESCALE", "RESHAPE")},
    **{op: op.title() for op in ("RESIZE", "SLICE", "TABLE", "TILE", "TRANSPOSE")},
    "ARITHMETIC_RIGHT_SHIFT": "ArithmeticRightShift",
    "COND_IF": "CondIf",
    "FFT2D": "FFT",
    "FULLY_CONNECTED": "FullyConnected",
    "MATMUL": "MatMul",
    "RELUN": "ReluN",
    "RFFT2D": "RFFT",
    "TRANSPOSE_CONV2D": "TransposeConv",
    "WHILE_LOOP": "WhileLoop",
}
QUANT_INFO_OF = {
    **dict.fromkeys(("AVG_POOL2D", "MAX_POOL2D", "NEGATE"), "UnaryQuant"),
    **dict.fromkeys(("CONV2D", "CONV3D", "DEPTHWISE_CONV2D"), "ConvQuant"),
    **dict.fromkeys(("FULLY_CONNECTED", "TRANSPOSE_CONV2D"), "ConvQuant"),
    "MATMUL": "MatMulQuant",
    "PAD": "PadQuant",
}
