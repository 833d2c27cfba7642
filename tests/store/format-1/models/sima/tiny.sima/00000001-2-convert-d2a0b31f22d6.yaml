zooport: 1
checksum: "d2a0b31f22d64d24cd22360f0be447b0538962021618446525140d0c6a92e715"
format: sima
format_version: "1"
nodes_before: 7
nodes: 7
source_bytes: 7167
tensor_bytes: 1600
stored_bytes: 4721
verification: {outcome: skipped, reason: "nothing changed"}
source_files:
  "memory://zoo/sima/tiny.sima": blake3:10b89d634331fdb6901ac4c053437d0d2677f5dd86e8910dd0c37d92aab99596
settings: {passes: none, verify: auto}
source: "memory://zoo/sima/tiny.sima"
source_digest: blake3:10b89d634331fdb6901ac4c053437d0d2677f5dd86e8910dd0c37d92aab99596
settings_digest: "77a48ce27bcb07a6230569dc6f6898099d2c514360c0ad28c8a806df1800d383"
converted_digest: "71bdc88b95db452ac2e4fb26656e183d35bd197885cd204ac81c4efecb7bcb08"
converter: "0.1.0"
run: "20261225T151213.868Z-convert-f958b8"
time: "2026-12-25T15:12:13Z"
graph_digest: "71bdc88b95db452ac2e4fb26656e183d35bd197885cd204ac81c4efecb7bcb08"
net:
  format: sima
  extras: {label: Network, build: {commit_id: null}}
  graphs:
  - id: net
    extras:
      status: relay
      execution_order: [x, MLA_0, pair, "y"]
      prune_dict: {x: [], MLA_0: [], pair: [x, MLA_0], "y": [pair]}
      float_node_list: []
      is_subgraph: false
      _backend: NONE
      _target: gen1
    inputs:
    - {id: x, dtype: float32, shape: [1, 2, 2, 20], extras: {attrs: {op: placeholder, type: {scalar: float32, shape: [1, 2, 2, 20]}}, parameters: [], status: relay, ir: {backend: NONE, metadata: {relay_ir_name: x}}}}
    nodes:
    - {op: subgraph, in: [x], out: [MLA_0], attrs: {backend: MLA, body: {$graph: MLA_0}}, extras: {parameters: [subgraph_in0], status: relay}}
    - {op: tuple, in: [MLA_0, x], out: [pair], attrs: {op: tuple, input_types: [{scalar: float32, shape: [1, 2, 2, 20]}, {scalar: float32, shape: [1, 2, 2, 20]}]}, extras: {parameters: [tuple_in0, tuple_in1], status: relay, ir: {backend: NONE, metadata: {relay_ir_name: pair}}}}
    - {op: concat, in: [pair], out: ["y"], attrs: {op: concat, scalar_type: float32, axis: 3, input_types: [{scalar: float32, shape: [1, 2, 2, 20]}, {scalar: float32, shape: [1, 2, 2, 20]}]}, extras: {parameters: [concat_in0], status: relay, ir: {backend: NONE, metadata: {relay_ir_name: "y"}}}}
    outputs: ["y"]
  - id: MLA_0
    extras:
      status: relay
      execution_order: [MLA_0/x, MLA_0/conv, MLA_0/relu, MLA_0/add, MLA_0/clip]
      prune_dict:
        MLA_0/x: []
        MLA_0/conv: []
        MLA_0/relu: [MLA_0/conv]
        MLA_0/add: [MLA_0/x, MLA_0/relu]
        MLA_0/clip: [MLA_0/add]
      float_node_list: []
      is_subgraph: true
      _target: gen1
    inputs:
    - {id: MLA_0/x, dtype: float32, shape: [1, 2, 2, 20], extras: {attrs: {op: placeholder, type: {scalar: float32, shape: [1, 2, 2, 20]}}, parameters: [], status: relay, ir: {backend: NONE, metadata: {relay_ir_name: MLA_0/x}}}}
    nodes:
    - {op: conv_add_activation, in: [MLA_0/x], out: [{id: MLA_0/conv, dtype: float32, shape: [1, 2, 2, 20]}], attrs: {op: conv_add_activation, weights: {data: {$tensor: {dtype: float32, shape: [1, 1, 20, 1, 20], array: "c85bb0686610efce5970f37409352133370f78b475b12239d2b00706f16d4e31"}}}, conv: {stride: [1, 1], weight_shape: [1, 1, 20, 1, 20], input_type: float32}, bias: null, add: null, activ: null}, extras: {parameters: [conv_add_activation_in0], status: relay, ir: {backend: NONE, metadata: {relay_ir_name: MLA_0/conv}}}}
    - {op: relu, in: [MLA_0/conv], out: [MLA_0/relu], attrs: {op: relu, scalar_type: float32, input_shape: [1, 2, 2, 20]}, extras: {parameters: [relu_in0], status: relay, ir: {backend: NONE, metadata: {relay_ir_name: MLA_0/relu}}}}
    - {op: add_activation, in: [MLA_0/relu, MLA_0/x], out: [MLA_0/add], attrs: {op: add_activation, add: {scalar_type: float32, lhs_input_shape: [1, 2, 2, 20], rhs_input_shape: [1, 2, 2, 20]}, activation: null}, extras: {parameters: [add_activation_in0, add_activation_in1], status: relay, ir: {backend: NONE, metadata: {relay_ir_name: MLA_0/add}}}}
    - {op: clip, in: [MLA_0/add], out: [MLA_0/clip], attrs: {op: clip, min: -0.5, max: 6.0, shape: [1, 2, 2, 20], scalar_type: float32}, extras: {parameters: [clip_in0], status: relay, ir: {backend: NONE, metadata: {relay_ir_name: MLA_0/clip}}}}
    outputs: [MLA_0/clip]
