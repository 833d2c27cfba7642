zooport: 1
checksum: "9e5a145a73d4622e2a2cb38d7812a2e3a02149331df681a822f0c143b28440ea"
format: tflite
nodes_before: 2
nodes: 2
source_bytes: 4896
tensor_bytes: 4160
stored_bytes: 4658
verification: {outcome: skipped, reason: "nothing changed"}
source_files:
  "memory://zoo/tflite/dense.tflite": blake3:e4ae8d47aa5ad7a187e0dd07df7007cccd663b79dd3b4384d033d13a6de02159
settings: {passes: none, verify: auto}
source: "memory://zoo/tflite/dense.tflite"
source_digest: blake3:e4ae8d47aa5ad7a187e0dd07df7007cccd663b79dd3b4384d033d13a6de02159
settings_digest: "77a48ce27bcb07a6230569dc6f6898099d2c514360c0ad28c8a806df1800d383"
converted_digest: "480bc4456c621f8c75b94d6d4ec2fa828e7a76cd63e98f1514716c36ec74f5ce"
converter: "0.1.0"
run: "20261225T151213.868Z-convert-f958b8"
time: "2026-12-25T15:12:13Z"
graph_digest: "480bc4456c621f8c75b94d6d4ec2fa828e7a76cd63e98f1514716c36ec74f5ce"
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
    - {op: FULLY_CONNECTED, version: 1, in: [features, t1, t2], out: [{id: t3, dtype: float32, shape: [null, 16]}]}
    - {op: RELU, version: 1, in: [t3], out: [{id: scores, dtype: float32, shape: [null, 16], pinned: true, extras: {index: 4}}]}
    outputs: [scores]
