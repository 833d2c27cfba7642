# yaml-language-server: $schema=../configs/schema.json
# The job of `make demo`. Paths are relative to this file, so copy it beside the example zoo.
store: store
sources: [zoo]
bundle: vision  # its models and labels are versioned together

variants:
  server:
    quantize: int8
    samples: "samples/{stem}.npz"
    overrides:
      "text/*": {quantize: null}  # too small to gain from it
  phone:
    to: tflite
    dim: {batch: 1, seq: 16}
