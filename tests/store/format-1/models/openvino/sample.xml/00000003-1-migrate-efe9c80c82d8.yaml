zooport: 1
checksum: "efe9c80c82d8780c9d67f01da3fb1dc7bd07dd9f5d2a34dcbe9315af3fc35ece"
format: openvino
format_version: "11"
nodes_before: 6
nodes: 6
source_bytes: 11558
tensor_bytes: 2308
stored_bytes: 4305
side_files: [sample.bin]
rules: {compress_fake_quantize: 1, fold_multiply_into_convolution: 1}
steps: ["IR 10 -> 11"]
migrated_to: ["11"]
verification: {outcome: passed, max_error: 0.00390625, runs: 2}
source_files:
  "memory://zoo/openvino/sample.xml": e04a6bb90ee9bd1217f52c3970845cb5c54f40f8f0e1fe055d0e2ae34ef7a8b2
  "memory://zoo/openvino/sample.bin": "3678be1264a86563ee613ff4aa1ce2e81e4b542d109d75d926762360724629df"
settings: {passes: default, verify: auto}
source: "memory://zoo/openvino/sample.xml"
source_digest: "67be5ea7d7850bdc4a2ad7ae6f422567ad492b28e32873475978700441dfa05b"
settings_digest: d75402ff58b63fd6a6422ce778927bdd6843bad738987f17bb0fec5f361cbc57
converted_digest: "7d1d72aac219beb383dc85a3a6b4478a3d4355814dd32f8b6b6b6a2166f4c020"
converter: "0.1.0"
run: "20261225T124628.538Z-migrate-4c5a19"
time: "2026-12-25T12:46:28Z"
parent: "00000002-2-convert-ef9b4c84fa5a"
graph_digest: d15989e42168ca8c4f928c156ff0503df76f3cc659a0b0dedc8230284c50db27
net:
  format: openvino
  extras: {version: 11}
  graphs:
  - id: test
    extras: {results: [{name: Result_12}]}
    inputs:
    - {id: image, dtype: float32, shape: [1, 16, 10, 10], extras: {names: [image]}}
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
    - {op: MaxPool, version: opset1, name: pooled, in: [Multiply_10], out: [{id: pooled, dtype: float32, shape: [1, 4, 3, 3], extras: {names: [pooled]}}], attrs: {strides: "2, 2", pads_begin: "0, 0", pads_end: "0, 0", kernel: "2, 2"}}
    outputs: [pooled]
