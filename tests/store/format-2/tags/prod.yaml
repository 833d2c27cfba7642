checksum: "16daf918faaa6452fafd9f83f369af0f5f4b4b35e41f6f793b3fbfdcf9243268"
versions:
- [a.safetensors, "00000003-2-convert-d20cfe277ed9"]
moves:
- {run: "20231114T221526.066812Z-tag-b3f978", command: tag, time: 1700000126, changes: [[a.safetensors, null, "00000002-2-convert-126ec303ec7a"]]}
- {run: "20231114T221527.066812Z-tag-a4a7eb", command: tag, time: 1700000127, changes: [[a.safetensors, "00000002-2-convert-126ec303ec7a", "00000003-2-convert-d20cfe277ed9"]]}
