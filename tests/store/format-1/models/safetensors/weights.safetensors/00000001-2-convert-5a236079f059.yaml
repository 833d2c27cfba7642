zooport: 1
checksum: "5a236079f05907ba8bae08277aee5329bc889bf7d999502f5bd25448d76fde97"
format: safetensors
nodes_before: 0
nodes: 0
source_bytes: 5888
tensor_bytes: 5640
stored_bytes: 5393
verification: {outcome: skipped, reason: "nothing changed"}
source_files:
  "memory://zoo/safetensors/weights.safetensors": blake3:6c1384f87839b4bbc221dc053c35c33c8a0fbc0d47dfc68dc6fb1d11fc87e89a
settings: {passes: none, verify: auto}
source: "memory://zoo/safetensors/weights.safetensors"
source_digest: blake3:6c1384f87839b4bbc221dc053c35c33c8a0fbc0d47dfc68dc6fb1d11fc87e89a
settings_digest: "77a48ce27bcb07a6230569dc6f6898099d2c514360c0ad28c8a806df1800d383"
converted_digest: "3a6a7f8980f5638fbeeb7c1585c5610a4bf19e6915ca09e1d0205b469aeca53d"
converter: "0.1.0"
run: "20261225T151213.868Z-convert-f958b8"
time: "2026-12-25T15:12:13Z"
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
