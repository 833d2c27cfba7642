checksum: "a73e4c9442b2cb03a8b8e640e4bac6e8363df06db0bf0309c6a1c16a0125f6f7"
versions:
- [a.safetensors, "00000002-2-convert-126ec303ec7a"]
