import codecs
import contextlib
import json

import ml_dtypes
import numpy as np
import pytest
import safetensors
from safetensors.numpy import save_file

from tests.support.nets import document_text, mutations, through_document
from tests.support.safetensors_models import sample_tensors, write_sample, write_sharded
from zooport_codecs.errors import ModelError
from zooport_codecs.formats import Source, detect, get_format, read_net, write_net
from zooport_codecs.formats.safetensors.file import _DTYPES
from zooport_codecs.graph import ArrayTensor, dtypes

FORMAT = get_format("safetensors")


def assert_same_bytes(path):
    written = write_net(through_document(read_net(path)), path.parent / "out" / path.name)
    for file in written:
        assert file.read_bytes() == (path.parent / file.name).read_bytes()
    return written


def tensors_of(net):
    return {value.name: value.const.numpy() for graph in net.walk() for value in graph.declared}


def raw(folder, header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    (path := folder / "m.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path


def entry(start, stop, dtype="U8", shape=None):
    return {"dtype": dtype, "shape": shape or [stop - start], "data_offsets": [start, stop]}


def test_what_the_library_writes_is_read_and_comes_back(tmp_path):
    kinds = [
        *dtypes.NATIVE[:-1],
        ml_dtypes.bfloat16,
        ml_dtypes.float8_e4m3fn,
        ml_dtypes.float8_e5m2,
    ]
    tensors = {
        f"é {np.dtype(k)}\n": np.arange(1200).reshape(3, -1).clip(0, 99).astype(k) for k in kinds
    }
    tensors |= {"empty": np.zeros((0, 3), np.float32), "scalar": np.array(1.5)}
    save_file(tensors, path := tmp_path / "m.safetensors", {"b": "1", "a": "ü"})
    net = read_net(path)
    assert net.graph.extras == {"metadata": {"a": "ü", "b": "1"}} and not net.graph.nodes
    found = tensors_of(net)
    assert found.keys() == tensors.keys()
    for name, array in tensors.items():
        assert (found[name].dtype, found[name].shape) == (array.dtype, array.shape)
        assert found[name].tobytes() == array.tobytes()
    assert_same_bytes(path)


@pytest.mark.parametrize("code", _DTYPES)
def test_every_type_has_the_width_that_the_library_expects(code, tmp_path):
    size = dtypes.packed_size(_DTYPES[code], 8)
    data = bytes(np.random.default_rng(0).integers(0, 2 if code == "BOOL" else 256, size, np.uint8))
    (out,) = assert_same_bytes(raw(tmp_path, {"t": entry(0, size, code, [8])}, data))
    assert safetensors.deserialize(out.read_bytes())[0][1]["data"] == data


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"a": entry(0, 2), "b": entry(2, 4)}),
        json.dumps({"b": entry(2, 4), "a": entry(0, 2), "__metadata__": None}, indent=1) + "\r\n",
        json.dumps({"é": entry(0, 4) | {"note": [1.5]}}, separators=(",", ":")) + " " * 40,
        '{"\\ud800":{"data_offsets":[0,4],"shape":[4],"dtype":"U8"}}',
    ],
)
def test_headers_of_other_writers_come_back_too(text, tmp_path):
    assert_same_bytes(raw(tmp_path, text.encode(), b"abcd"))


def test_booleans_other_than_0_and_1_come_back(tmp_path):
    assert_same_bytes(raw(tmp_path, {"mask": entry(0, 3, "BOOL")}, b"\0\1\xff"))


def test_a_kept_header_gives_way_to_edits(tmp_path):
    net = read_net(raw(tmp_path, {"b": entry(2, 4), "a": entry(0, 2)}, b"abcd"))
    net.graph.declared[0].const = ArrayTensor.of_bytes(b"xyz")
    (out,) = write_net(net, tmp_path / "out.safetensors")
    found = {name: bytes(t["data"]) for name, t in safetensors.deserialize(out.read_bytes())}
    assert found == {"a": b"xyz", "b": b"cd"}


