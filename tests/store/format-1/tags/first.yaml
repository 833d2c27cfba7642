checksum: "580f9739709aeeb7720084cf6878c2c1820c9100572c69d2246c23eebb5eb14b"
versions:
- [labels.txt, "00000001-2-convert-4e8752ef5961"]
- [onnx/net.onnx, "00000001-2-convert-58c387e64402"]
- [onnx/odd.onnx, "00000001-2-convert-b06f66ba8356"]
- [openvino/sample.xml, "00000001-2-convert-4e1fecceeda3"]
- [safetensors/weights.safetensors, "00000001-2-convert-5ff3bc655a16"]
- [sima/tiny.sima, "00000001-2-convert-d481782adc78"]
- [tflite/dense.tflite, "00000001-2-convert-615dbb085961"]
- [tinyengine/tiny-graph.json, "00000001-2-convert-261bf458ef82"]
- [tosa/padded_conv.tosa, "00000001-2-convert-e172656cb6d2"]
