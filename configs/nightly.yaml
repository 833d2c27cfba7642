# yaml-language-server: $schema=schema.json
# A nightly job: zooport convert SOURCE STORE --config nightly.yaml
exclude: [scratch, "*.draft.onnx"]
files: ["tokenizer*.json", "*.txt", README.md]
timeout: 1800

overrides:
  # These are served as they are, so nothing is published that was not shown to be right.
  "vision/*":
    verify: require

store_options:
  # Keys come from the usual AWS variables. Set this one only for another S3 service.
  endpoint_url: ${S3_ENDPOINT:-}
