import io
import zipfile

import numpy as np
import pytest

from tests.support import sima_models as s
from tests.support.memory import peak_memory
from tests.support.nets import document_text, mutations, through_document
from zooport.passes.sima import PASSES
from zooport_codecs.errors import ModelError
from zooport_codecs.formats import read_net, write_net
from zooport_codecs.formats.containers import archive
from zooport_codecs.formats.sima import FORMAT, yamltext

TEXT, ARRAYS = s.text(s.envelope(s.sample())), s.npz(s.weights())
CONSTANT = s.net(s.node("c", "constant", [], {"data": "np_arr_0"}))


@pytest.fixture
def clean(tmp_path):
    return document_text(read_net(s.write_sample(tmp_path / "clean")))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    ("name", "method"),
    [("m.sima", zipfile.ZIP_STORED), ("m.sima", zipfile.ZIP_DEFLATED), ("m.sima.yaml", None)],
)
def test_every_container_gives_the_same_net(name, method, save, clean, tmp_path):
    path = s.write(tmp_path / name, s.sample(), s.npz(s.weights(), save), method)
    assert document_text(read_net(path)) == clean
    written = write_net(read_net(path), tmp_path / "out" / name)
    assert s.load(written[0]) == s.load(path)
    assert [file.name for file in written[1:]] == FORMAT.side_files(read_net(path), name)


def test_members_follow_the_name_and_others_are_kept(tmp_path):
    others = {"notes.txt": b"hello", "__MACOSX/._old.sima.yaml": b"\0"}
    path = tmp_path / "renamed.zip"
    path.write_bytes(s.zipped({"old.sima.yaml": TEXT, "old.sima.npz": ARRAYS, **others}))
    [out] = write_net(through_document(read_net(path)), tmp_path / "new.fp32.sima")
    with zipfile.ZipFile(out) as file:
        assert file.namelist() == ["new.fp32.sima.yaml", "new.fp32.sima.npz", *others]
        assert file.read("notes.txt") == b"hello"
    [again] = write_net(read_net(out), tmp_path / "again" / out.name)
    assert again.read_bytes() == out.read_bytes()
    with pytest.raises(ModelError, match="a loose pair has no place for"):
        write_net(read_net(out), tmp_path / "loose.sima.yaml")


