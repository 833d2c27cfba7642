"""safetensors files, written by the format's own library."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file


def sample_tensors():
    rng = np.random.default_rng(0)
    return {
        "embed.weight": rng.normal(size=(64, 16)).astype(np.float32),
        "head.weight": rng.normal(size=(48, 16)).astype(np.float16),
        "head.steps": np.array(7, np.int64),
    }


def write_sample(folder):
    path = Path(folder) / "weights.safetensors"
    save_file(sample_tensors(), path, {"format": "pt"})
    return path


def write_sharded(folder):
    """Two shards and their index, laid out as transformers does it."""
    tensors, places = sample_tensors(), {}
    for number, prefix in enumerate(("embed", "head"), 1):
        name = f"model-{number:05}-of-00002.safetensors"
        shard = {key: array for key, array in tensors.items() if key.startswith(prefix)}
        save_file(shard, Path(folder) / name, {"format": "pt"})
        places |= dict.fromkeys(shard, name)
    total = sum(array.nbytes for array in tensors.values())
    index = {"metadata": {"total_size": total}, "weight_map": places}
    path = Path(folder) / "model.safetensors.index.json"
    path.write_text(json.dumps(index, indent=2, sort_keys=True) + "\n")
    return path
