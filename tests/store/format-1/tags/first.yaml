checksum: "85011e03e8d266be88d0d7a2bd1c16797bf97207ac6b6514cb4c63f661ff90e6"
versions:
- [labels.txt, "00000001-2-convert-7644d86cea32"]
- [onnx/net.onnx, "00000001-2-convert-7c7d0c6093f3"]
- [onnx/odd.onnx, "00000001-2-convert-a6948bc134dd"]
- [openvino/sample.xml, "00000001-2-convert-406320a3cb72"]
- [safetensors/weights.safetensors, "00000001-2-convert-5a236079f059"]
- [sima/tiny.sima, "00000001-2-convert-d2a0b31f22d6"]
- [tflite/dense.tflite, "00000001-2-convert-9e5a145a73d4"]
- [tinyengine/tiny-graph.json, "00000001-2-convert-1531d12acdd2"]
- [tosa/padded_conv.tosa, "00000001-2-convert-854bc78bb273"]
