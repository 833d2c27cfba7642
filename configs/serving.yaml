# yaml-language-server: $schema=schema.json
# For servers with a recent ONNX Runtime: the newest fused operators, and half-size weights.
prefix: serving
target: {onnx: 23}
weights: fp16
verify: require

overrides:
  # ONNX Runtime has no random operators from opset 22 on, and speech is sensitive to rounding.
  "piper*":
    target: {onnx: 21}
    weights: null
  "kokoro*":
    weights: null
