"""Sharded checkpoints, written by the safetensors library."""

import json

import numpy as np
from safetensors.numpy import save_file


def save_checkpoint(folder, shards=2, seed=0, index=True, elements=1024):
    """Write shards of two tensors each, and return the path of their index."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, weight_map = np.random.default_rng(seed), {}
    for shard in range(1, shards + 1):
        name = f"model-{shard:05}-of-{shards:05}.safetensors"
        tensors = {f"layer{shard}.{part}": rng.random(elements, np.float32) for part in "ab"}
        save_file(tensors, folder / name)
        weight_map |= dict.fromkeys(tensors, name)
    path = folder / "model.safetensors.index.json"
    if index:
        path.write_text(json.dumps({"weight_map": weight_map}))
    return path
