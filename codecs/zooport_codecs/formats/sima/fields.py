"""Which strings of a document are array references: the keys of each record, by position.

In each list of keys, `key` holds plain data, `key:array` a reference, `key:name` one or a list of
the records or unions of that name, and `key:{name}` a mapping from any names to these. The plain
keys are listed because the strings under a key that is not listed are read differently.
"""

RECORDS = {
    "net": (
        "name nodes:node parameters output status execution_order prune_dict:{} float_node_list "
        "is_subgraph _backend _target"
    ),
    "node": "name parameters inputs ir:ir status layer_stats:layer_stats",
    "tensor_type": "scalar shape",
    "udf": "input_shape scalar_type",
    "multiply": "scalar_type lhs_input_shape rhs_input_shape",
    "constant": "data:array",
    "conv": (
        "stride dilation padding output_padding is_transposed weight_shape input_spatial_shape "
        "batch_size input_type"
    ),
    "add": "scalar_type lhs_input_shape rhs_input_shape",
    "tuple": "input_types:tensor_type",
    "concatenate": "scalar_type axis input_types:tensor_type",
    "signature": "inputs:{tensor_type_tree} output:tensor_type_tree",
    "strided_slice": "begin end strides axes:sequence slice_mode input_shape input_type",
    "tuple_concat": "tuple:tuple concat:concatenate",
    "calib": (
        "observer intermediate_observers quant:quant_type_tree input_quant:{quant_type_tree} "
        "precomputed_quant:quantization"
    ),
    "quant_type": "type:tensor_type quant:quantization requant_method",
    "quantization": "scale zero_point bits min_val max_val",
    "udf_quant": (
        "attrs:udf input_signed output_signed lookup_table:array input_int16 requant:requant"
    ),
    "multiply_quant": (
        "lhs_input_shape rhs_input_shape input_int16 intrinsic_shift requant:requant "
        "lhs_zero_point rhs_zero_point layer_bits"
    ),
    "leaky_relu_quant": "alpha input_shape right_shift zero_point bits rounding",
    "upsampling": "input_shape scale_h scale_w layout method align_corners scalar_type",
    "argmax": "axis exclude keepdims shape select_last_index result_type input_type",
    "concat_quant": (
        "attrs:concatenate requants:requant layer_bits input_scales node_scales node_zps"
    ),
    "instance_norm": "axis input_data_shape mean_shape variance_shape epsilon scalar_type",
    "variance": "input_data_shape mean_shape scalar_type axis",
    "quant_config": (
        "asymmetric:setting per_channel:setting leaky_relu_uses_udf:setting "
        "quantization_precision:setting intermediate_int32:setting bias_correction:setting "
        "requantization_mode:setting output_int32:setting"
    ),
    "setting": "value:option",
    "empty": "empty",
    "layer_stats": "metric error_value",
    "metadata": "relay_ir_name",
}

