zooport: 1
checksum: "4e1fecceeda32878a4ad55a2f6420c417e10164e9b78c6f554b231208e16615b"
format: openvino
format_version: "10"
nodes_before: 6
nodes: 6
source_bytes: 11558
tensor_bytes: 5784
stored_bytes: 7585
side_files: [sample.bin]
verification: {outcome: skipped, reason: "nothing changed"}
source_files:
  "memory://zoo/openvino/sample.xml": e04a6bb90ee9bd1217f52c3970845cb5c54f40f8f0e1fe055d0e2ae34ef7a8b2
  "memory://zoo/openvino/sample.bin": "3678be1264a86563ee613ff4aa1ce2e81e4b542d109d75d926762360724629df"
settings: {passes: none, verify: auto}
source: "memory://zoo/openvino/sample.xml"
source_digest: "67be5ea7d7850bdc4a2ad7ae6f422567ad492b28e32873475978700441dfa05b"
settings_digest: "77a48ce27bcb07a6230569dc6f6898099d2c514360c0ad28c8a806df1800d383"
converted_digest: ca27b0dd80bafb0bb5d552fa126e3a2b22243217de8509360f876ed5c904fb28
converter: "0.1.0"
run: "20261225T124627.175Z-convert-c7f165"
time: "2026-12-25T12:46:27Z"
graph_digest: ca27b0dd80bafb0bb5d552fa126e3a2b22243217de8509360f876ed5c904fb28
net:
  format: openvino
  extras: {version: 10, bin: {size: 5784}}
  graphs:
  - id: test
    extras:
      results: [{name: Result_12}]
      layout: {order: "0 2-3 1 4-12", edges_by_target: true}
    inputs:
    - {id: image, dtype: float32, shape: [1, 16, 10, 10]}
    values:
    - {id: Const_1, const: {$tensor: {dtype: float32, shape: [], data: [-2.5]}}}
    - {id: Const_2, const: {$tensor: {dtype: float32, shape: [], data: [2.5]}}}
    - {id: w, const: {$tensor: {dtype: float32, shape: [8, 16, 3, 3], array: "7693fc8b431168c64bd325bd6f2c6363d7c51639812b4f12ec5aff93d3ea3369"}}}
    - {id: Const_7, const: {$tensor: {dtype: float32, shape: [4, 8, 3, 3], array: "9794244dbb2a00bf4b04f015965c257bcfd887de4a2cce8bf4e01e2e05331abf"}}}
    - {id: Const_9, const: {$tensor: {dtype: float32, shape: [1, 4, 1, 1], data: [0.18905339, -0.5227485, -0.41306356, -2.4414673]}}}
    nodes:
    - {op: FakeQuantize, version: opset1, name: FakeQuantize_4, in: [w, Const_1, Const_2, Const_1, Const_2], out: [{id: FakeQuantize_4, dtype: float32, shape: [8, 16, 3, 3]}], attrs: {levels: "255"}}
    - {op: Convolution, version: opset1, name: Convolution_5, in: [image, FakeQuantize_4], out: [{id: Convolution_5, dtype: float32, shape: [1, 8, 8, 8]}], attrs: {strides: "1, 1", dilations: "1, 1", pads_begin: "0, 0", pads_end: "0, 0", auto_pad: explicit}}
    - {op: ReLU, version: opset1, name: ReLU_6, in: [Convolution_5], out: [{id: ReLU_6, dtype: float32, shape: [1, 8, 8, 8]}]}
    - {op: Convolution, version: opset1, name: Convolution_8, in: [ReLU_6, Const_7], out: [{id: Convolution_8, dtype: float32, shape: [1, 4, 6, 6]}], attrs: {strides: "1, 1", dilations: "1, 1", pads_begin: "0, 0", pads_end: "0, 0", auto_pad: explicit}}
    - {op: Multiply, version: opset1, name: Multiply_10, in: [Convolution_8, Const_9], out: [{id: Multiply_10, dtype: float32, shape: [1, 4, 6, 6]}]}
    - {op: MaxPool, version: opset1, name: pooled, in: [Multiply_10], out: [{id: pooled, dtype: float32, shape: [1, 4, 3, 3]}], attrs: {strides: "2, 2", pads_begin: "0, 0", pads_end: "0, 0", kernel: "2, 2"}}
    outputs: [pooled]
