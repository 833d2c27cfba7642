import numpy as np
import pytest

from tests.support.nets import document_text, through_document
from tests.support.openvino_models import (
    Ir,
    branching,
    contents,
    element,
    infer,
    looping,
    needs_openvino,
    sample,
    write_sample,
)
from tests.support.shared import zoo_files
from zooport_codecs.errors import ModelError
from zooport_codecs.formats import SourceFile, get_format, read_net, write_net
from zooport_codecs.formats.openvino.xml_layout import forget_layout
from zooport_codecs.graph import ArrayTensor


def exported(net, tmp_path):
    return write_net(through_document(net), tmp_path / "out" / "model.xml")[0]


def comes_back(path, tmp_path):
    return contents(exported(read_net(path), tmp_path)) == contents(path)


@pytest.mark.parametrize("path", zoo_files("openvino/*.xml"))
def test_real_files_come_back_byte_for_byte(path, tmp_path):
    if path.stem == "gru_v6":
        with pytest.raises(ModelError, match="IR version 6 is not supported"):
            read_net(path)
    else:
        assert comes_back(path, tmp_path)


@pytest.mark.parametrize("ir", [sample(), branching(), looping(), looping("TensorIterator")])
def test_generated_files_come_back_byte_for_byte(ir, tmp_path):
    assert comes_back(ir.write(tmp_path), tmp_path)


def test_the_net_is_a_graph(tmp_path):
    net = read_net(write_sample(tmp_path))
    [image], [pooled] = net.graph.inputs, net.graph.outputs
    assert (image.name, image.dtype, image.shape) == ("image", "float32", (1, 16, 10, 10))
    assert (pooled.producer.op, pooled.producer.version) == ("MaxPool", "opset1")
    assert pooled.producer.attrs["kernel"] == "2, 2"
    assert net.graph.nodes[0].inputs[0].const.shape == (8, 16, 3, 3)
    assert not any(node.extras for node in net.graph.nodes)
    format = get_format("openvino")
    assert (format.version(net), len(list(format.operators(net)))) == ("10", 6)
    assert list(format.side_files(net, "a.b.xml")) == ["a.b.bin"]


def test_weights_are_not_read_until_asked_for(tmp_path, monkeypatch):
    path, sizes, read = write_sample(tmp_path), [], SourceFile.read
    monkeypatch.setattr(
        SourceFile,
        "read",
        lambda f, at, n: sizes.append(n * (f.name == "sample.bin")) or read(f, at, n),
    )
    net = read_net(path)
    assert sum(sizes) < 100
    net.graph.nodes[0].inputs[0].const.numpy()
    assert sum(sizes) > 4000


def test_maps_count_the_ends_of_their_body(tmp_path):
    [loop] = read_net(looping().write(tmp_path)).graph.nodes
    assert loop.attrs["back_edges"] == [{"result": 0, "parameter": 0}]
    assert loop.attrs["port_map"][2] == {
        "external_port_id": "-1",
        "result": 1,
        "purpose": "execution_condition",
    }
    assert [node.op for node in loop.attrs["body"].nodes] == ["Add"]


@needs_openvino
@pytest.mark.parametrize("op", ["Loop", "TensorIterator"])
def test_maps_follow_renumbered_layers(op, tmp_path):
    path = looping(op).write(tmp_path)
    net = read_net(path)
    forget_layout(net)
    out = exported(net, tmp_path)
    assert out.read_bytes() != path.read_bytes()
    assert infer(out, np.float32([[1, 2]]))[0].tolist() == [[5.5, 6.5]]


STRINGS = np.int32([2, 0, 1, 3]).tobytes() + b"a\xc3\xa9"


@pytest.mark.parametrize(
    ("type", "data", "dtype", "values"),
    [
        ("u4", b"\x10\x02", "uint4", [0, 1, 2]),
        ("u4", b"\x10\xf2", "uint4", [0, 1, 2]),  # with its spare bits set
        ("i4", b"\xa9", "int4", [-7, -6]),
        ("nf4", b"\x10", "nf4", [0, 1]),
        ("u2", b"\xe4", "uint2", [0, 1, 2, 3]),
        ("u1", b"\x83", "uint1", [1, 0, 0, 0, 0, 0, 1, 1]),
        ("boolean", b"\x01\x00", "bool", [True, False]),
        ("bf16", b"\xc0\x3f", "bfloat16", [1.5]),
        ("f16", b"\x00\x3e", "float16", [1.5]),
        ("f8e4m3", b"\x3c", "float8_e4m3fn", [1.5]),
        ("f8e5m2", b"\x3e", "float8_e5m2", [1.5]),
        ("f8e8m0", b"\x80", "float8_e8m0fnu", [2.0]),
        ("f4e2m1", b"\x03", "float4_e2m1fn", [1.5]),
        ("u64", b"\xff" * 8, "uint64", [2**64 - 1]),
        ("string", STRINGS, "string", [b"a", "é".encode()]),
    ],
)
def test_element_types(type, data, dtype, values, tmp_path):
    ir = Ir()
    path = ir.output(ir.raw(type, [len(values)], data)).write(tmp_path)
    [value] = read_net(path).graph.outputs
    assert (value.dtype, value.const.numpy().tolist()) == (dtype, values)
    assert comes_back(path, tmp_path)


@pytest.mark.parametrize("type", ["u3", "u6", "f5e2m2"])
def test_an_unknown_packing_keeps_its_bytes(type, tmp_path):
    ir = Ir()
    path = ir.output(ir.raw(type, [4], b"abc")).write(tmp_path)
    [value] = read_net(path).graph.outputs
    assert (value.shape, value.const.tobytes()) == ((4,), b"abc")
    assert comes_back(path, tmp_path)


