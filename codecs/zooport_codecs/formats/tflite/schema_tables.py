"""The fields of TFLite's tables, in the order of their slots.

A field is `name:type=default`. The type is int32 and the default 0 where they are left out, and
`[]` makes a vector. The member of a union is named by the field before it. Tables that have no
field are not listed. `tests/formats/tflite/test_schema.py` compares all this with LiteRT.
"""

TABLES = {
    "AddOptions": "fused_activation_function:ActivationFunctionType pot_scale_int16:bool=1",
    "ArgMaxOptions": "output_type:TensorType",
    "ArgMinOptions": "output_type:TensorType",
    "BatchMatMulOptions": "adj_x:bool adj_y:bool asymmetric_quantize_inputs:bool",
    "BidirectionalSequenceLSTMOptions": (
        "fused_activation_function:ActivationFunctionType cell_clip:float32 proj_clip:float32 "
        "merge_outputs:bool time_major:bool=1 asymmetric_quantize_inputs:bool"
    ),
    "BidirectionalSequenceRNNOptions": (
        "time_major:bool fused_activation_function:ActivationFunctionType merge_outputs:bool "
        "asymmetric_quantize_inputs:bool"
    ),
    "BlockwiseQuantization": "scales zero_points block_size block_shape:int32[]",
    "BucketizeOptions": "boundaries:float32[]",
    "Buffer": "data:uint8[] offset:uint64 size:uint64",
    "CallOnceOptions": "init_subgraph_index",
    "CallOptions": "subgraph:uint32",
    "CastOptions": "in_data_type:TensorType out_data_type:TensorType",
    "ConcatEmbeddingsOptions": (
        "num_channels num_columns_per_channel:int32[] embedding_dim_per_channel:int32[]"
    ),
    "ConcatenationOptions": "axis fused_activation_function:ActivationFunctionType",
    "Conv2DOptions": (
        "padding:Padding stride_w stride_h fused_activation_function:ActivationFunctionType "
        "dilation_w_factor=1 dilation_h_factor=1 quantized_bias_type:TensorType"
    ),
    "Conv3DOptions": (
        "padding:Padding stride_d stride_w stride_h "
        "fused_activation_function:ActivationFunctionType dilation_d_factor=1 dilation_w_factor=1 "
        "dilation_h_factor=1"
    ),
    "CumsumOptions": "exclusive:bool reverse:bool",
    "CustomQuantization": "custom:uint8[]",
    "DepthToSpaceOptions": "block_size",
    "DepthwiseConv2DOptions": (
        "padding:Padding stride_w stride_h depth_multiplier "
        "fused_activation_function:ActivationFunctionType dilation_w_factor=1 dilation_h_factor=1"
    ),
    "DimensionMetadata": (
        "format:DimensionType dense_size array_segments_type:SparseIndexVector "
        "array_segments:union array_indices_type:SparseIndexVector array_indices:union"
    ),
    "DivOptions": "fused_activation_function:ActivationFunctionType",
    "EmbeddingLookupSparseOptions": "combiner:CombinerType",
    "ExternalBuffer": "id:uint32 group:uint32 offset:uint64 length:uint64 packing:string",
    "ExternalBufferGroup": "name:string",
    "FakeQuantOptions": "min:float32 max:float32 num_bits narrow_range:bool",
    "FullyConnectedOptions": (
        "fused_activation_function:ActivationFunctionType "
        "weights_format:FullyConnectedOptionsWeightsFormat keep_num_dims:bool "
        "asymmetric_quantize_inputs:bool quantized_bias_type:TensorType quant_spec:uint8[]"
    ),
    "GatherOptions": "axis batch_dims",
    "GeluOptions": "approximate:bool",
    "HashtableOptions": "table_id key_dtype:TensorType value_dtype:TensorType",
    "IfOptions": "then_subgraph_index else_subgraph_index",
    "Int32Vector": "values:int32[]",
    "L2NormOptions": "fused_activation_function:ActivationFunctionType",
    "LSHProjectionOptions": "type:LSHProjectionType",
    "LSTMOptions": (
        "fused_activation_function:ActivationFunctionType cell_clip:float32 proj_clip:float32 "
        "kernel_type:LSTMKernelType asymmetric_quantize_inputs:bool"
    ),
    "LeakyReluOptions": "alpha:float32",
    "LocalResponseNormalizationOptions": "radius bias:float32 alpha:float32 beta:float32",
    "Metadata": "name:string buffer:uint32",
    "MirrorPadOptions": "mode:MirrorPadMode",
    "Model": (
        "version:uint32 operator_codes:OperatorCode[] subgraphs:SubGraph[] description:string "
        "buffers:Buffer[] metadata_buffer:int32[] metadata:Metadata[] "
        "signature_defs:SignatureDef[] external_buffer_groups:ExternalBufferGroup[] "
        "external_buffers:ExternalBuffer[]"
    ),
    "MulOptions": "fused_activation_function:ActivationFunctionType",
    "MultiAxisQuantization": "scales zero_points block_size quantized_dimensions:int32[]",
    "OneHotOptions": "axis",
    "Operator": (
        "opcode_index:uint32 inputs:int32[] outputs:int32[] builtin_options_type:BuiltinOptions "
        "builtin_options:union custom_options:uint8[] custom_options_format:int8 "
        "mutating_variable_inputs:bool[] intermediates:int32[] large_custom_options_offset:uint64 "
        "large_custom_options_size:uint64 builtin_options_2_type:BuiltinOptions2 "
        "builtin_options_2:union debug_metadata_index=-1"
    ),
    "OperatorCode": "deprecated_builtin_code:int8 custom_code:string version=1 builtin_code",
    "PackOptions": "values_count axis",
    "Pool2DOptions": (
        "padding:Padding stride_w stride_h filter_width filter_height "
        "fused_activation_function:ActivationFunctionType"
    ),
    "QuantizationParameters": (
        "min:float32[] max:float32[] scale:float32[] zero_point:int64[] "
        "details_type:QuantizationDetails details:union quantized_dimension"
    ),
    "RNNOptions": (
        "fused_activation_function:ActivationFunctionType asymmetric_quantize_inputs:bool"
    ),
    "RandomOptions": "seed:int64 seed2:int64",
    "ReduceWindowOptions": "reduce_function",
    "ReducerOptions": "keep_dims:bool",
    "ReshapeOptions": "new_shape:int32[]",
    "ResizeBilinearOptions": "new_height new_width align_corners:bool half_pixel_centers:bool",
    "ResizeNearestNeighborOptions": "align_corners:bool half_pixel_centers:bool",
    "ReverseSequenceOptions": "seq_dim batch_dim",
    "SVDFOptions": (
        "rank fused_activation_function:ActivationFunctionType asymmetric_quantize_inputs:bool"
    ),
    "SequenceRNNOptions": (
        "time_major:bool fused_activation_function:ActivationFunctionType "
        "asymmetric_quantize_inputs:bool"
    ),
    "ShapeOptions": "out_type:TensorType",
    "SignatureDef": (
        "inputs:TensorMap[] outputs:TensorMap[] signature_key:string deprecated_tag:string "
        "subgraph_index:uint32"
    ),
    "SkipGramOptions": "ngram_size max_skip_size include_all_ngrams:bool",
    "SoftmaxOptions": "beta:float32",
    "SpaceToDepthOptions": "block_size",
    "SparseToDenseOptions": "validate_indices:bool",
    "SparsityParameters": (
        "traversal_order:int32[] block_map:int32[] dim_metadata:DimensionMetadata[]"
    ),
    "SplitOptions": "num_splits",
    "SplitVOptions": "num_splits",
    "SqueezeOptions": "squeeze_dims:int32[]",
    "StableHLOCompositeOptions": (
        "name:string decomposition_subgraph_index composite_attributes:uint8[] "
        "composite_attributes_format:int8 version"
    ),
    "StablehloBroadcastInDimOptions": "broadcast_dimensions:int64[]",
    "StablehloCaseOptions": "branch_subgraph_indices:int32[]",
    "StablehloCompareOptions": "comparison_direction:uint32 compare_type:uint32",
    "StablehloConcatenateOptions": "dimension:int64",
    "StablehloConvolutionOptions": (
        "window_strides:int64[] padding:int64[] lhs_dilation:int64[] rhs_dilation:int64[] "
        "window_reversal:bool[] input_batch_dimension:int64 input_feature_dimension:int64 "
        "input_spatial_dimensions:int64[] kernel_input_feature_dimension:int64 "
        "kernel_output_feature_dimension:int64 kernel_spatial_dimensions:int64[] "
        "output_batch_dimension:int64 output_feature_dimension:int64 "
        "output_spatial_dimensions:int64[] feature_group_count:int64 batch_group_count:int64 "
        "precision_config:uint32[]"
    ),
    "StablehloCustomCallOptions": (
        "call_target_name:string has_side_effect:bool backend_config:string api_version "
        "called_computations:int32[] custom_attributes:uint8[]"
    ),
    "StablehloDotGeneralOptions": (
        "lhs_batching_dimensions:int64[] rhs_batching_dimensions:int64[] "
        "lhs_contracting_dimensions:int64[] rhs_contracting_dimensions:int64[] "
        "precision_config:uint32[]"
    ),
    "StablehloDynamicSliceOptions": "slice_sizes:int64[]",
    "StablehloGatherOptions": (
        "offset_dims:int64[] collapsed_slice_dims:int64[] start_index_map:int64[] "
        "index_vector_dim:int64 slice_sizes:int64[] indices_are_sorted:bool"
    ),
    "StablehloIotaOptions": "iota_dimension:int64",
    "StablehloPadOptions": (
        "edge_padding_low:int64[] edge_padding_high:int64[] interior_padding:int64[]"
    ),
    "StablehloReduceOptions": "dimensions:int64[] body_subgraph_index",
    "StablehloReduceWindowOptions": (
        "window_dimensions:int64[] window_strides:int64[] base_dilations:int64[] "
        "window_dilations:int64[] padding:int64[] body_subgraph_index"
    ),
    "StablehloRngBitGeneratorOptions": "algorithm:RngAlgorithm",
    "StablehloScatterOptions": (
        "indices_are_sorted:bool update_window_dims:int64[] inserted_window_dims:int64[] "
        "scatter_dims_to_operand_dims:int64[] index_vector_dim:int64 unique_indices:bool "
        "update_computation_subgraph_index"
    ),
    "StablehloSliceOptions": "start_indices:int64[] limit_indices:int64[] strides:int64[]",
    "StablehloSortOptions": "dimension:int64 is_stable:bool comparator_subgraph_index",
    "StablehloTransposeOptions": "permutation:int64[]",
    "StablehloWhileOptions": "cond_subgraph_index body_subgraph_index",
    "StridedSliceOptions": (
        "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask offset:bool"
    ),
    "SubGraph": (
        "tensors:Tensor[] inputs:int32[] outputs:int32[] operators:Operator[] name:string "
        "debug_metadata_index=-1"
    ),
    "SubOptions": "fused_activation_function:ActivationFunctionType pot_scale_int16:bool=1",
    "Tensor": (
        "shape:int32[] type:TensorType buffer:uint32 name:string "
        "quantization:QuantizationParameters is_variable:bool sparsity:SparsityParameters "
        "shape_signature:int32[] has_rank:bool variant_tensors:VariantSubType[] "
        "external_buffer:uint32"
    ),
    "TensorMap": "name:string tensor_index:uint32",
    "TransposeConvOptions": (
        "padding:Padding stride_w stride_h fused_activation_function:ActivationFunctionType "
        "quantized_bias_type:TensorType"
    ),
    "Uint16Vector": "values:uint16[]",
    "Uint8Vector": "values:uint8[]",
    "UnidirectionalSequenceLSTMOptions": (
        "fused_activation_function:ActivationFunctionType cell_clip:float32 proj_clip:float32 "
        "time_major:bool asymmetric_quantize_inputs:bool diagonal_recurrent_tensors:bool"
    ),
    "UniqueOptions": "idx_out_type:TensorType=2",
    "UnpackOptions": "num axis",
    "VarHandleOptions": "container:string shared_name:string",
    "VariantSubType": "shape:int32[] type:TensorType has_rank:bool",
    "WhileOptions": "cond_subgraph_index body_subgraph_index",
}
