checksum: "fcfb72d0517222277b9c224146e606d20b16c1f23ca5ce80b329d041a5627b96"
versions:
- [a.safetensors, "00000003-2-convert-d20cfe277ed9"]