def test_a_sharded_checkpoint_is_one_model(tmp_path):
    path = write_sharded(tmp_path)
    shards = sorted(file.name for file in tmp_path.glob("*.safetensors"))
    net = read_net(path)
    np.testing.assert_equal(tensors_of(net), sample_tensors())
    assert FORMAT.parts(Source.at(path)) == FORMAT.side_files(net, path.name) == shards
    assert "weight_map: null" in document_text(net)
    assert len(assert_same_bytes(path)) == 3


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_index_from_a_windows_editor(encoding, tmp_path):
    path = write_sharded(tmp_path)
    path.write_bytes(codecs.encode(path.read_text().replace("\n", "\r\n"), encoding))
    np.testing.assert_equal(tensors_of(read_net(path)), sample_tensors())
    assert_same_bytes(path)


def test_files_are_told_by_content(tmp_path):
    assert detect("weights.bin", write_sample(tmp_path).read_bytes()[:4096]) is FORMAT
    index = write_sharded(tmp_path).read_bytes()
    assert detect("renamed.json", index) is FORMAT
    assert detect("pytorch_model.bin.index.json", index.replace(b".safetensors", b".bin")) is None


@pytest.mark.parametrize(
    ("header", "data", "message"),
    [
        (b"{", b"", "not valid JSON"),
        (b"[]", b"", "not a JSON object"),
        (b'{"a":1,"a":1}', b"", "'a' is there twice"),
        (b'{"a":' + b"[" * 100_000, b"", "nested more than 32 deep"),
        (b'{"__metadata__":' + b"[" * 40 + b"]" * 40 + b"}", b"", "nested more than 32 deep"),
        ({"a": 1}, b"", "needs a dtype"),
        ({"a": entry(0, 4, "Q4")}, b"abcd", "unknown dtype 'Q4'"),
        ({"a": entry(0, 4, shape=[-4, -1])}, b"abcd", "needs a shape"),
        ({"a": entry(0, 0, shape=[0, 1 << 62, 8])}, b"", "has impossible sizes"),
        ({"a": entry(0, 4, "F32")}, b"abcd", "does not fill"),
        ({"a": entry(0, 4)}, b"abc", "truncated"),
        ({"a": entry(0, 4)}, b"abcde", "1 bytes after its last tensor"),
        ({"a": entry(0, 4), "b": entry(2, 4)}, b"abcd", "'b' does not start where"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_faults_are_named(header, data, message, tmp_path):
    with pytest.raises(ModelError, match=message):
        read_net(raw(tmp_path, header, data))


def test_a_vast_header_is_refused_unread(tmp_path):
    (path := tmp_path / "m.safetensors").write_bytes(b"\xff" * 16)
    with pytest.raises(ModelError, match="the limit is 100,000,000"):
        read_net(path)


@pytest.mark.parametrize(
    ("shard", "message"),
    [
        ("gone.safetensors", "gone.safetensors is missing"),
        ("../up.safetensors", "not inside the model's folder"),
        ("model-00001-of-00002.safetensors", "lacks the tensor 'extra'"),
        (None, "needs a weight_map"),
    ],
)
def test_faults_of_an_index_are_named(shard, message, tmp_path):
    index = json.loads((path := write_sharded(tmp_path)).read_text())
    index["weight_map"]["extra"] = shard
    path.write_text(json.dumps(index))
    with pytest.raises(ModelError, match=message):
        read_net(path)


@pytest.mark.parametrize("sharded", [False, True])
def test_mutations_are_refused_or_come_back_byte_for_byte(sharded, tmp_path):
    header = {"__metadata__": {"format": "pt"}, "a": entry(0, 8, "F16", [2, 2]), "b": entry(8, 9)}
    path = write_sharded(tmp_path) if sharded else raw(tmp_path, header, bytes(9))
    accepted = 0
    for damaged in mutations(path.read_bytes(), 600):
        path.write_bytes(damaged)
        with contextlib.suppress(ModelError):
            accepted += bool(assert_same_bytes(path))
    assert 0 < accepted < 300
