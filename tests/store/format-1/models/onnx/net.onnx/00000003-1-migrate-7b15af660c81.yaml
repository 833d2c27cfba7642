zooport: 1
checksum: "7b15af660c81c403fa8569025aca67cba387dc30ea5402f2de4d16feeb2f580c"
format: onnx
format_version: "21"
nodes_before: 5
nodes: 2
source_bytes: 5064
tensor_bytes: 4640
stored_bytes: 5371
dims: [batch]
rules: {conv_add_activation: 1, fold_batch_norm: 1, remove_identity: 1}
steps: ["17 -> 21"]
migrated_to: ["21"]
verification:
  outcome: passed
  max_error: 2.384185791015625e-07
  input_sets: [{batch: 1}, {batch: 2}]
  compared: outputs
source_files:
  "memory://zoo/onnx/net.onnx": blake3:caff0c13a36c48b490fa4c1e22e491e85ae36e58aaa63689d0dd4460a69be15d
settings: {passes: kernels, verify: auto}
source: "memory://zoo/onnx/net.onnx"
source_digest: blake3:caff0c13a36c48b490fa4c1e22e491e85ae36e58aaa63689d0dd4460a69be15d
settings_digest: "120f26c15fbf3c09b2dd574e9e6ebc65ca0ea08d06e5660ba54f841f9256dc62"
converted_digest: "1fa4b0f096e5313eecd6aa8fe1dc45ba633d269a879dc821ec9a2b8880911f21"
converter: "0.1.0"
run: "20261225T151214.677Z-migrate-e9b54e"
time: "2026-12-25T15:12:14Z"
parent: "00000002-2-convert-4450c4457f48"
graph_digest: "8d876d227a3e22ec4eef4205cb1d8ac385ac554151adcd6a00bff0ba14e452d4"
net:
  format: onnx
  extras: {ir_version: 10, opset_import: [{domain: "", version: 21}]}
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
