zooport: 1
checksum: "126ec303ec7acf044cb3f7815309938dd744525fd6f6b46570ba337a275b6372"
format: safetensors
nodes_before: 0
nodes: 0
source_bytes: 2345
tensor_bytes: 2200
stored_bytes: 2663
verification: {outcome: "off"}
source_files:
  "sim://zoo/a.safetensors": blake3:57fb5ae7f535a8db0afc7ba580d44b15e9cf12e4872febf82169f8ad1e54712a
settings: {passes: none, verify: "off"}
source: "sim://zoo/a.safetensors"
source_digest: blake3:57fb5ae7f535a8db0afc7ba580d44b15e9cf12e4872febf82169f8ad1e54712a
settings_digest: "459ff48303eceef2e23e5499d1fb9a95a67d9f9916ea59b9aefe74e24bde84fa"
converted_digest: "44d8682750ba8562d631d62fe2f5967684772553ec594d8e79a0de5b96a38faa"
converter: "0.2.0"
run: "20231114T221322.000000Z-convert-36d5ec"
time: "2023-11-14T22:13:22Z"
parent: "00000001-2-convert-5499e242abc0"
graph_digest: "44d8682750ba8562d631d62fe2f5967684772553ec594d8e79a0de5b96a38faa"
net:
  format: safetensors
  graphs:
  - id: graph
    name: ""
    extras: {spelling: {layout: spaced, ending: ""}}
    values:
    - {id: t0, const: {$tensor: {dtype: uint8, shape: [1100], array: "89b9f8c38ab3d5fedcdbc92148fe9244f5a3da01378013878f84694168c7f135"}}}
    - {id: t1, const: {$tensor: {dtype: uint8, shape: [1100], array: "d7e58a560e331c888fa32501cfa0ff2e035314a1b5351ec99017aeac15e9c860"}}}
    outputs: []
