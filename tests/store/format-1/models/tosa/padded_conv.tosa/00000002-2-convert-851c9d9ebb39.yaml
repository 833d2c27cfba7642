zooport: 1
checksum: "851c9d9ebb39f65057f4ef0b697a1156ea92cce42f01820e87cac259a5b8e948"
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
  "memory://zoo/tosa/padded_conv.tosa": "7e77cf4e42e1d35ee9c563cb88d2511efb615c9f6433ad6520d8a8bd92619ea9"
settings: {passes: default, verify: auto}
source: "memory://zoo/tosa/padded_conv.tosa"
source_digest: "7e77cf4e42e1d35ee9c563cb88d2511efb615c9f6433ad6520d8a8bd92619ea9"
settings_digest: d75402ff58b63fd6a6422ce778927bdd6843bad738987f17bb0fec5f361cbc57
converted_digest: "25f1767d701dc6fac1884dc64a78745001142e113188b19a7dd055ad80ce40af"
converter: "0.1.0"
run: "20261225T124627.504Z-convert-04d410"
time: "2026-12-25T12:46:27Z"
parent: "00000001-2-convert-e172656cb6d2"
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
