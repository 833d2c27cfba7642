"""Rules for ONNX nets."""
