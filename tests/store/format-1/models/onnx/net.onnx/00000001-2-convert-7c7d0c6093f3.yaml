zooport: 1
checksum: "7c7d0c6093f3b512597784be8dbbd72c934f16dbfbf51fe4cd836448897dea77"
format: onnx
format_version: "17"
nodes_before: 5
nodes: 5
source_bytes: 5064
tensor_bytes: 4736
stored_bytes: 5607
dims: [batch]
verification: {outcome: skipped, reason: "nothing changed"}
source_files:
  "memory://zoo/onnx/net.onnx": blake3:caff0c13a36c48b490fa4c1e22e491e85ae36e58aaa63689d0dd4460a69be15d
settings: {passes: none, verify: auto}
source: "memory://zoo/onnx/net.onnx"
source_digest: blake3:caff0c13a36c48b490fa4c1e22e491e85ae36e58aaa63689d0dd4460a69be15d
settings_digest: "77a48ce27bcb07a6230569dc6f6898099d2c514360c0ad28c8a806df1800d383"
converted_digest: aba2ae17c8cc7e77d1e24826ac0a04e97a6b4ab3fa7c99621aea0712539571d0
converter: "0.1.0"
run: "20261225T151213.868Z-convert-f958b8"
time: "2026-12-25T15:12:13Z"
graph_digest: aba2ae17c8cc7e77d1e24826ac0a04e97a6b4ab3fa7c99621aea0712539571d0
net:
  format: onnx
  extras: {ir_version: 10, opset_import: [{domain: "", version: 17}]}
  graphs:
  - id: net
    inputs:
    - {id: x, dtype: float32, shape: [batch, 8, 6, 6]}
    values:
    - {id: body, const: {$tensor: {dtype: float32, shape: [8, 8, 3, 3], array: "94b713a9755f8d6454cfff1b05b5d965817c66c73daca9e1aa262d1eaadb594b"}}}
    - {id: head, const: {$tensor: {dtype: float32, shape: [8, 8, 3, 3], array: "899fa3a0841dcc4a6b86e6da860e4d7dd23ce769256434e6921f5690600f2614"}}}
    - {id: scale, const: {$tensor: {dtype: float32, shape: [8], data: [0.12573022, -0.13210486, 0.64042264, 0.104900114, -0.5356694, 0.36159506, 1.304, 0.94708097]}}}
    - {id: bias, const: {$tensor: {dtype: float32, shape: [8], data: [-0.70373523, -1.2654215, -0.62327445, 0.04132598, -2.3250308, -0.21879166, -1.245911, -0.7322674]}}}
    - {id: mean, const: {$tensor: {dtype: float32, shape: [8], data: [-0.544259, -0.31630015, 0.41163054, 1.0425134, -0.12853466, 1.3664634, -0.6651947, 0.35151008]}}}
    - {id: variance, const: {$tensor: {dtype: float32, shape: [8], data: [1.8162583, 1.0088383, 1.5527911, 1.8495777, 1.209513, 1.0484859, 2.0193288, 1.0437545]}}}
    nodes:
    - {op: Conv, in: [x, body], out: [a], extras: {domain: ""}}
    - {op: BatchNormalization, in: [a, scale, bias, mean, variance], out: [b], extras: {domain: ""}}
    - {op: Relu, in: [b], out: [c], extras: {domain: ""}}
    - {op: Identity, in: [c], out: [d], extras: {domain: ""}}
    - {op: Conv, in: [d, head], out: [{id: "y", dtype: float32, shape: [batch, 8, 2, 2]}], extras: {domain: ""}}
    outputs: ["y"]
