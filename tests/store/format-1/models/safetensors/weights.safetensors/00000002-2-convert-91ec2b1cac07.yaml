zooport: 1
checksum: "91ec2b1cac07e0cbbcd1b65a3a4ca7b5a2af2e87ef71898f8516d9d16898a1c0"
format: safetensors
nodes_before: 0
nodes: 0
source_bytes: 5888
tensor_bytes: 5640
stored_bytes: 5871
verification: {outcome: skipped, reason: "nothing changed"}
source_files:
  "memory://zoo/safetensors/weights.safetensors": "12e6863a5328b30127800535713ee9828a4a0a75a0261029ab5c90eb4a1ae3ef"
settings: {passes: default, verify: auto}
source: "memory://zoo/safetensors/weights.safetensors"
source_digest: "12e6863a5328b30127800535713ee9828a4a0a75a0261029ab5c90eb4a1ae3ef"
settings_digest: d75402ff58b63fd6a6422ce778927bdd6843bad738987f17bb0fec5f361cbc57
converter: "0.1.0"
run: "20261225T123456.934Z-convert-5f0353"
time: "2026-12-25T12:34:56Z"
parent: "00000001-2-convert-a775dd53611a"
graph_digest: "0ca72bed7b705d6435fb197095e08e3f6be5c1fbe94f9f9d2991d0d38aafa4c3"
net:
  format: safetensors
  graphs:
  - id: graph
    name: ""
    extras:
      metadata: {format: pt}
    values:
    - {id: head.steps, const: {$tensor: {dtype: int64, shape: [], data: [7]}}}
    - {id: embed.weight, const: {$tensor: {dtype: float32, shape: [64, 16], array: "0fe01a08cbae6d713dc42cfd9c8a184644ca51bcec38b9d3e98b889707981b55"}}}
    - {id: head.weight, const: {$tensor: {dtype: float16, shape: [48, 16], array: "24c08e4432a982f30a5521679c317e02a01286878c4ca99edd5c976138fb26a2"}}}
    outputs: []
