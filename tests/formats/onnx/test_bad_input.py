import onnx
import pytest

import zooport
from tests.support.nets import mutations, through_document
from tests.support.onnx_models import parse
from tests.support.zoos import assert_sound, cli, convnet, numbers, save_convnet
from zooport_codecs.errors import ModelError
from zooport_codecs.formats import detect, read_net, write_net
from zooport_codecs.formats.onnx.wire import head

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:abc\nsize 12345\n"


def graph(body):
    return parse(f"g (float[1] x) => (float[1] y) {{ {body} }}").SerializeToString()


def external(**keys):
    model = convnet()
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in keys.items():
        tensor.external_data.add(key=key, value=value)
    return model.SerializeToString()


BAD = {
    "empty": (b"", "is empty"),
    "truncated": (convnet().SerializeToString()[:3000], "truncated"),
    "cut at a field": (convnet().SerializeToString()[:-6], "truncated"),
    "foreign": (b"<!DOCTYPE html><title>404</title>", "not an ONNX model"),
    "pointer": (POINTER, "Git LFS pointer"),
    "cycle": (graph("a = Add(x, y) y = Abs(a)"), "cycle through Add node 'a'"),
    "undefined": (graph("y = Add(x, ghost)"), "'ghost', which is undefined"),
    "twice": (graph("y = Abs(x) y = Neg(x)"), "'y' is defined twice"),
    "no data": (external(location="gone.bin"), "'body': the file gone.bin is missing"),
    "short data": (external(location="labels.txt"), "labels.txt is truncated"),
    "pointer as data": (external(location="pointer.bin"), "pointer.bin is a Git LFS pointer"),
    "odd offset": (external(location="labels.txt", offset="x"), "no number"),
    "negative offset": (external(location="labels.txt", offset="-4"), "at offset -4"),
    "above": (external(location="../secret.bin"), "not inside the model's folder"),
    "backslash": (external(location="..\\secret.bin"), "not inside the model's folder"),
    "absolute": (external(location="/secret.bin"), "not inside the model's folder"),
    "link": (external(location="link.bin"), "link to a file outside"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_model_fails_alone_with_its_cause(case, zoo, store, in_process):
    content, cause = BAD[case]
    (zoo / "bad.onnx").write_bytes(content)
    (zoo / "pointer.bin").write_bytes(POINTER)
    (zoo.parent / "secret.bin").write_bytes(bytes(5000))
    (zoo / "link.bin").symlink_to(zoo.parent / "secret.bin")
    out = cli("convert", zoo, store, "--verify", "off", status=3).stdout
    (line,) = [line for line in out.splitlines() if line.startswith("FAILED: bad.onnx: ")]
    assert cause in line
    assert list(numbers(store)) == ["a.onnx", "vision/b.onnx"]
    assert_sound(store)


def test_links_as_in_a_hugging_face_cache_are_followed(tmp_path, store, in_process):
    save_convnet(tmp_path / "blobs" / "m.onnx", external=True)
    (tmp_path / "snapshot").mkdir()
    for name in ("m.onnx", "m.onnx.data"):
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{name}")
    assert zooport.convert(tmp_path / "snapshot", store, verify="off").ok


def test_a_model_is_told_by_content_but_a_tensor_file_is_not():
    model = convnet()
    assert detect("model.pb", model.SerializeToString()[:4096]).name == "onnx"
    assert detect("input_0.pb", model.graph.initializer[0].SerializeToString()) is None


@pytest.mark.parametrize("size", [1, 50_000])
def test_deep_nesting_is_refused(size, tmp_path):
    data = head(2, size) + b"g" * size
    for number in [6, 5, 1] * 1000 + [7]:
        data = head(number, len(data)) + data
    (tmp_path / "deep.onnx").write_bytes(data)
    with pytest.raises(ModelError, match=r"nested (more than 100 deep|too deeply)"):
        read_net(tmp_path / "deep.onnx")


def test_a_damaged_file_gives_a_net_or_our_own_error(tmp_path):
    branch = "t () => (float[1] p) { k = Constant <value = float[1] {2}> () p = Mul(x, k) }"
    small = graph(f"y = If(x) <then_branch = {branch}, else_branch = {branch}>")
    refused = 0
    for data in [*mutations(small, 1200), *mutations(convnet().SerializeToString(), 200)]:
        (tmp_path / "m.onnx").write_bytes(data)
        try:
            net = read_net(tmp_path / "m.onnx")
        except ModelError:
            refused += 1
        else:
            write_net(through_document(net), tmp_path / "out.onnx")
    assert 500 < refused < 1400
