zooport: 1
checksum: "854bc78bb273a2f480753f5466bb869f0634372940246e5dc89ae6d629b26c7f"
format: tosa
format_version: "0.23..0.25"
nodes_before: 2
nodes: 2
source_bytes: 1984
tensor_bytes: 1216
stored_bytes: 2070
verification: {outcome: skipped, reason: "nothing changed"}
source_files:
  "memory://zoo/tosa/padded_conv.tosa": blake3:aac05d30c88c06fb49ec2085863803e2fd76c07385ec62c55f8d8caff5a42b68
settings: {passes: none, verify: auto}
source: "memory://zoo/tosa/padded_conv.tosa"
source_digest: blake3:aac05d30c88c06fb49ec2085863803e2fd76c07385ec62c55f8d8caff5a42b68
settings_digest: "77a48ce27bcb07a6230569dc6f6898099d2c514360c0ad28c8a806df1800d383"
converted_digest: "0e1ed2c975d4f4771c17be22fafc879bf39ade8757726271816e78190a553da1"
converter: "0.1.0"
run: "20261225T151213.868Z-convert-f958b8"
time: "2026-12-25T15:12:13Z"
graph_digest: "0e1ed2c975d4f4771c17be22fafc879bf39ade8757726271816e78190a553da1"
net:
  format: tosa
  extras: {layouts: ["0.23", "0.24", "0.25"]}
  graphs:
  - id: main
    extras: {operator_order: [2, 0, 1, 3], tensor_order: [0, 3, 1, 2, 4]}
    inputs:
    - {id: x, dtype: int8, shape: [1, 6, 6, 8]}
    values:
    - {id: t2, const: {$tensor: {dtype: int8, shape: [16, 3, 3, 8], array: "996835fbe73c920f68246b16573ccef5aeca666f0b54675ce9f6d8db2261f53f"}}}
    - {id: t3, const: {$tensor: {dtype: int32, shape: [16], data: [86, -62, -101, -52, -23, 80, -13, -105, -43, 25, 80, 58, 126, -80, 97, -114]}}}
    nodes:
    - {op: PAD, in: [x], out: [{id: t1, dtype: int8, shape: [1, 8, 8, 8]}], attrs: {padding: [0, 0, 1, 1, 1, 1, 0, 0], quant_info: {input_zp: -5}}}
    - {op: CONV2D, in: [t1, t2, t3], out: [{id: t4, dtype: int32, shape: [1, 6, 6, 16]}], attrs: {pad: [0, 0, 0, 0], stride: [1, 1], dilation: [1, 1], quant_info: {input_zp: -5, weight_zp: 3}}}
    outputs: [t4]
