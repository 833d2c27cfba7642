zooport: 1
checksum: "fa2c0594a3548a43595b187ed42a5ac8f24cc7cf7139bd0514f396d0e97ac3b4"
format: tflite
nodes_before: 2
nodes: 1
source_bytes: 4896
tensor_bytes: 4160
stored_bytes: 4651
rules: {fuse_activation: 1}
verification: {outcome: passed, max_error: 0.0, kernels: default, runs: 2}
source_files:
  "memory://zoo/tflite/dense.tflite": blake3:e4ae8d47aa5ad7a187e0dd07df7007cccd663b79dd3b4384d033d13a6de02159
settings: {passes: default, verify: auto}
source: "memory://zoo/tflite/dense.tflite"
source_digest: blake3:e4ae8d47aa5ad7a187e0dd07df7007cccd663b79dd3b4384d033d13a6de02159
settings_digest: d75402ff58b63fd6a6422ce778927bdd6843bad738987f17bb0fec5f361cbc57
converted_digest: "6d9c513b20d790451ee0aae49a5e4cb6846038fa344b086f241c1df46b98e2b1"
converter: "0.1.0"
run: "20261225T151214.048Z-convert-adf0c2"
time: "2026-12-25T15:12:14Z"
parent: "00000001-2-convert-9e5a145a73d4"
graph_digest: "6d9c513b20d790451ee0aae49a5e4cb6846038fa344b086f241c1df46b98e2b1"
net:
  format: tflite
  extras:
    signature_defs: [{inputs: [{name: x, tensor_index: 0}], outputs: [{name: "y", tensor_index: 4}], signature_key: serving_default}]
    codes: [{op: FULLY_CONNECTED, version: 1, options: FullyConnectedOptions}, {op: RELU, version: 1}]
    buffer_count: 3
  graphs:
  - id: main
    extras: {usual: [buffer_zero]}
    inputs:
    - {id: features, dtype: float32, shape: [null, 64], pinned: true, extras: {index: 0}}
    values:
    - {id: t1, const: {$tensor: {dtype: float32, shape: [16, 64], array: "bbf52bac6f4280267e586d8ea25686a2fa9da8b81d32ec0fb4e2719472a4e9de"}}}
    - {id: t2, const: {$tensor: {dtype: float32, shape: [16], data: [0.10367526, 0.24648544, 0.09913112, -0.39094716, 0.27160677, 0.13391237, -0.16108596, 0.17433544, 0.10937172, 0.08823975, 0.008526673, 0.16401389, -0.22093622, -0.048872985, -0.1446358, 0.17965387]}}}
    nodes:
    - {op: FULLY_CONNECTED, version: 1, in: [features, t1, t2], out: [{id: scores, dtype: float32, shape: [null, 16], pinned: true, extras: {index: 4}}], attrs: {fused_activation_function: RELU}, extras: {options: FullyConnectedOptions}}
    outputs: [scores]
