# yaml-language-server: $schema=schema.json
# For an accelerator's compiler: fixed sizes, fused kernels and int8 weights.
prefix: edge
passes: kernels
dim: {batch: 1}
weights: int8
weights_budget: 0.05
weights_exclude: ["*classifier*"]

# For `zooport export --config`: keep the kernels together, as ONNX local functions.
functions: true
