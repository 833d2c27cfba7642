"""The knowledge of ONNX that passes, migrations, translators and verifiers share."""
