import os
import pickle

import numpy as np
import pytest

from tests.support.nets import mutations
from zooport_codecs.errors import ModelError
from zooport_codecs.formats import Source
from zooport_codecs.formats.containers import pickles
from zooport_codecs.formats.output import stream
from zooport_codecs.formats.tinyengine import unpickle
from zooport_codecs.formats.tinyengine.repickle import write_params
from zooport_codecs.graph.dtypes import NATIVE


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "p.pkl").write_bytes(data)
        return unpickle.read_params(Source.at(tmp_path / "p.pkl").main)

    return read


def written(params):
    return b"".join(stream(write_params(params)))


CONTENTS = {
    "empty": {},
    "one": {"a": np.array(1.5, "f4")},
    "types": {f"a{name}": np.arange(6).reshape(2, 3).astype(name) for name in NATIVE},
    "sizes": {f"n{n}": np.ones(n, "i1") for n in (0, 1, 255, 256, 40_000, 65_535, 65_536, 70_000)},
    "many": {f"é{n}": np.full([1] * (n % 6), n % 7, "i1") for n in range(2_001)},
}


@pytest.mark.parametrize("protocol", [3, 4])
@pytest.mark.parametrize("arrays", CONTENTS.values(), ids=CONTENTS)
def test_the_bytes_are_those_of_the_standard_pickler(arrays, protocol, read):
    data = pickle.dumps(arrays, protocol)
    assert written(read(data)) == data


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_any_order_of_axes_or_bytes_gives_the_same_values(protocol, read):
    array = np.arange(24, dtype="i4").reshape(2, 3, 4)
    arrays = {"c": array, "again": array, "f": np.asfortranarray(array), "big": array.astype(">i4")}
    params = read(pickle.dumps(arrays, protocol))
    assert [tensor.numpy().tolist() for tensor in params.arrays.values()] == [array.tolist()] * 4
    assert [a.tolist() for a in pickle.loads(written(params)).values()] == [array.tolist()] * 4


def test_the_module_names_of_numpy_1_are_kept(read):
    data = pickle.dumps(CONTENTS["one"], 3).replace(b"numpy._core", b"numpy.core")
    assert written(read(data)) == data


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_pickle_is_never_run(protocol, read, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(ModelError, match=r"refers to '\w+\.mkdir', which is not allowed"):
        read(pickle.dumps({"a": Call()}, protocol))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pickle.dumps({"a": np.load}), "'numpy.load', which is not allowed"),
        (pickle.dumps({"a": np.array(["text"])}), "element type 'U4'"),
        (pickle.dumps({"a": np.array([None])}), "'a' is not an array"),
        (pickle.dumps({"a": 1}, 0), "the opcode"),
        (pickle.dumps({"a": 1}), "'a' is not an array"),
        (pickle.dumps((1, 2)), "does not hold a dict"),
        (pickle.dumps(CONTENTS["sizes"])[:-1000], "truncated"),
        (pickle.dumps({"a": np.ones(7)}, 3).replace(b"K\x07", b"K\x08"), "56 bytes do not fill"),
        (b"\x80\x04\x8e" + b"\xff" * 8, "truncated"),
        (b"\x80\x04}r\xff\xff\xff\x7fh\x00.", "damaged"),
        (b"\x80\x04N" + b"\x85" * 5000 + b".", "more than 4,000 opcodes"),
        (pickle.dumps(dict.fromkeys(map(str, range(500)), np.ones(9999))), "100 times its size"),
        (b"", "truncated"),
        (b"PK\x03\x04", "zip archive"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_anything_else_is_refused(data, cause, read, monkeypatch):
    monkeypatch.setattr(pickles, "MAX_OPCODES", 4000)
    with pytest.raises(ModelError, match=cause):
        read(data)


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_damage_gives_arrays_or_our_error(protocol, read):
    refused = 0
    for data in mutations(pickle.dumps(CONTENTS["types"], protocol), 300):
        try:
            written(read(data))
        except ModelError:
            refused += 1
    assert 0 < refused < 300
