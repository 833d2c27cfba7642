"""PyTorch checkpoints and GGUF files, written without their libraries."""

import io
import os
import pickle
import struct
import subprocess
import sys
import types
import zipfile
from collections import OrderedDict
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from tests.support.nets import through_document
from tests.support.safetensors_models import sample_tensors
from zooport_codecs.formats import read_net, write_net

STORAGES = {"float32": "Float", "float16": "Half", "int64": "Long", "bool": "Bool"}


def _stand_in(module, name):
    return type(name, (), {"__module__": module})


_REBUILD = _stand_in("torch._utils", "_rebuild_tensor_v2")
_CLASSES = {dtype: _stand_in("torch", f"{name}Storage") for dtype, name in STORAGES.items()}


class Storage:
    def __init__(self, array):
        self.array = np.ascontiguousarray(array)


class View:
    """Pickles as a tensor does."""

    def __init__(self, storage, offset, shape, strides):
        self.arguments = (storage, offset, tuple(shape), tuple(strides), False, OrderedDict())

    @classmethod
    def of(cls, array, storage=None):
        """The view that `array` is of `storage`, or else a tensor with a storage of its own."""
        if storage is None:
            storage = Storage(array)
            array = storage.array.reshape(np.shape(array))
        offset = (array.ctypes.data - storage.array.ctypes.data) // array.itemsize
        return cls(storage, offset, array.shape, [n // array.itemsize for n in array.strides])

    def __reduce__(self):
        return _REBUILD, self.arguments


def checkpoint_members(content, protocol=2):
    storages = []

    class Pickler(pickle.Pickler):
        def persistent_id(self, thing):
            if not isinstance(thing, Storage):
                return None
            if thing not in storages:
                storages.append(thing)
            kind = _CLASSES[thing.array.dtype.name]
            return "storage", kind, str(storages.index(thing)), "cpu", thing.array.size

    modules = {name: types.ModuleType(name) for name in ("torch", "torch._utils")}
    for stand_in in (_REBUILD, *_CLASSES.values()):
        setattr(modules[stand_in.__module__], stand_in.__name__, stand_in)
    with mock.patch.dict(sys.modules, modules):
        Pickler(text := io.BytesIO(), protocol).dump(content)
    data = {f"data/{index}": storage.array.tobytes() for index, storage in enumerate(storages)}
    return {"data.pkl": text.getvalue(), "byteorder": b"little", **data, "version": b"3\n"}


def save_members(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), data, compression)
    return path


def save_checkpoint(path, content, protocol=2):
    return save_members(path, checkpoint_members(content, protocol))


def write_checkpoint(folder):
    """The twin of the sample safetensors file."""
    state = OrderedDict((name, View.of(array)) for name, array in sample_tensors().items())
    return save_checkpoint(Path(folder) / "weights.pt", state)


def gguf_text(text):
    return struct.pack("<Q", len(text.encode())) + text.encode()


def gguf_bytes(tensors, metadata=(), alignment=32, version=3):
    """`tensors` are (name, shape, type, bytes), and `metadata` (key, type, encoded value)."""
    header = b"GGUF" + struct.pack("<IQQ", version, len(tensors), len(metadata))
    for key, kind, value in metadata:
        header += gguf_text(key) + struct.pack("<I", kind) + value
    data = b""
    for name, shape, kind, content in tensors:
        layout = f"<I{len(shape)}QIQ"
        header += gguf_text(name) + struct.pack(layout, len(shape), *shape[::-1], kind, len(data))
        data += content + bytes(-len(content) % alignment)
    return header + bytes(-len(header) % alignment) + data


def write_gguf(folder):
    """The twin of the sample safetensors file, with a quantised tensor and a vocabulary."""
    codes = {"float32": 0, "float16": 1, "int64": 27}
    tensors = [(k, a.shape, codes[a.dtype.name], a.tobytes()) for k, a in sample_tensors().items()]
    tensors.append(("blocks", (3, 64), 8, bytes(range(204))))
    tokens = struct.pack("<IQ", 8, 20) + b"".join(gguf_text(f"t{n}") for n in range(20))
    metadata = [
        ("general.name", 8, gguf_text("sample")),
        ("epsilon", 6, struct.pack("<f", 1e-5)),
        ("heads", 9, struct.pack("<IQ2i", 5, 2, 4, -8)),
        ("tokens", 9, tokens),
    ]
    (path := Path(folder) / "weights.gguf").write_bytes(gguf_bytes(tensors, metadata))
    return path


def read_exactly(path):
    """The values of a file by name, after checking that it is exported byte for byte."""
    net = through_document(read_net(path))
    write_net(net, copy := path.with_name("exported"))
    assert copy.read_bytes() == path.read_bytes()
    return {value.name: value for value in net.graph.declared}


def run_with(library, script, folder):
    """Run a script in `folder`, with this Python or the one in ZOOPORT_TEST_TORCH_PYTHON."""
    python = os.environ.get("ZOOPORT_TEST_TORCH_PYTHON", sys.executable)
    probe = f"import importlib.util as u, sys; sys.exit(not u.find_spec({library!r}))"
    if subprocess.run([python, "-c", probe]).returncode:
        pytest.skip(f"{library} is not installed")
    subprocess.run([python, script], cwd=folder, check=True)
