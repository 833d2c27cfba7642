zooport: 1
checksum: "406320a3cb728fd1a95439795759a4bb17d82e44d3998534b98bea54b0c9662e"
format: openvino
format_version: "10"
nodes_before: 6
nodes: 6
source_bytes: 11558
tensor_bytes: 5784
stored_bytes: 7073
side_files: [sample.bin]
verification: {outcome: skipped, reason: "nothing changed"}
source_files:
  "memory://zoo/openvino/sample.xml": blake3:cd1d80bcecb96674a262c3bf46509196cf0edd5db19c948d9572b89e29b21668
  "memory://zoo/openvino/sample.bin": blake3:21d25e80350ba2ef36d81e3c025a1929a37e4fcbb27ba8d7d13fcd6cd2fb1f0c
settings: {passes: none, verify: auto}
source: "memory://zoo/openvino/sample.xml"
source_digest: "14396326fbf2e34c8c4ed73d3f0f87f98ffb8237be9bc8b7963e47c34e7725ec"
settings_digest: "77a48ce27bcb07a6230569dc6f6898099d2c514360c0ad28c8a806df1800d383"
converted_digest: ca27b0dd80bafb0bb5d552fa126e3a2b22243217de8509360f876ed5c904fb28
converter: "0.1.0"
run: "20261225T151213.868Z-convert-f958b8"
time: "2026-12-25T15:12:13Z"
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
