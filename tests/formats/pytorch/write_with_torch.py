"""Writes checkpoints with torch to the current folder, each beside its safetensors twin."""

import argparse
import warnings

import numpy as np
import torch
from safetensors.torch import save_file

warnings.simplefilter("ignore")
torch.set_num_threads(1)
torch.manual_seed(0)


def save(name, content, tensors, **options):
    torch.save(content, f"{name}.pt", **options)
    plain = {k: t.detach().clone(memory_format=torch.contiguous_format) for k, t in tensors.items()}
    save_file(plain, f"{name}.safetensors")


def prefixed(prefix, tensors):
    return {f"{prefix}.{key}": tensor for key, tensor in tensors.items()}


model = torch.nn.Sequential(
    torch.nn.Embedding(50, 16), torch.nn.BatchNorm1d(16), torch.nn.Linear(16, 50)
)
model[2].weight = model[0].weight
state = model.state_dict()
save("tied", state, state)
save("module", model, state)
save("protocol_5", state, state, pickle_protocol=5)

names = "bool uint8 int8 int16 int32 int64 uint16 uint32 uint64 float16 bfloat16 float32 float64"
names += " complex64 float8_e4m3fn float8_e5m2"
typed = {name: (torch.rand(20, 30) * 9).to(getattr(torch, name)) for name in names.split()}
save("types", typed, typed)

base = torch.randn(12, 10, 8)
views = {
    "rows": base[2:5],
    "columns": base[:, 1::3],
    "transposed": torch.randn(30, 40).bfloat16().T,
    "channels_last": torch.randn(4, 3, 5, 5).to(memory_format=torch.channels_last),
    "expanded": torch.arange(7).expand(3, 7),
    "scalar": base[1, 2, 3],
    "empty": base[:0],
    "windows": torch.arange(20.0).unfold(0, 5, 2),
}
save("views", views, views)
save("bare", base, {"tensor": base})

optimiser = torch.optim.Adam(model.parameters())
model(torch.arange(4)).sum().backward()
optimiser.step()
training = {
    "model": model.state_dict(),
    "optimiser": optimiser.state_dict(),
    "args": argparse.Namespace(rate=0.1, seed=2**80, tags={"a"}, notes="x" * 100_000),
    "history": np.arange(5.0),
}
moments = prefixed("model", model.state_dict())
for index, entry in optimiser.state_dict()["state"].items():
    moments |= prefixed(f"optimiser.state.{index}", entry)
save("training", training, moments)

quantised = {
    "whole": torch.quantize_per_tensor(base, 0.5, 3, torch.qint8),
    "rows": torch.quantize_per_channel(
        base, torch.rand(12) + 0.1, torch.zeros(12).long(), 0, torch.quint8
    ),
}
save("quantised", quantised, {key: tensor.int_repr() for key, tensor in quantised.items()})
odd = {"base": base, "conjugate": typed["complex64"].conj(), "half": base.to(torch.complex32)}
save("odd", odd, {"base": base})

torch.serialization.set_crc32_options(False)
save("no_checksums", state, state)
torch.save(state, "legacy.bin", _use_new_zipfile_serialization=False)
torch.jit.trace(torch.nn.Linear(2, 2), torch.ones(2)).save("script.pt")
