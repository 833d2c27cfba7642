zooport: 1
checksum: "5ff3bc655a16e646126b298dc832758730ca0613589c47ea5dd6a586b92fdeb1"
format: safetensors
nodes_before: 0
nodes: 0
source_bytes: 5888
tensor_bytes: 5640
stored_bytes: 5867
verification: {outcome: skipped, reason: "nothing changed"}
source_files:
  "memory://zoo/safetensors/weights.safetensors": "12e6863a5328b30127800535713ee9828a4a0a75a0261029ab5c90eb4a1ae3ef"
settings: {passes: none, verify: auto}
source: "memory://zoo/safetensors/weights.safetensors"
source_digest: "12e6863a5328b30127800535713ee9828a4a0a75a0261029ab5c90eb4a1ae3ef"
settings_digest: "77a48ce27bcb07a6230569dc6f6898099d2c514360c0ad28c8a806df1800d383"
converted_digest: "3a6a7f8980f5638fbeeb7c1585c5610a4bf19e6915ca09e1d0205b469aeca53d"
converter: "0.1.0"
run: "20261225T124627.175Z-convert-c7f165"
time: "2026-12-25T12:46:27Z"
graph_digest: "3a6a7f8980f5638fbeeb7c1585c5610a4bf19e6915ca09e1d0205b469aeca53d"
net:
  format: safetensors
  graphs:
  - id: graph
    name: ""
    extras: {metadata: {format: pt}}
    values:
    - {id: head.steps, const: {$tensor: {dtype: int64, shape: [], data: [7]}}}
    - {id: embed.weight, const: {$tensor: {dtype: float32, shape: [64, 16], array: "0fe01a08cbae6d713dc42cfd9c8a184644ca51bcec38b9d3e98b889707981b55"}}}
    - {id: head.weight, const: {$tensor: {dtype: float16, shape: [48, 16], array: "24c08e4432a982f30a5521679c317e02a01286878c4ca99edd5c976138fb26a2"}}}
    outputs: []
