checksum: "72833e3898e00687250f29d2827bf44c9fb780c87ee091d3c21c8f1d25c53999"
versions:
- [labels.txt, "00000001-2-convert-8269b71183d7"]
- [onnx/net.onnx, "00000001-2-convert-30ad61d8f27f"]
- [onnx/odd.onnx, "00000001-2-convert-f2855f9a73ec"]
- [openvino/sample.xml, "00000001-2-convert-14d4688b0d81"]
- [safetensors/weights.safetensors, "00000001-2-convert-a775dd53611a"]
- [sima/tiny.sima, "00000001-2-convert-34075d514351"]
- [tflite/dense.tflite, "00000001-2-convert-d75885af3919"]
- [tinyengine/tiny-graph.json, "00000001-2-convert-6e90309e666b"]
- [tosa/padded_conv.tosa, "00000001-2-convert-697791fb49ee"]
