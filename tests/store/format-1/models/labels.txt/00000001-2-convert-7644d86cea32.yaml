zooport: 1
checksum: "7644d86cea32216ece51a8fee12ce03380b96ff5527429999744e7a590acd8a1"
format: file
nodes_before: 0
nodes: 0
source_bytes: 1890
tensor_bytes: 1890
stored_bytes: 467
verification: {outcome: "off"}
source_files:
  "memory://zoo/labels.txt": blake3:acb4812bbb280f09c8fa6b6c2770808065c73b82630164b12a07643bc911a2ad
settings: {passes: none, verify: "off"}
source: "memory://zoo/labels.txt"
source_digest: blake3:acb4812bbb280f09c8fa6b6c2770808065c73b82630164b12a07643bc911a2ad
settings_digest: "459ff48303eceef2e23e5499d1fb9a95a67d9f9916ea59b9aefe74e24bde84fa"
converted_digest: "9905f8d8078053c42b566c6788b96e7b8f9a0dd95e6bc454520e89d90213ad0c"
converter: "0.1.0"
run: "20261225T151213.868Z-convert-f958b8"
time: "2026-12-25T15:12:13Z"
graph_digest: "9905f8d8078053c42b566c6788b96e7b8f9a0dd95e6bc454520e89d90213ad0c"
net:
  format: file
  graphs:
  - id: file
    values:
    - {id: content, const: {$tensor: {dtype: uint8, shape: [1890], array: "f9560bd2c6a226b57486e12acaad156f111483b877d1b45fc526f633cd304437"}}}
    outputs: [content]
