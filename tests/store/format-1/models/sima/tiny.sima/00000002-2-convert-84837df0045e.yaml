zooport: 1
checksum: "84837df0045e0deaf30991174240924ccf23efaefd31eb97710fe08026cdc26f"
format: sima
format_version: "1"
nodes_before: 7
nodes: 4
source_bytes: 7167
tensor_bytes: 1600
stored_bytes: 4080
rules:
  fuse_activation_into_add: 1
  fuse_activation_into_conv: 1
  fuse_tuple_into_concat: 1
verification: {outcome: skipped, reason: "the format has no runtime"}
source_files:
  "memory://zoo/sima/tiny.sima": blake3:10b89d634331fdb6901ac4c053437d0d2677f5dd86e8910dd0c37d92aab99596
settings: {passes: default, verify: auto}
source: "memory://zoo/sima/tiny.sima"
source_digest: blake3:10b89d634331fdb6901ac4c053437d0d2677f5dd86e8910dd0c37d92aab99596
settings_digest: d75402ff58b63fd6a6422ce778927bdd6843bad738987f17bb0fec5f361cbc57
converted_digest: c3e1d349ba7410cc454e6612fba28ab09c0a7281c2837df4fffc5fa92b2699e9
converter: "0.1.0"
run: "20261225T151214.048Z-convert-adf0c2"
time: "2026-12-25T15:12:14Z"
parent: "00000001-2-convert-d2a0b31f22d6"
graph_digest: c3e1d349ba7410cc454e6612fba28ab09c0a7281c2837df4fffc5fa92b2699e9
net:
  format: sima
  extras: {label: Network, build: {commit_id: null}}
  graphs:
  - id: net
    extras:
      status: relay
      execution_order: [x, MLA_0, "y"]
      prune_dict: {x: [], MLA_0: [], "y": [x, MLA_0]}
      float_node_list: []
      is_subgraph: false
      _backend: NONE
      _target: gen1
    inputs:
    - {id: x, dtype: float32, shape: [1, 2, 2, 20], extras: {attrs: {op: placeholder, type: {scalar: float32, shape: [1, 2, 2, 20]}}, parameters: [], status: relay, ir: {backend: NONE, metadata: {relay_ir_name: x}}}}
    nodes:
    - {op: subgraph, in: [x], out: [MLA_0], attrs: {backend: MLA, body: {$graph: MLA_0}}, extras: {parameters: [subgraph_in0], status: relay}}
    - {op: tuple_concat, in: [MLA_0, x], out: ["y"], attrs: {op: tuple_concat, tuple: {input_types: [{scalar: float32, shape: [1, 2, 2, 20]}, {scalar: float32, shape: [1, 2, 2, 20]}]}, concat: {scalar_type: float32, axis: 3, input_types: [{scalar: float32, shape: [1, 2, 2, 20]}, {scalar: float32, shape: [1, 2, 2, 20]}]}}, extras: {parameters: [tuple_in0, tuple_in1], status: relay, ir: {backend: NONE, metadata: {relay_ir_name: pair}}}}
    outputs: ["y"]
  - id: MLA_0
    extras:
      status: relay
      execution_order: [MLA_0/x, MLA_0/relu, MLA_0/clip]
      prune_dict: {MLA_0/x: [], MLA_0/relu: [], MLA_0/clip: [MLA_0/x, MLA_0/relu]}
      float_node_list: []
      is_subgraph: true
      _target: gen1
    inputs:
    - {id: MLA_0/x, dtype: float32, shape: [1, 2, 2, 20], extras: {attrs: {op: placeholder, type: {scalar: float32, shape: [1, 2, 2, 20]}}, parameters: [], status: relay, ir: {backend: NONE, metadata: {relay_ir_name: MLA_0/x}}}}
    nodes:
    - {op: conv_add_activation, in: [MLA_0/x], out: [MLA_0/relu], attrs: {op: conv_add_activation, weights: {data: {$tensor: {dtype: float32, shape: [1, 1, 20, 1, 20], array: "c85bb0686610efce5970f37409352133370f78b475b12239d2b00706f16d4e31"}}}, conv: {stride: [1, 1], weight_shape: [1, 1, 20, 1, 20], input_type: float32}, bias: null, add: null, activ: {activation: relu, scalar_type: float32, input_shape: [1, 2, 2, 20]}}, extras: {parameters: [conv_add_activation_in0], status: relay, ir: {backend: NONE, metadata: {relay_ir_name: MLA_0/conv}}}}
    - {op: add_activation, in: [MLA_0/relu, MLA_0/x], out: [MLA_0/clip], attrs: {op: add_activation, add: {scalar_type: float32, lhs_input_shape: [1, 2, 2, 20], rhs_input_shape: [1, 2, 2, 20]}, activation: {activation: clip, min: -0.5, max: 6.0, shape: [1, 2, 2, 20], scalar_type: float32}}, extras: {parameters: [add_activation_in0, add_activation_in1], status: relay, ir: {backend: NONE, metadata: {relay_ir_name: MLA_0/add}}}}
    outputs: [MLA_0/clip]
