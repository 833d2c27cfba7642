zooport: 1
checksum: "d613c69ba1be779377e073af65f2dd4f11c55a4456c23a44c7b785dc5e916865"
format: tosa
format_version: "0.23..0.25"
nodes_before: 2
nodes: 1
source_bytes: 1984
tensor_bytes: 1216
stored_bytes: 1847
rules: {fold_pad: 1}
verification:
  outcome: skipped
  reason: "the runtime cannot run the source"
  detail: "the reference model runs TOSA 1.0 and later, not 0.23..0.25"
source_files:
  "memory://zoo/tosa/padded_conv.tosa": blake3:aac05d30c88c06fb49ec2085863803e2fd76c07385ec62c55f8d8caff5a42b68
settings: {passes: default, verify: auto}
source: "memory://zoo/tosa/padded_conv.tosa"
source_digest: blake3:aac05d30c88c06fb49ec2085863803e2fd76c07385ec62c55f8d8caff5a42b68
settings_digest: d75402ff58b63fd6a6422ce778927bdd6843bad738987f17bb0fec5f361cbc57
converted_digest: "25f1767d701dc6fac1884dc64a78745001142e113188b19a7dd055ad80ce40af"
converter: "0.1.0"
run: "20261225T151214.048Z-convert-adf0c2"
time: "2026-12-25T15:12:14Z"
parent: "00000001-2-convert-854bc78bb273"
graph_digest: "25f1767d701dc6fac1884dc64a78745001142e113188b19a7dd055ad80ce40af"
net:
  format: tosa
  extras: {layouts: ["0.23", "0.24", "0.25"]}
  graphs:
  - id: main
    inputs:
    - {id: x, dtype: int8, shape: [1, 6, 6, 8]}
    values:
    - {id: t2, const: {$tensor: {dtype: int8, shape: [16, 3, 3, 8], array: "996835fbe73c920f68246b16573ccef5aeca666f0b54675ce9f6d8db2261f53f"}}}
    - {id: t3, const: {$tensor: {dtype: int32, shape: [16], data: [86, -62, -101, -52, -23, 80, -13, -105, -43, 25, 80, 58, 126, -80, 97, -114]}}}
    nodes:
    - {op: CONV2D, in: [x, t2, t3], out: [{id: t4, dtype: int32, shape: [1, 6, 6, 16]}], attrs: {pad: [1, 1, 1, 1], stride: [1, 1], dilation: [1, 1], quant_info: {input_zp: -5, weight_zp: 3}}}
    outputs: [t4]
