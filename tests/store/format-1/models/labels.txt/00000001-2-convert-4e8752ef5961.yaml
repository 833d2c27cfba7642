zooport: 1
checksum: "4e8752ef5961c91baf5cc54f53c5538795a8b0f51a6ae9990093296ad1b41b0e"
format: file
nodes_before: 0
nodes: 0
source_bytes: 1890
tensor_bytes: 1890
stored_bytes: 467
verification: {outcome: "off"}
source_files:
  "memory://zoo/labels.txt": "2436137fd91d8ca8ead320e8bff71ab71ffe79ad36f2da1dae6cad894cc0e285"
settings: {passes: none, verify: "off"}
source: "memory://zoo/labels.txt"
source_digest: "2436137fd91d8ca8ead320e8bff71ab71ffe79ad36f2da1dae6cad894cc0e285"
settings_digest: "459ff48303eceef2e23e5499d1fb9a95a67d9f9916ea59b9aefe74e24bde84fa"
converted_digest: "9905f8d8078053c42b566c6788b96e7b8f9a0dd95e6bc454520e89d90213ad0c"
converter: "0.1.0"
run: "20261225T124627.175Z-convert-c7f165"
time: "2026-12-25T12:46:27Z"
graph_digest: "9905f8d8078053c42b566c6788b96e7b8f9a0dd95e6bc454520e89d90213ad0c"
net:
  format: file
  graphs:
  - id: file
    values:
    - {id: content, const: {$tensor: {dtype: uint8, shape: [1890], array: "f9560bd2c6a226b57486e12acaad156f111483b877d1b45fc526f633cd304437"}}}
    outputs: [content]