def tangled():
    """Shared, overlapping, empty and unaligned ranges, with unused bytes around them."""
    ir = Ir()
    ir.weights += bytes(range(40))
    ranges = [
        ("f32", [2], 3, 8),
        ("i32", [1, 2], 3, 8),
        ("u8", [6], 9, 6),
        ("u8", [0], 20, 1),
        ("u8", [2], 24, 4),
        ("f32", [2], 3, 8),
    ]
    return ir.output(*(ir.raw(type, shape, offset=at, size=n) for type, shape, at, n in ranges))


def test_the_layout_of_the_weights_is_kept(tmp_path):
    assert comes_back(tangled().write(tmp_path), tmp_path)


def test_changing_a_constant_spares_those_that_shared_its_bytes(tmp_path):
    net = read_net(tangled().write(tmp_path))
    net.graph.outputs[1].const = ArrayTensor(np.int32([[7, 8]]))
    wanted = [value.const.tobytes() for value in net.graph.outputs]
    out = exported(net, tmp_path)
    assert [value.const.tobytes() for value in read_net(out).graph.outputs] == wanted
    assert len(contents(out)[1]) == 8 + 8 + 6 + 2


def test_constants_that_only_start_alike_are_not_merged(tmp_path):
    ir, arrays = Ir(), [np.uint8([0] * 999 + [last]) for last in (1, 2, 1)]
    net = read_net(ir.output(*map(ir.const, arrays)).write(tmp_path))
    forget_layout(net)
    out = exported(net, tmp_path)
    assert [value.const.numpy()[-1] for value in read_net(out).graph.outputs] == [1, 2, 1]
    assert len(contents(out)[1]) == 2000


def test_mean_images_move_with_the_weights(tmp_path):
    ir = tangled()
    mean = element("mean", offset=32, size=8)
    ir.tail = element("pre-process", element("channel", mean, id=0))
    path = ir.write(tmp_path)
    assert comes_back(path, tmp_path)
    net = read_net(path)
    forget_layout(net)
    assert read_net(exported(net, tmp_path)).extras["means"][0].tobytes() == bytes(range(32, 40))


def test_a_net_without_constants_needs_no_weights_file(tmp_path):
    ir = Ir()
    path = ir.output(ir.input("x", [1])).write(tmp_path)
    path.with_suffix(".bin").unlink()
    assert [file.name for file in write_net(read_net(path), tmp_path / "b.xml")] == ["b.xml"]


def test_what_we_do_not_understand_is_kept(tmp_path):
    ir = Ir()
    x = ir.input("x", ["1..8", "?", 3], names=r"a\,b,c", cacheable="false")
    hints = element("rt_info", element("attribute", name="precise", version=0))
    y = ir.op("Mine", x, version="extension", name="x", xml=hints, text="a&#10;&lt;b> &amp; &quot;")
    ir.tail = element("notes", ["<free>one\n  two &lt;&gt;</free>", "<mixed>a<b />c</mixed>"])
    path = ir.output(y, y).write(tmp_path)
    net = read_net(path)
    assert net.graph.inputs[0].extras["names"] == ["a,b", "c"]
    assert net.graph.inputs[0].shape == (None, None, 3)
    assert net.graph.nodes[0].attrs == {"text": 'a\n<b> & "'}
    assert comes_back(path, tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "count"),
    [
        (" />", "/>", -1),
        (" />", "/>", 2),
        ('"?>\n', '" ?>\n<!-- a licence -->\n', 1),
        ("\t</layers>", "\n\t</layers>", 1),
        ('shape="8, 16, 3, 3"', 'shape="8,16,3,3"', 1),
        ('shape="1,16,10,10" element_type="f32"', 'element_type="FP32" shape="1, 16,10,10"', 1),
        ('<port id="1" precision="FP32" />', '<port id="1" />', 1),
        ('<port id="0" precision="FP32" />', '<port id="0" />', 1),
        ("<dim>10</dim>", "<dim>11</dim>", 3),
        (
            'id="3" name="w" type="Const" version="opset1"',
            'name="w" id="3" type="Const" new="1"',
            1,
        ),
        ('to-port="1"', 'to-port="1" colour="red"', 1),
        ('levels="255" />', 'levels="255">\n\t\t\t\t<more />\n\t\t\t</data>', 1),
        ('"12"', '"70"', -1),
    ],
)
def test_a_writers_habits_are_kept(old, new, count, tmp_path):
    path = write_sample(tmp_path)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, count))
    assert comes_back(path, tmp_path)


def test_layers_need_not_be_sorted(tmp_path):
    ir = sample()
    ir.layers.reverse()
    ir.edges.reverse()
    path = ir.write(tmp_path)
    assert read_net(path).graph.nodes[0].op == "FakeQuantize"
    assert comes_back(path, tmp_path)


@pytest.mark.parametrize(
    ("declared", "encoding", "newline"),
    [
        ("", "utf-8-sig", "\n"),
        ("", "utf-8", "\r\n"),
        ("", "utf-16", "\r\n"),
        ("UTF-8", "utf-8", "\n"),
        ("UTF-16", "utf-16-be", "\n"),
        ("UTF-16", "utf-8", "\n"),
        ("UTF-32", "utf-32", "\n"),
        ("windows-1251", "cp1251", "\n"),
        ("Shift_JIS", "shift_jis", "\n"),
    ],
)
def test_encodings_read_as_the_clean_file(declared, encoding, newline, tmp_path):
    path = write_sample(tmp_path)
    text = path.read_text().replace('"image"', '"фото"')
    path.write_bytes(text.encode())
    clean = document_text(read_net(path))
    if declared:
        text = text.replace('"?>', f'" encoding="{declared}"?>')
    path.write_bytes(text.replace("\n", newline).encode(encoding))
    assert document_text(read_net(path)) == clean
