import json
import struct
from pathlib import Path

import pytest

from tests.support import safetensors_models
from tests.support.nets import mutations
from tests.support.weight_files import gguf_bytes, read_exactly, run_with, write_gguf
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats import detect, read_net


def test_plain_tensors_have_the_addresses_of_their_safetensors_twins(tmp_path):
    values = read_exactly(write_gguf(tmp_path))
    for name, twin in read_exactly(safetensors_models.write_sample(tmp_path)).items():
        assert values[name].const.digest() == twin.const.digest()


def test_quantised_blocks_are_bytes_with_their_real_type_and_shape(tmp_path):
    value = read_exactly(write_gguf(tmp_path))["blocks"]
    assert (value.dtype, value.shape, value.const.tobytes()) == (
        "uint8",
        (3, 68),
        bytes(range(204)),
    )
    assert value.quant == {"type": "Q8_0", "block_size": 32, "shape": [3, 64]}


def test_metadata_is_shown_and_long_arrays_are_counted(tmp_path):
    assert read_net(write_gguf(tmp_path)).graph.extras["metadata"] == {
        "general.name": "sample",
        "epsilon": 1e-5,
        "heads": [4, -8],
        "tokens": {"items": 20},
    }


def test_another_alignment_trailing_bytes_and_no_tensors(tmp_path):
    metadata = [("general.alignment", 4, struct.pack("<I", 256))]
    data = gguf_bytes([("a", [3], 24, b"abc")], metadata, alignment=256, version=2)
    (path := tmp_path / "m.gguf").write_bytes(data + b"trailer")
    assert read_exactly(path)["a"].const.tobytes() == b"abc"
    path.write_bytes(gguf_bytes([], metadata))
    assert read_exactly(path) == {}


def test_a_text_that_starts_with_the_word_is_no_model():
    assert detect("notes.txt", b"GGUF is a format") is None
    assert detect("model.bin", gguf_bytes([])).name == "gguf"


def with_value(kind, value):
    return gguf_bytes([], [("key", kind, value)])


BAD, LIMIT, NEWER = ErrorKind.BAD_FILE, ErrorKind.OVER_LIMIT, ErrorKind.UNKNOWN_VERSION
FAULTS = {
    "does not start with GGUF": (b"something else", BAD),
    "version 4": (gguf_bytes([], version=4), NEWER),
    "it is big-endian": (gguf_bytes([], version=3 << 24), NEWER),
    "its type, 99, is unknown": (gguf_bytes([("a", [1], 99, b"")]), NEWER),
    "not whole blocks of Q4_0": (gguf_bytes([("a", [33], 2, bytes(99))]), BAD),
    "truncated": (gguf_bytes([("a", [99], 0, bytes(4))]), BAD),
    "unknown type 77": (with_value(77, b""), BAD),
    "alignment": (gguf_bytes([], [("general.alignment", 4, bytes(4))]), BAD),
    "200,000 tensors": (b"GGUF" + struct.pack("<IQQ", 3, 1 << 60, 0), LIMIT),
    "65,536 metadata keys": (b"GGUF" + struct.pack("<IQQ", 3, 0, 1 << 60), LIMIT),
    "64 axes": (gguf_bytes([("a", [1] * 65, 0, bytes(4))]), LIMIT),
    "bytes in a name": (gguf_bytes([("a" * 2000, [1], 0, bytes(4))]), LIMIT),
    "strings and arrays": (with_value(9, struct.pack("<IQ", 8, 1 << 60)), LIMIT),
    "levels of arrays": (with_value(9, struct.pack("<IQ", 9, 1) * 5000), LIMIT),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_faults_are_named(reason, tmp_path):
    data, kind = FAULTS[reason]
    (path := tmp_path / "m.gguf").write_bytes(data)
    with pytest.raises(ModelError, match=reason) as caught:
        read_net(path)
    assert caught.value.kind is kind


def test_a_damaged_file_is_refused_or_comes_back_exactly(tmp_path):
    whole, refused = (path := write_gguf(tmp_path)).read_bytes(), 0
    for header in mutations(whole[:600], 600):
        path.write_bytes(header + whole[600:])
        try:
            read_net(path)
        except ModelError:
            refused += 1
        else:
            read_exactly(path)
    assert 100 < refused < 590


def test_every_type_that_the_gguf_package_writes(tmp_path):
    run_with("gguf", Path(__file__).with_name("write_with_gguf.py"), tmp_path)
    values = read_exactly(tmp_path / "all.gguf")
    expected = json.loads((tmp_path / "all.json").read_text())
    assert list(values) == list(expected)
    for name, (shape, data) in expected.items():
        value = values[name]
        assert value.const.tobytes().hex() == data
        if value.quant:
            assert (value.quant["type"], value.quant["shape"]) == (name, shape)
        else:
            assert list(value.shape) == shape
    assert values["BF16"].dtype == "bfloat16"