# For each union, the key of its tag, and the keys that each tag brings.
UNIONS = {
    "ir": ("node_type", {
        "operator": (
            "op attrs:attrs calib:calib quant:quant quant_config:quant_config backend "
            "metadata:metadata"
        ),
        "subgraph": RECORDS["net"],
    }),
    "attrs": ("op", {
        "placeholder": "type:tensor_type",
        "constant": "data:array",
        "max_pool": (
            "ceil_mode out_layout layout padding pool_size strides dilation input_shape "
            "scalar_type"
        ),
        "avg_pool": (
            "ceil_mode out_layout layout padding pool_size strides dilation input_shape "
            "scalar_type count_include_pad"
        ),
        "adaptive_avg_pool2d": "output_size out_layout layout",
        "relu": "scalar_type input_shape",
        "add": "scalar_type lhs_input_shape rhs_input_shape",
        "bias_add": "input_shape axis",
        "multiply": "scalar_type lhs_input_shape rhs_input_shape",
        "mean": "axis exclude keepdims shape",
        "squeeze": "axis input_shape input_type",
        "argmax": RECORDS["argmax"],
        "softmax": "axis input_shape scalar_type",
        "tuple": "input_types:tensor_type",
        "pad": "pad_mode pad_width input_shape",
        "lrn": "alpha axis beta bias size shape",
        "concat": "scalar_type axis input_types:tensor_type",
        "transpose": "axes input_shape input_type",
        "depth_to_space": "block_size mode input_shape input_type",
        "clip": "min max shape scalar_type",
        "reshape": "input_shape dtype output_shape",
        "expand_dims": "axis num_newaxis input_shape input_type",
        "batch_flatten": "",
        "upsample": RECORDS["upsampling"],
        "layout_transform": "input_type:tensor_type src_layout dst_layout implicitly_removable",
        "tessellation_transform": "slice_shape align_c16 cblock input_shape",
        "detessellation_transform": (
            "slice_shape align_c16 cblock frame_type:tensor_type input_shape"
        ),
        "pack_transform": "input_shapes:tensor_type result_type",
        "unpack_transform": "input_shape tensor_types:tensor_type",
        "normalization_transform": "channel_params input_type:tensor_type",
        "quantization_transform": "channel_params input_shape num_bits rounding output_data_type",
        "dequantization_transform": "channel_params input_type:tensor_type output_type",
        "resize_transform": (
            "target_height target_width keep_aspect deposit_location method "
            "input_type:tensor_type"
        ),
        "chroma_upsample_transform": "frame_height frame_width yuv_sampling input_type:tensor_type",
        "yuv_rgb_conversion_transform": "conversion std input_shape",
        "bgr_rgb_conversion_transform": "conversion input_shape",
        "sigmoid_transform": "save_int16 input_shape",
        "nms_maxpool_transform": "kernel input_type:tensor_type",
        "cast": "out_dtype input_shape input_type",
        "extm": "axis exclude keepdims shape max",
        "sum": "axis exclude keepdims shape num_element",
        "prod": "axis exclude keepdims shape",
        "tuple_get_item": "input_types:tensor_type index",
        "subtract": "scalar_type lhs_input_shape rhs_input_shape",
        "power": "lhs_input_shape rhs_input_shape",
        "maximum": "input_shape",
        "minimum": "input_shape",
        "full": "shape dtype",
        "tile": "reps",
        "split": "dividers axis input_shape input_type",
        "take": "axis batch_dims mode input_shape indices_shape input_type",
        "strided_slice": RECORDS["strided_slice"],
        "broadcast_to": "input_type:tensor_type output_shape",
        "resize2d": (
            "size roi layout method coordinate_transformation_mode rounding_method cubic_alpha "
            "cubic_exclude extrapolation_value out_dtype input_shape"
        ),
        "udf": "input_shape scalar_type",
        "divide": "udf_attrs:udf multiply_attrs:multiply",
        "leaky_relu": "input_shape scalar_type alpha",
        "prelu": "scalar_type axis alpha:array input_shape",
        "swish": "input_shape scalar_type",
        "conv_add_activation": (
            "weights:constant conv:conv bias:constant add:conv_add activ:activation"
        ),
        "add_activation": "add:add activation:activation",
        "tuple_concat": "tuple:tuple concat:concatenate",
        "constant_multiply_add": (
            "scalar_type lhs_input_shape rhs_input_shape in1:constant in2:constant"
        ),
        "external": "external_input_list type:signature backend irmodule operations",
        "qnn_quantize": (
            "out_dtype axis input_type:tensor_type output_scale:array output_zero_point:array"
        ),
        "qnn_dequantize": "axis input_type:tensor_type input_scale:array input_zero_point:array",
        "qnn_requantize": "axis rounding compute_dtype out_dtype input_type:tensor_type",
        "qnn_binary": "",
        "batch_matmul": "transpose_b input_shapes scalar_type",
        "layer_norm": "axis input_shape epsilon scalar_type",
        "slice_concat": "slice_attrs:strided_slice tuple_concat_attrs:tuple_concat",
        "rms_norm": "input_shape epsilon scalar_type",
        "instance_norm": RECORDS["instance_norm"],
        "grid_sample": "input_shape grid_shape method padding_mode align_corners scalar_type",
        "variance": "input_data_shape mean_shape scalar_type axis",
    }),
    "conv_add": ("add_type", {
        "per_channel": "input_shape axis",
        "per_element": "scalar_type lhs_input_shape rhs_input_shape",
    }),
    "activation": ("activation", {
        "clip": "min max shape scalar_type",
        "relu": "scalar_type input_shape",
    }),
    "tensor_type_tree": ("type", {
        "tensor": "value:tensor_type",
        "tuple": "elements:tensor_type_tree",
    }),
    "quant_type_tree": ("type", {
        "tensor": "value:quant_type",
        "tuple": "elements:quant_type_tree",
    }),
    "quant": ("op", {
        "placeholder": "type:tensor_type quantization:quantization",
        "constant": "data:array",
        "pool": "pool_attrs:attrs pad_value rounding_type input_int16 requant:requant",
        "add": (
            "lhs_input_shape rhs_input_shape input_int16 requant:requant relu_zero_point "
            "lhs_scale rhs_scale layer_bits activ_attrs:quant_activation"
        ),
        "multiply": RECORDS["multiply_quant"],
        "concat": RECORDS["concat_quant"],
        "image_resize_2d": "image_resize2d_attrs:attrs input_zp input_scale rounding_type",
        "udf": RECORDS["udf_quant"],
        "divide": "udf_attrs:udf_quant mulitply_attrs:multiply_quant",
        "leaky_relu": "attrs:attrs use_udf leaky_relu:leaky_relu_quant udf:udf_quant",
        "prelu": "axis input_shape quant_alpha:array alpha_shift data_zero_point",
        "conv": (
            "conv:conv weight_quant_data:array requant:requant scale zero_point input_zp "
            "bias_quant_data:array per_channel activ_attrs:quant_activation input_int16 "
            "msb_left_shift:array"
        ),
        "mean": "attrs:attrs node_scales node_zps",
        "lrn": (
            "axis size shape input_zp lut_scale lut_zp_corr lut_sh output_scale output_zp_corr "
            "output_sh lookup_table:array"
        ),
        "softmax": (
            "axis input_shape exp_zp rec_zp requant_lut:requant requant_output:requant "
            "lookup_table_exp:array lookup_table_rec:array enable_int16 lut_input_pre_shift "
            "output_pre_shift"
        ),
        "upsample": "attrs:upsampling input_zp input_scale rounding_type input_int16",
        "qnn_requantize": "attrs:attrs requant:requant",
        "qnn_subtract": "attrs:attrs input_int16 requant:requant lhs_scale rhs_scale layer_bits",
        "tuple": "input_types:tensor_type",
        "tuple_get_item": "input_types:tensor_type index",
        "layout_transform": "input_type:tensor_type src_layout dst_layout implicitly_removable",
        "argmax": "attrs:argmax",
        "batch_matmul": "attrs:attrs lhs_zp rhs_zp requant:requant intrinsic_shift",
        "layer_norm": (
            "axis input_shape zp_rsqrt lookup_table_rsqrt:array requant_mean:requant "
            "requant_lut_input:requant requant_output:requant"
        ),
        "slice_concat": "slice_attrs:strided_slice tuple_concat_attrs:concat_quant",
        "broadcast_to": "input_type:tensor_type output_shape",
        "rms_norm": (
            "input_shape zp_ifm lookup_table_rsqrt:array zp_rsqrt requant_lut_input:requant "
            "requant_output:requant lut_input_pre_shift output_pre_shift enable_lut_int16"
        ),
        "instance_norm": "attrs:instance_norm lut_rsqrt:array zp_rsqrt requant_out:requant",
        "variance": "attrs:variance requant:requant requant_var:requant",
        "clip": "min max shape scalar_type",
        "relu": "input_shape zero_point",
    }),
    "requant": ("requant_type", {
        "tflite": "sc_correction:array shift:array rounding zp_correction out_dtype",
        "arith_folded": "shift:array rounding out_dtype",
        "fractional_zero": "sc_correction zp_correction shift:array rounding out_dtype",
        "renormalize": "sc_correction:array shift:array rounding out_dtype",
    }),
    "quant_activation": ("activation", {
        "fp_clip": "min max shape scalar_type",
        "fp_relu": "scalar_type input_shape",
        "clip": "min max shape scalar_type",
        "relu": "input_shape zero_point",
    }),
    "option": ("Option", {
        "empty": "no_value_set:empty",
        "value": "has_value",
    }),
    "sequence": ("sequence", {
        "tuple": "value",
        "list": "value",
    }),
}  # fmt: skip
