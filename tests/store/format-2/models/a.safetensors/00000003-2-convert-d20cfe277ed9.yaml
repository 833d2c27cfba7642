zooport: 1
checksum: "d20cfe277ed9d2130d8073eea1a9028b1dd60b6e6ad95e67a6d2cc0b7480261f"
format: safetensors
nodes_before: 0
nodes: 0
source_bytes: 2345
tensor_bytes: 2200
stored_bytes: 2665
verification: {outcome: "off"}
source_files:
  "sim://zoo/a.safetensors": blake3:7df22cbef91b2cb8a67742f540f15161d32a2696af295208fe964b08d7aa2648
settings: {passes: none, verify: "off"}
source: "sim://zoo/a.safetensors"
source_digest: blake3:7df22cbef91b2cb8a67742f540f15161d32a2696af295208fe964b08d7aa2648
settings_digest: "459ff48303eceef2e23e5499d1fb9a95a67d9f9916ea59b9aefe74e24bde84fa"
converted_digest: af9744fd99caad870a62db733c378b9a15349c0fd71c972a7e0f2c9a4650d4db
converter: "0.2.0"
run: "20231114T221325.000000Z-convert-ee6537"
time: "2023-11-14T22:13:25Z"
parent: "00000002-2-convert-126ec303ec7a"
graph_digest: af9744fd99caad870a62db733c378b9a15349c0fd71c972a7e0f2c9a4650d4db
net:
  format: safetensors
  graphs:
  - id: graph
    name: ""
    extras: {spelling: {layout: spaced, ending: ""}}
    values:
    - {id: t0, const: {$tensor: {dtype: uint8, shape: [1100], array: "89b9f8c38ab3d5fedcdbc92148fe9244f5a3da01378013878f84694168c7f135"}}}
    - {id: t1, const: {$tensor: {dtype: uint8, shape: [1100], array: "8fecfa806dfa08d027c452173814b2e46b91fe30f4c5b4bd6a4c20582240e946-1"}}}
    outputs: []