@pytest.mark.parametrize("name", ["m.sima", "m.sima.yaml"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_marks_and_crlf_read_as_clean_text(name, encoding, clean, tmp_path):
    text = TEXT.decode().replace("\n", "\r\n").encode(encoding)
    assert document_text(read_net(s.write(tmp_path / name, text))) == clean


def test_any_order_of_axes_or_bytes_gives_the_same_values(tmp_path):
    array = np.arange(24, dtype="i2").reshape(2, 3, 4)
    path = s.write(tmp_path / "m.sima", CONSTANT, {"np_arr_0": array.astype(">i2", order="F")})
    assert np.array_equal(read_net(path).graph.nodes[0].attrs["data"].numpy(), array)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_large_array_is_never_held(method, tmp_path):
    path = s.write(tmp_path / "m.sima", CONSTANT, {"np_arr_0": np.ones(64 << 20, "i1")}, method)
    out = tmp_path / "out.sima"
    peak = peak_memory(lambda: write_net(read_net(path), out))
    assert peak < 40 << 20 < out.stat().st_size


def test_a_flipped_bit_in_an_array_is_noticed_when_it_is_read(tmp_path):
    path = s.write_sample(tmp_path)
    big = s.write(path, CONSTANT, {"np_arr_0": np.ones(100_000, "i1")}).read_bytes()
    path.write_bytes(big[:50_000] + b"\3" + big[50_001:])
    tensor = read_net(path).graph.nodes[0].attrs["data"]
    with pytest.raises(ModelError, match="Bad CRC"):
        tensor.read(0, 1)


@pytest.mark.parametrize(
    ("name", "head", "is_ours"),
    [
        ("build.sima", b"#!/bin/sh\nmake all\n", False),
        ("build.sima", "PKG=zlib\n".encode("utf-16"), False),
        ("m.sima.json", b'{"modelTopology": {}}', False),
        ("m.sima.npz", ARRAYS[:100], False),
        ("config.yaml", b"- a\n- b\n", False),
        ("renamed.yaml", TEXT[:100], True),
        ("m.sima.yaml", b"- This YA", True),
        ("m.sima", b"", True),
        ("m.sima", b"PK", True),
        ("m.sima", b"\1\2" + bytes(50), True),
        ("m.sima", b"version https://git-lfs.github.com/spec/v1\n", True),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_what_is_taken_for_a_model(name, head, is_ours):
    assert (FORMAT.recognises(name, head) or FORMAT.expects(name, head)) == is_ours


def test_a_loose_graph_needs_its_arrays(tmp_path):
    (tmp_path / "m.sima.yaml").write_bytes(TEXT)
    with pytest.raises(ModelError, match=r"m\.sima\.npz is missing"):
        read_net(tmp_path / "m.sima.yaml")


def pack(text=TEXT, arrays=ARRAYS, method=zipfile.ZIP_DEFLATED, **others):
    return s.zipped({"m.sima.yaml": text, "m.sima.npz": arrays, **others}, method)


def _npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def _laughs():
    levels = [f"- &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12)]
    return "\n".join(["- &a0 [lol]", *levels])


def _alias_tower():
    levels = [f"- &a{n + 1} [*a{n}]" for n in range(200)]
    return "\n".join(["- &a0 []", *levels])


BAD = {
    "truncated or damaged zip": lambda: pack()[:-30],
    "0 members that end in .sima.npz": lambda: s.zipped({"m.sima.yaml": TEXT}),
    "2 members that end in .sima.yaml": lambda: pack(**{"n.sima.yaml": TEXT}),
    "not inside the model's folder": lambda: pack(**{"../evil": b""}),
    "neither stored nor deflated": lambda: pack(method=zipfile.ZIP_BZIP2),
    "the file inflates to": lambda: pack(arrays=bytes(4 << 20)),
    "npz' inflates to": lambda: pack(arrays=s.zipped({"a.npy": bytes(4 << 20)}, 8)),
    "the limit is 500,000": lambda: pack(text=TEXT + b" " * 500_000),
    "not numbers, but '.O'": lambda: pack(arrays=s.npz({"a": np.array([None])})),
    "its header is damaged": lambda: pack(arrays=s.zipped({"a.npy": b"\x93NUMPY\1\0\4\0{(([\n"})),
    "7 bytes do not fill": lambda: pack(arrays=s.zipped({"a.npy": _npy(np.ones(1))[:-1]})),
    "aliases for more than 1,000,000 values": lambda: pack(text=_laughs()),
    "undefined, or of itself": lambda: pack(text="&a [*a]"),
    "more than 128 deep on line 1$": lambda: pack(text="- " * 100_000),
    "128 deep|nesting depth": lambda: pack(text="[" * 100_000),  # libyaml may stop first
    "more than 128 deep on line 128": lambda: pack(text=_alias_tower()),
    "the tag .*python/object": lambda: pack(text="- !!python/object/apply:os.getcwd []"),
    "has a key twice": lambda: pack(text="{a: 1, a: 2}"),
    "a key that is no scalar": lambda: pack(text="{[a]: 1}"),
    "a number of more than 256": lambda: pack(text="- 1" + ":1" * 1000),
    "a malformed bool": lambda: pack(text="- !!bool maybe"),
    "2 documents": lambda: pack(text="a\n---\nb"),
    "not valid: 'utf-8' codec": lambda: pack(text=b"- \xff"),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_archive_is_refused(cause, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "INFLATION_ALLOWANCE", 1 << 20)
    monkeypatch.setattr(yamltext, "MAX_YAML_BYTES", 500_000)
    (tmp_path / "m.sima").write_bytes(BAD[cause]())
    with pytest.raises(ModelError, match=cause):
        read_net(tmp_path / "m.sima")


def test_too_many_items_are_refused():
    with pytest.raises(ModelError, match="more than 3,000,000 items"):
        yamltext.load(b"- []\n" * 2_000_000)


@pytest.mark.parametrize(
    ("name", "victim", "method"),
    [
        ("m.sima", "m.sima", zipfile.ZIP_STORED),
        ("m.sima", "m.sima", zipfile.ZIP_DEFLATED),
        ("m.sima.yaml", "m.sima.yaml", None),
        ("m.sima.yaml", "m.sima.npz", None),
    ],
)
def test_damage_gives_a_net_or_our_error(name, victim, method, tmp_path):
    record = CONSTANT if victim != "m.sima.yaml" else s.sample()
    path, refused = s.write(tmp_path / name, record, {"np_arr_0": np.ones(2)}, method), 0
    for data in mutations((tmp_path / victim).read_bytes(), 250):
        (tmp_path / victim).write_bytes(data)
        try:
            PASSES.apply(net := read_net(path))
            write_net(through_document(net), tmp_path / "out.sima")
        except ModelError:
            refused += 1
    assert 0 < refused < 250
