zooport: 1
checksum: "8a9228661d7d4279d3d1764e1ed0d6967791da29de09b9f52af2a445e51d4fdc"
format: tosa
format_version: "1.0"
nodes_before: 2
nodes: 1
source_bytes: 1984
tensor_bytes: 1218
stored_bytes: 2049
rules: {fold_pad: 1}
steps: ["0.23..0.25 -> 0.30", "0.30 -> 0.40", "0.40 -> 0.50", "0.50 -> 0.60", "0.60 -> 0.70", "0.70 -> 0.80.0", "0.80.0 -> 0.80.1", "0.80.1 -> 0.90", "0.90 -> 1.0"]
migrated_to: ["1.0"]
verification:
  outcome: skipped
  reason: "the runtime cannot run the source"
  detail: "the reference model runs TOSA 1.0 and later, not 0.23..0.25"
  earlier: skipped
source_files:
  "memory://zoo/tosa/padded_conv.tosa": blake3:aac05d30c88c06fb49ec2085863803e2fd76c07385ec62c55f8d8caff5a42b68
settings: {passes: default, verify: auto}
source: "memory://zoo/tosa/padded_conv.tosa"
source_digest: blake3:aac05d30c88c06fb49ec2085863803e2fd76c07385ec62c55f8d8caff5a42b68
settings_digest: d75402ff58b63fd6a6422ce778927bdd6843bad738987f17bb0fec5f361cbc57
converted_digest: "25f1767d701dc6fac1884dc64a78745001142e113188b19a7dd055ad80ce40af"
converter: "0.1.0"
run: "20261225T151214.677Z-migrate-e9b54e"
time: "2026-12-25T15:12:14Z"
parent: "00000002-2-convert-d613c69ba1be"
graph_digest: "8c1f60fd8ff65b8f89e6d82d5b7c59eef34ff64403c48d87204a1dcdab78852f"
net:
  format: tosa
  extras: {layouts: ["1.0"], version: {major: 1, minor: 0, patch: 0, draft: false}}
  graphs:
  - id: main
    inputs:
    - {id: x, dtype: int8, shape: [1, 6, 6, 8]}
    values:
    - {id: t2, const: {$tensor: {dtype: int8, shape: [16, 3, 3, 8], array: "996835fbe73c920f68246b16573ccef5aeca666f0b54675ce9f6d8db2261f53f"}}}
    - {id: t3, const: {$tensor: {dtype: int32, shape: [16], data: [86, -62, -101, -52, -23, 80, -13, -105, -43, 25, 80, 58, 126, -80, 97, -114]}}}
    - {id: t4_input_zp, const: {$tensor: {dtype: int8, shape: [1], data: [-5]}}}
    - {id: t4_weight_zp, const: {$tensor: {dtype: int8, shape: [1], data: [3]}}}
    nodes:
    - {op: CONV2D, in: [x, t2, t3, t4_input_zp, t4_weight_zp], out: [{id: t4, dtype: int32, shape: [1, 6, 6, 16]}], attrs: {pad: [1, 1, 1, 1], stride: [1, 1], dilation: [1, 1], acc_type: INT32}}
    outputs: [t4]
