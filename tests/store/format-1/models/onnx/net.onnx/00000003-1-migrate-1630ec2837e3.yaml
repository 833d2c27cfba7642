zooport: 1
checksum: "1630ec2837e3084df624b057fbd17fe67ea919097a14095117f83ed0a2ad1c90"
format: onnx
format_version: "21"
nodes_before: 5
nodes: 2
source_bytes: 5064
tensor_bytes: 4640
stored_bytes: 5790
dims: [batch]
rules: {conv_add_activation: 1, fold_batch_norm: 1, remove_identity: 1}
steps: ["17 -> 21"]
migrated_to: ["21"]
verification:
  outcome: passed
  max_error: 0.0
  input_sets: [{batch: 1}, {batch: 2}]
  compared: outputs
source_files:
  "memory://zoo/onnx/net.onnx": "72fcfdbdf3cde666accb6411dd4b64846517b95fc4fe517f0d6d8bed4683a39c"
settings: {passes: kernels, verify: auto}
source: "memory://zoo/onnx/net.onnx"
source_digest: "72fcfdbdf3cde666accb6411dd4b64846517b95fc4fe517f0d6d8bed4683a39c"
settings_digest: "120f26c15fbf3c09b2dd574e9e6ebc65ca0ea08d06e5660ba54f841f9256dc62"
converter: "0.1.0"
run: "20261225T123459.646Z-migrate-4c0c8f"
time: "2026-12-25T12:34:59Z"
parent: "00000002-2-convert-e7fe1c503123"
graph_digest: "1d0087d5bb448f93377101774be5ade5c9b47d30e437ecd8eac74dd36c4678ff"
net:
  format: onnx
  extras:
    ir_version: 10
    opset_import: [{domain: "", version: 21}]
  graphs:
  - id: net
    inputs:
    - {id: x, dtype: float32, shape: [batch, 8, 6, 6]}
    values:
    - {id: head, const: {$tensor: {dtype: float32, shape: [8, 8, 3, 3], array: "899fa3a0841dcc4a6b86e6da860e4d7dd23ce769256434e6921f5690600f2614"}}}
    - {id: a_bias, const: {$tensor: {dtype: float32, shape: [8], data: [-0.6529596, -1.3070227, -0.83482605, -0.039085887, -2.387636, -0.7013359, -0.6355008, -1.0581218]}}}
    - {id: body, const: {$tensor: {dtype: float32, shape: [8, 8, 3, 3], array: "902f59de85f79330f02c80644c4f4461890c5da30b48731c8e831416abb9843c"}}}
    nodes:
    - {op: conv_add_activation, domain: zooport, in: [x, body, a_bias], out: [c], attrs: {activation: relu, body: {$graph: conv_add_activation}}}
    - {op: Conv, in: [c, head], out: [{id: "y", dtype: float32, shape: [batch, 8, 2, 2]}], extras: {domain: ""}}
    outputs: ["y"]
  - id: conv_add_activation
    inputs:
    - {id: x_2, dtype: float32, shape: [batch, 8, 6, 6]}
    - {id: body_2, dtype: float32, shape: [8, 8, 3, 3]}
    - {id: a_bias_2, dtype: float32, shape: [8]}
    nodes:
    - {op: Conv, in: [x_2, body_2, a_bias_2], out: [b], extras: {domain: ""}}
    - {op: Relu, in: [b], out: [c_2], extras: {domain: ""}}
    outputs: [c_2]
