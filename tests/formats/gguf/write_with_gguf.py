"""Writes a file with every tensor type to the current folder, and what `gguf` reads from it."""

import json

import gguf
import numpy as np

rng = np.random.default_rng(0)
writer = gguf.GGUFWriter("all.gguf", "llama")
writer.add_custom_alignment(64)
writer.add_token_list([f"token {number}" for number in range(500)])
writer.add_token_scores([0.5] * 500)
writer.add_array("nested", [[1, 2], [3]])
writer.add_bool("flag", True)
for kind, (elements, size) in gguf.GGML_QUANT_SIZES.items():
    data = rng.integers(0, 256, (2, 3, 512 // elements * size), np.uint8)
    writer.add_tensor(kind.name, data, raw_dtype=kind)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()

tensors = gguf.GGUFReader("all.gguf").tensors
facts = {t.name: [t.shape.tolist()[::-1], t.data.tobytes().hex()] for t in tensors}
with open("all.json", "w") as file:
    json.dump(facts, file)
