zooport: 1
checksum: "1531d12acdd21a370b3ce6e0b84083dfb66d789ce005997b9e162cf290ea7647"
format: tinyengine
nodes_before: 28
nodes: 28
source_bytes: 23012
tensor_bytes: 1614
stored_bytes: 7696
side_files: [scale.json, tiny-params.pkl]
verification: {outcome: skipped, reason: "nothing changed"}
source_files:
  "memory://zoo/tinyengine/tiny-graph.json": blake3:316145c10f2eba8d53fb74ca74f9e9bcff57451a31ce3fe10ed0cf5c4ff7a832
  "memory://zoo/tinyengine/scale.json": blake3:b3a3b07e6ff87ead6548fcf36cb8dc5dbb2b23a081a1f5827dbcfe5fca55baf0
  "memory://zoo/tinyengine/tiny-params.pkl": blake3:52d58cc664bb7e082e279b857e6a6060f552e34923d10d79cb6e348423d95009
settings: {passes: none, verify: auto}
source: "memory://zoo/tinyengine/tiny-graph.json"
source_digest: c676a77e63fe9dc443d2d9d2b699ba805448ab3efe32235c530bc66f3a2782db
settings_digest: "77a48ce27bcb07a6230569dc6f6898099d2c514360c0ad28c8a806df1800d383"
converted_digest: f1816455c220b1ac06a13f8fe47c0ba84c5de7a17220765593e040cdc40d65eb
converter: "0.1.0"
run: "20261225T151213.868Z-convert-f958b8"
time: "2026-12-25T15:12:13Z"
graph_digest: f1816455c220b1ac06a13f8fe47c0ba84c5de7a17220765593e040cdc40d65eb
net:
  format: tinyengine
  extras:
    params: {file: tiny-params.pkl, protocol: 4, numpy: _core}
    scales: {file: scale.json, values: {v0_x_scale: 0.25, v0_y_scale: 0.5}}
  graphs:
  - id: main
    inputs:
    - {id: input, dtype: int8, shape: [1, 32, 2, 2], quant: {scale: 0.25, zero_point: -3}}
    - {id: label, dtype: float32, shape: [1, 40, 2, 2]}
    values:
    - {id: v0_weight, const: {$tensor: {dtype: int8, shape: [40, 32, 1, 1], array: "077d16305d4a9b139ad322b19a06af55905263b67f3566fec95da1ee85da0c46"}}}
    - {id: v0_bias, const: {$tensor: {dtype: int32, shape: [40], base64: "sv///8X///9lAAAA4P///6L///9wAAAASgAAANr///8hAAAA7v///4T////M////7v///3kAAAADAAAA3f///6T///+V////GQAAACgAAAAgAAAANwAAAKX////f////BAAAALb///8sAAAA6P///10AAADw////xP///34AAAB8AAAAWwAAAAIAAAAeAAAAs////7H///9PAAAAMAAAAA=="}}}
    - {id: v0_zero_x, const: {$tensor: {dtype: int8, shape: [1], data: [-3]}}}
    - {id: v0_zero_y, const: {$tensor: {dtype: int8, shape: [1], data: [5]}}}
    - {id: v0_scale, const: {$tensor: {dtype: float32, shape: [40], base64: "AACAOQAAADoAAEA6AACAOgAAoDoAAMA6AADgOgAAADsAABA7AAAgOwAAMDsAAEA7AABQOwAAYDsAAHA7AACAOwAAiDsAAJA7AACYOwAAoDsAAKg7AACwOwAAuDsAAMA7AADIOwAA0DsAANg7AADgOwAA6DsAAPA7AAD4OwAAADwAAAQ8AAAIPAAADDwAABA8AAAUPAAAGDwAABw8AAAgPA=="}}}
    - {id: greater_equal@6-constant, const: {$tensor: {dtype: float32, shape: [1], data: [-128.0]}}}
    - {id: less_equal@7-constant, const: {$tensor: {dtype: float32, shape: [1], data: [127.0]}}}
    - {id: divide@23-constant, const: {$tensor: {dtype: float32, shape: [1], data: [127.0]}}}
    nodes:
    - {op: nn.mcuconv2d, name: nn.mcuconv2d@0, in: [input, v0_weight, v0_bias, v0_zero_x, v0_zero_y, v0_scale], out: [{id: out_nn.mcuconv2d@0, dtype: int32, shape: [1, 40, 2, 2], quant: {scale: 0.5, zero_point: 5}}], attrs: {strides: [1, 1], padding: [0, 0, 0, 0], dilation: [1, 1], channels: null, groups: 1}}
    - {op: nn.mcutruncate, name: nn.mcutruncate@1, in: [out_nn.mcuconv2d@0], out: [{id: out_nn.mcutruncate@1, dtype: int8, shape: [1, 40, 2, 2]}], attrs: {min: -128, max: 127}}
    - {op: cast, name: cast@2, in: [out_nn.mcutruncate@1], out: [{id: out_cast@2, dtype: float32, shape: [1, 40, 2, 2]}], attrs: {dtype: float32}}
    - {op: subtract, name: subtract@3, in: [out_cast@2, label], out: [{id: out_subtract@3, dtype: float32, shape: [1, 40, 2, 2]}]}
    - {op: abs, name: abs@4, in: [out_subtract@3], out: [{id: out_abs@4, dtype: float32, shape: [1, 40, 2, 2], extras: {output_info: fwd@output}}]}
    - {op: cast, name: cast@5, in: [out_nn.mcuconv2d@0], out: [{id: out_cast@5, dtype: float32, shape: [1, 40, 2, 2]}], attrs: {dtype: float32}}
    - {op: greater_equal, name: greater_equal@6, in: [out_cast@5, greater_equal@6-constant], out: [{id: out_greater_equal@6, dtype: bool, shape: [1, 40, 2, 2]}]}
    - {op: less_equal, name: less_equal@7, in: [out_cast@5, less_equal@7-constant], out: [{id: out_less_equal@7, dtype: bool, shape: [1, 40, 2, 2]}]}
    - {op: multiply, name: multiply@8, in: [out_greater_equal@6, out_less_equal@7], out: [{id: out_multiply@8, dtype: bool, shape: [1, 40, 2, 2]}]}
    - {op: zeros, name: zeros@9, in: [], out: [{id: out_zeros@9, dtype: float32, shape: [1, 40, 2, 2]}], attrs: {shape: [1, 40, 2, 2], dtype: float32}}
    - {op: where, name: where@10, in: [out_multiply@8, out_subtract@3, out_zeros@9], out: [{id: out_where@10, dtype: float32, shape: [1, 40, 2, 2]}]}
    - {op: sum, name: sum@11, in: [out_where@10], out: [{id: out_sum@11, dtype: float32, shape: [40], extras: {output_info: v0_bias}}], attrs: {axis: [0, 2, 3], keepdims: 0, exclude: 0}}
    - {op: cast, name: cast@12, in: [input], out: [{id: out_cast@12, dtype: float32, shape: [1, 32, 2, 2]}], attrs: {dtype: float32}}
    - {op: strided_slice, name: strided_slice@13, in: [out_cast@12], out: [{id: out_strided_slice@13, dtype: float32, shape: [1, 8, 2, 2]}], attrs: {begin: [0, 0, 0, 0], end: [1, 8, 2, 2], strides: [1], slice_mode: end, axes: null}}
    - {op: reshape, name: reshape@14, in: [out_strided_slice@13], out: [{id: out_reshape@14, dtype: float32, shape: [1, 8, 2, 2]}], attrs: {newshape: [1, -1, 0, 0]}}
    - {op: tile, name: tile@15, in: [out_where@10], out: [{id: out_tile@15, dtype: float32, shape: [1, 320, 2, 2]}], attrs: {reps: [1, 8, 1, 1]}}
    - {op: reshape, name: reshape@16, in: [out_tile@15], out: [{id: out_reshape@16, dtype: float32, shape: [320, 1, 2, 2]}], attrs: {newshape: [-1, 1, 0, 0]}}
    - {op: nn.conv2d, name: nn.conv2d@17, in: [out_reshape@14, out_reshape@16], out: [{id: out_nn.conv2d@17, dtype: float32, shape: [1, 320, 1, 1]}], attrs: {strides: [1, 1], padding: [0, 0, 0, 0], dilation: [1, 1], channels: null, groups: 8}}
    - {op: reshape, name: reshape@18, in: [out_nn.conv2d@17], out: [{id: out_reshape@18, dtype: float32, shape: [1, 8, 40, 1, 1]}], attrs: {newshape: [1, 8, -1, 1, 1]}}
    - {op: sum, name: sum@19, in: [out_reshape@18], out: [{id: out_sum@19, dtype: float32, shape: [8, 40, 1, 1]}], attrs: {axis: [0], keepdims: 0, exclude: 0}}
    - {op: transpose, name: transpose@20, in: [out_sum@19], out: [{id: out_transpose@20, dtype: float32, shape: [40, 8, 1, 1]}], attrs: {axes: [1, 0, 2, 3]}}
    - {op: abs, name: abs@21, in: [out_transpose@20], out: [{id: out_abs@21, dtype: float32, shape: [40, 8, 1, 1]}]}
    - {op: max, name: max@22, in: [out_abs@21], out: [{id: out_max@22, dtype: float32, shape: [40, 1, 1, 1]}], attrs: {axis: [1], keepdims: 1, exclude: 0}}
    - {op: divide, name: divide@23, in: [out_max@22, divide@23-constant], out: [{id: out_divide@23, dtype: float32, shape: [40, 1, 1, 1]}]}
    - {op: divide, name: divide@24, in: [out_transpose@20, out_divide@23], out: [{id: out_divide@24, dtype: float32, shape: [40, 8, 1, 1]}]}
    - {op: cast, name: cast@25, in: [out_divide@24], out: [{id: out_cast@25, dtype: int8, shape: [40, 8, 1, 1], extras: {output_info: v0_weight}}], attrs: {dtype: int8}}
    - {op: cast, name: cast@26, in: [v0_weight], out: [{id: out_cast@26, dtype: float32, shape: [40, 32, 1, 1]}], attrs: {dtype: float32}}
    - {op: nn.conv2d_transpose, name: nn.conv2d_transpose@27, in: [out_where@10, out_cast@26], out: [{id: out_nn.conv2d_transpose@27, dtype: float32, shape: [1, 32, 2, 2], extras: {output_info: input@grad}}], attrs: {strides: [1, 1], padding: [0, 0, 0, 0], dilation: [1, 1], channels: null, groups: 1}}
    outputs: [out_abs@4, out_sum@11, out_cast@25, out_nn.conv2d_transpose@27]
