import math
import struct

import numpy as np
import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.nets import document_text, through_document
from zooport_codecs.document.emit import block, flow
from zooport_codecs.document.header import Header, read_header, write_header
from zooport_codecs.document.parse import flow_reader, parse
from zooport_codecs.graph import ArrayTensor, Graph, Net, Node, StringTensor, Value, dtypes

ODD = [
    *("no", "No", "y", "~", "null", "on", "1e3", "0o17", "089", "1:30", "1_000", "0x1F", ".5"),
    *(".inf", ".nan", "-", "", " ", "a: b", "a #b", "a,b", "[", "*a", "&a", "!a", "<<", "=", "a:"),
    *(
        "$tensor",
        "$map",
        "2026-12-25",
        "onnx::Conv_1",
        "\x00",
        "\x85",
        "\u2028",
        "\ufeff",
        "猫😀",
        "\\U0001f600",
    ),
    *("x" * 2000, "a\nb", '"', "\\", "a#2", "a"),
]
texts = st.sampled_from(ODD) | st.text(max_size=8)
names = texts | st.just("\udc80")
floats = st.floats() | st.binary(min_size=8, max_size=8).map(lambda b: struct.unpack("d", b)[0])


def nested(leaves, keys):
    return st.recursive(
        st.none() | st.booleans() | st.integers() | leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
        max_leaves=8,
    )


def exactly(data):
    """In a form whose equality tells 1 from 1.0 and True, 0.0 from -0.0, and NaNs apart."""
    if isinstance(data, dict):
        return "dict", [(exactly(key), exactly(item)) for key, item in data.items()]
    if isinstance(data, list):
        return list(map(exactly, data))
    return type(data), struct.pack("d", data) if isinstance(data, float) else data


@given(nested(names | floats | st.binary(max_size=8), names | st.integers()))
@settings(max_examples=300)
@example(ODD)
@example(dict.fromkeys(ODD))
@example([1e-5, 1e22, -0.0, math.inf, {"$bytes": "x"}])
def test_plain_data_comes_back_exactly(data):
    assert exactly(flow_reader()(flow(data))) == exactly(data)
    text = block({"a": data, "b": {"long": "x" * 99, "c": data}})
    assert exactly(parse(text.encode())["b"]["c"]) == exactly(data)


@given(
    nested(texts | st.floats(allow_nan=False), texts.filter(lambda t: "$" not in t and len(t) < 99))
)
@settings(max_examples=200)
@example(ODD)
def test_pyyaml_reads_the_same(data):
    assert exactly(yaml.safe_load(flow(data))) == exactly(data)


def test_what_yaml_1_2_takes_for_a_number_is_quoted():
    assert flow(["1e3", "0o17", "089"]) == '["1e3", "0o17", "089"]'


def holding(*tensors):
    graph = Graph()
    graph.outputs = [graph.declare(Value.constant("t", tensor)) for tensor in tensors]
    return Net("test", graph)


@pytest.mark.parametrize("dtype", dtypes.DTYPES)
def test_every_dtype_keeps_every_bit(dtype):
    rng, carrier = np.random.default_rng(0), dtypes.lookup(dtype).carrier
    tensors = []
    for shape in [(), (0,), (3, 0, 2), (5,), (4, 8), (60,), (33, 40)] * 4:
        bits = rng.integers(0, 256, (*shape, carrier.itemsize), np.uint8)
        tensors.append(ArrayTensor(bits.view(carrier).reshape(shape), dtype))
    net = holding(*tensors)
    assert len(yaml.load(document_text(net), yaml.CSafeLoader)["net"]["graphs"][0]["values"]) == 28
    for tensor, value in zip(tensors, through_document(net).graph.outputs, strict=True):
        assert (value.dtype, value.shape) == (dtype, tensor.shape)
        assert value.const.tobytes() == tensor.tobytes()


@pytest.mark.parametrize("bits", [0x7FC00001, 0xFFC00000, 0x7F800001, 0x80000000, 1, 0x7F800000])
def test_nan_payloads_and_negative_zero_survive(bits):
    tensor = ArrayTensor(np.array([bits, 0], np.uint32), "float32")
    assert through_document(holding(tensor)).graph.outputs[0].const.tobytes() == tensor.tobytes()


@pytest.mark.parametrize("items", [[], [b"", b"no", b"\xff\x00"], [b"ab", b"", b"\xfe"] * 900])
def test_strings_of_any_size_survive(items):
    net = through_document(holding(StringTensor(items, [len(items)])))
    assert net.graph.outputs[0].const.items == tuple(items)


@given(st.lists(names, min_size=4, max_size=4))
@example(["a", "a", "a#2", "a"])
def test_names_need_not_be_unique_or_tame(given_names):
    x, a, inner, y = map(Value, given_names)
    graph, body = Graph(x.name), Graph(x.name)
    graph.inputs = [x]
    graph.add(Node(a.name, [x, None], [a], name=y.name))
    body.outputs = [body.add(Node("Sub", [a, x], [inner])).output]
    graph.outputs = [graph.add(Node("Loop", [a], [None, y], {inner.name: body})).outputs[1]]

    back = through_document(Net("test", graph)).graph
    first, loop = back.nodes
    (sub,) = loop.attrs[inner.name].nodes
    assert [v.name for v in (*back.inputs, first.output, sub.output, *back.outputs)] == given_names
    assert sub.inputs == [first.output, back.inputs[0]]
    assert (first.op, first.name, first.inputs[1], loop.outputs[0]) == (a.name, y.name, None, None)
    assert document_text(Net("test", back)) == document_text(Net("test", graph))


@pytest.mark.parametrize("text", ["a: [&x b, *x]", "a: " + "[" * 5000, "a: [b", "- a", " a: 1\nb"])
def test_what_we_never_write_is_refused(text):
    with pytest.raises(ValueError):
        parse(text.encode())


def test_any_change_to_a_header_is_noticed():
    header = Header(format="onnx", nodes=3, rules={"no": 1}, details={"net": {"a": "b" * 200}})
    text = write_header(header)[0] + b"net:\n"
    assert read_header(text)[0] == header
    for at in range(len(text) - 5):
        with pytest.raises(ValueError, match=r"checksum|truncated|format version"):
            read_header(text[:at] + bytes([text[at] ^ 1]) + text[at + 1 :])
