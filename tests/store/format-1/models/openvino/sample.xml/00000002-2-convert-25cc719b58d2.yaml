zooport: 1
checksum: "25cc719b58d274370fa25b5a859da64715471dfaff991bf267d9d595604da5ec"
format: openvino
format_version: "10"
nodes_before: 6
nodes: 6
source_bytes: 11558
tensor_bytes: 2308
stored_bytes: 4140
side_files: [sample.bin]
rules: {compress_fake_quantize: 1, fold_multiply_into_convolution: 1}
verification: {outcome: passed, max_error: 0.00390625, runs: 2}
source_files:
  "memory://zoo/openvino/sample.xml": blake3:cd1d80bcecb96674a262c3bf46509196cf0edd5db19c948d9572b89e29b21668
  "memory://zoo/openvino/sample.bin": blake3:21d25e80350ba2ef36d81e3c025a1929a37e4fcbb27ba8d7d13fcd6cd2fb1f0c
settings: {passes: default, verify: auto}
source: "memory://zoo/openvino/sample.xml"
source_digest: "14396326fbf2e34c8c4ed73d3f0f87f98ffb8237be9bc8b7963e47c34e7725ec"
settings_digest: d75402ff58b63fd6a6422ce778927bdd6843bad738987f17bb0fec5f361cbc57
converted_digest: "7d1d72aac219beb383dc85a3a6b4478a3d4355814dd32f8b6b6b6a2166f4c020"
converter: "0.1.0"
run: "20261225T151214.048Z-convert-adf0c2"
time: "2026-12-25T15:12:14Z"
parent: "00000001-2-convert-406320a3cb72"
graph_digest: "7d1d72aac219beb383dc85a3a6b4478a3d4355814dd32f8b6b6b6a2166f4c020"
net:
  format: openvino
  extras: {version: 10}
  graphs:
  - id: test
    extras: {results: [{name: Result_12}]}
    inputs:
    - {id: image, dtype: float32, shape: [1, 16, 10, 10]}
    values:
    - {id: FakeQuantize_4/quantized, const: {$tensor: {dtype: int8, shape: [8, 16, 3, 3], array: "93062db40ed48a7043a8fe864040d64d977523b8025149b0dcaa8df771e7e635"}}}
    - {id: FakeQuantize_4/scale, const: {$tensor: {dtype: float32, shape: [], data: [0.01968504]}}}
    - {id: Const_7, const: {$tensor: {dtype: float32, shape: [4, 8, 3, 3], array: "2529606de714924d9a48e016dc8e1d20d91f919c1dc18583f84c5c64295e0b84"}}}
    nodes:
    - {op: Convert, version: opset1, name: FakeQuantize_4/convert, in: [FakeQuantize_4/quantized], out: [{id: FakeQuantize_4/convert, dtype: float32, shape: [8, 16, 3, 3]}], attrs: {destination_type: f32}}
    - {op: Multiply, version: opset1, name: FakeQuantize_4, in: [FakeQuantize_4/convert, FakeQuantize_4/scale], out: [{id: FakeQuantize_4, dtype: float32, shape: [8, 16, 3, 3]}], attrs: {auto_broadcast: numpy}}
    - {op: Convolution, version: opset1, name: Convolution_5, in: [image, FakeQuantize_4], out: [{id: Convolution_5, dtype: float32, shape: [1, 8, 8, 8]}], attrs: {strides: "1, 1", dilations: "1, 1", pads_begin: "0, 0", pads_end: "0, 0", auto_pad: explicit}}
    - {op: ReLU, version: opset1, name: ReLU_6, in: [Convolution_5], out: [{id: ReLU_6, dtype: float32, shape: [1, 8, 8, 8]}]}
    - {op: Convolution, version: opset1, name: Multiply_10, in: [ReLU_6, Const_7], out: [{id: Multiply_10, dtype: float32, shape: [1, 4, 6, 6]}], attrs: {strides: "1, 1", dilations: "1, 1", pads_begin: "0, 0", pads_end: "0, 0", auto_pad: explicit}}
    - {op: MaxPool, version: opset1, name: pooled, in: [Multiply_10], out: [{id: pooled, dtype: float32, shape: [1, 4, 3, 3]}], attrs: {strides: "2, 2", pads_begin: "0, 0", pads_end: "0, 0", kernel: "2, 2"}}
    outputs: [pooled]
