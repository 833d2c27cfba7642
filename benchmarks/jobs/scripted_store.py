"""The second half of the scripted job: one .onnx file to a Zarr group and a YAML graph."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import fsspec
import onnx
import yaml
import zarr
from google.protobuf.json_format import MessageToDict
from zarr.codecs import BloscCodec

CHUNK_BYTES = 8 << 20


def store_model(path: Path, dest: str, storage: dict[str, Any]) -> None:
    model = onnx.load(path)
    group = zarr.open_group(f"{dest}/weights.zarr", mode="w", storage_options=storage or None)
    for index, tensor in enumerate(model.graph.initializer):
        if tensor.HasField("raw_data") and 0 not in tensor.dims:
            store_tensor(group, str(index), tensor)
            tensor.ClearField("raw_data")
    with fsspec.open(f"{dest}/graph.yaml", "w", **storage) as stream:
        yaml.dump(MessageToDict(model), stream, yaml.CSafeDumper, sort_keys=False)


def store_tensor(group: zarr.Group, key: str, tensor: onnx.TensorProto) -> None:
    array = onnx.numpy_helper.to_array(tensor)
    if array.dtype.isbuiltin != 1:  # zarr refuses bfloat16 and its kin
        array = array.view(f"u{array.itemsize}")
    chunks = array.shape
    if array.nbytes > CHUNK_BYTES:
        chunks = (max(1, len(array) * CHUNK_BYTES // array.nbytes), *array.shape[1:])
    compressor = BloscCodec(cname="zstd", clevel=1, shuffle="shuffle")
    stored = group.create_array(
        key, shape=array.shape, dtype=array.dtype, chunks=chunks, compressors=compressor
    )
    stored[...] = array
