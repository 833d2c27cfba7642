checksum: "f5f4a1323f6dc70023c32cc66fdc3084212a573da7ff6ba29f1190b99c817832"
versions:
- [a.safetensors, "00000003-2-convert-d20cfe277ed9"]
moves:
- {run: "20231114T221533.364438Z-tag-b3f978", command: tag, time: 1700000133, changes: [[a.safetensors, null, "00000002-2-convert-126ec303ec7a"]]}
- {run: "20231114T221534.364438Z-tag-a4a7eb", command: tag, time: 1700000134, changes: [[a.safetensors, "00000002-2-convert-126ec303ec7a", "00000003-2-convert-d20cfe277ed9"]]}
