zooport: 1
checksum: "a6948bc134dd0bb76a80191ae9fdf1e795cfff9e406cdacd3b0eccbb57670d9a"
format: onnx
format_version: "21"
nodes_before: 3
nodes: 3
source_bytes: 4410152
tensor_bytes: 4422692
stored_bytes: 5708
verification: {outcome: skipped, reason: "nothing changed"}
source_files:
  "memory://zoo/onnx/odd.onnx": blake3:2c50c86041338da28055fc3244c738f8bd17db831e50db7c3563bd431a1be79d
settings: {passes: none, verify: auto}
source: "memory://zoo/onnx/odd.onnx"
source_digest: blake3:2c50c86041338da28055fc3244c738f8bd17db831e50db7c3563bd431a1be79d
settings_digest: "77a48ce27bcb07a6230569dc6f6898099d2c514360c0ad28c8a806df1800d383"
converted_digest: "195247862fefdb4bfaa470082d7634aae92f71a2abd2b8c29d139ab6f7c2360d"
converter: "0.1.0"
run: "20261225T151213.868Z-convert-f958b8"
time: "2026-12-25T15:12:13Z"
graph_digest: "195247862fefdb4bfaa470082d7634aae92f71a2abd2b8c29d139ab6f7c2360d"
net:
  format: onnx
  extras: {ir_version: 10, opset_import: [{domain: "", version: 21}]}
  graphs:
  - id: g
    inputs:
    - {id: x, dtype: float32, shape: [2]}
    - {id: c, dtype: bool, shape: []}
    values:
    - {id: nan, const: {$tensor: {dtype: float32, shape: [2], base64: "AADAfwAAAIA="}}}
    - {id: chunks, const: {$tensor: {dtype: float32, shape: [1100, 1000], array: "4d9e96ba527506fff673288696ccdc8fc9b23d17606a4b2ae169f7259115508c"}}}
    - {id: half, const: {$tensor: {dtype: bfloat16, shape: [900], array: "3c225c0a2995331e01953a92daafd75fa83d82f9d5ebfd8ff7c7633c9ebb97ff"}}}
    - {id: narrow, const: {$tensor: {dtype: int4, shape: [1501], array: "7c1cd607513c3830ff1ac300fe09b44620417f1d5b750507553fc159fac23d81"}}}
    - {id: words, const: {$tensor: {dtype: string, shape: [1200], lengths: {$tensor: {dtype: int64, shape: [1200], array: "ecea891b2607286bf810452ce05fd55631cce4c44db2a10cfa0c036611848880"}}, bytes: {$tensor: {dtype: uint8, shape: [4890], array: "03c5782ffc7e6c2faf26799a762e6d213e4f18c148fac58ef6336f00f623ba0b"}}}}}
    - {id: "no", const: {$tensor: {dtype: string, shape: [1], strings: ["1e3"]}}}
    nodes:
    - {op: If, in: [c], out: [{id: "y", dtype: float32, shape: [2]}], attrs: {then_branch: {$graph: t}, else_branch: {$graph: t#2}}, extras: {domain: ""}}
    outputs: ["y"]
  - id: t
    nodes:
    - {op: Mul, in: [x, nan], out: [{id: p, dtype: float32, shape: [2]}], extras: {domain: ""}}
    outputs: [p]
  - id: t#2
    name: t
    nodes:
    - {op: Mul, in: [x, nan], out: [{id: p#2, name: p, dtype: float32, shape: [2]}], extras: {domain: ""}}
    outputs: [p#2]
