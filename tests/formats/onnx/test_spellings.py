"""Protobuf has many spellings of one model, and ONNX many of where a tensor's bytes are."""

import random

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.support.nets import through_document
from tests.support.onnx_models import parse, run, with_raw_tensors
from zooport_codecs.formats import EncodeOptions, read_net, write_net
from zooport_codecs.formats.onnx import wire
from zooport_codecs.formats.source import FileSpan
from zooport_codecs.graph import packing

TYPES = ["float32", "float64", "float16", "int64", "int32", "uint64", "int8", "bool", "complex64"]


def place(tensor, rng, folder):
    """Say in one of the valid ways where the tensor's bytes are."""
    data = numpy_helper.from_array(numpy_helper.to_array(tensor)).raw_data
    way = rng.choice(["plain", "default", "stale keys", "stale field", "external", "both"])
    if way in ("default", "stale keys"):
        tensor.data_location = TensorProto.DEFAULT
    if way == "stale keys":
        for key, value in [("location", "gone.bin"), ("offset", "64"), ("length", "8")]:
            tensor.external_data.add(key=key, value=value)
        if rng.random() < 0.5:
            tensor.ClearField("data_location")
    if way == "stale field":
        tensor.raw_data = data
        tensor.float_data.extend([7.0] * 300)
    if way in ("external", "both"):
        name, offset = f"{rng.getrandbits(60)}.bin", rng.choice([0, 0, 24])
        keys = {"location": rng.choice(["", "./"]) + name, "checksum": "0"}
        if offset or rng.random() < 0.5:
            keys["offset"] = str(offset)
        if rng.random() < 0.5:
            keys["length"] = str(len(data))
        (folder / name).write_bytes(bytes(offset) + data + b"more" * ("length" in keys))
        tensor.external_data.add(key="location", value="overridden.bin")
        for key in rng.sample(list(keys), len(keys)):
            tensor.external_data.add(key=key, value=keys[key])
        tensor.data_location = TensorProto.EXTERNAL
        tensor.ClearField("raw_data")
        if way == "both":
            tensor.raw_data = bytes(len(data))


def random_model(rng, folder):
    def tensor(name, may_be_external=True):
        size = rng.choice([0, 3, 300, 5000])
        array = np.random.default_rng(rng.getrandbits(32)).integers(0, 99, size)
        array = array.astype(rng.choice(TYPES))
        code = helper.np_dtype_to_tensor_dtype(array.dtype)
        if rng.random() < 0.5:
            proto = numpy_helper.from_array(array, name)
        else:
            proto = helper.make_tensor(name, code, [size], array)
        if may_be_external:
            place(proto, rng, folder)
        return proto

    def constant(name):
        return helper.make_node("Constant", [], [name], value=tensor(""))

    model = parse("g (float[2, n] x) => (float[n, 2] y) { y = Transpose<perm=[1, 0]>(x) }")
    graph = model.graph
    graph.initializer.extend(tensor(f"w{index}") for index in range(3))
    body = helper.make_graph([constant("inner")], "body", [], [], [tensor("kept")])
    graph.node.append(constant("c"))
    graph.node.append(helper.make_node("Op", ["w0"], ["z"], body=body, all=[tensor("t")], f=0.5))
    indices = numpy_helper.from_array(np.arange(300), "indices")
    graph.sparse_initializer.add(values=tensor("sparse", False), indices=indices, dims=[9999])
    model.functions.add(name="f", domain="ours", node=[constant("k")], output=["k"])
    return model


def respell(message, rng):
    """Serialise with defaults written out, and fields shuffled, repeated, split or unpacked."""
    runs = []
    present = dict(message.ListFields())
    for field in message.DESCRIPTOR.fields:
        if field in present:
            runs.append(spell_field(message, field, present[field], rng))
        elif field.name in ("doc_string", "domain", "data_location") and rng.random() < 0.3:
            runs.append([serialised(message, field, field.default_value)])
    # The items of one field keep their order, and are mixed with those of the others.
    turns = [iter(items) for items in runs]
    order = [turn for turn, items in zip(turns, runs, strict=True) for _ in items]
    rng.shuffle(order)
    return [next(turn) for turn in order]


def serialised(message, field, value):
    return type(message)(**{field.name: value}).SerializeToString()


def delimited(field, data):
    return wire.head(field.number, len(data)) + data


def spell_field(message, field, value, rng):
    if field.message_type and field.is_repeated:
        return [delimited(field, b"".join(respell(item, rng))) for item in value]
    if field.message_type:
        parts = respell(value, rng)
        cut = rng.randint(0, len(parts))
        halves = [parts[:cut], parts[cut:]] if rng.random() < 0.4 else [parts]
        return [delimited(field, b"".join(half)) for half in halves]
    if not field.is_repeated:
        overridden = [rng.choice([field.default_value, value])] * (rng.random() < 0.2)
        return [serialised(message, field, item) for item in [*overridden, value]]
    if field.type in (field.TYPE_STRING, field.TYPE_BYTES):
        return [serialised(message, field, [item]) for item in value]
    wire_type, code = {field.TYPE_FLOAT: (5, "<f4"), field.TYPE_DOUBLE: (1, "<f8")}.get(
        field.type, (0, None)
    )
    numbers = [np.array(x, code).tobytes() if code else wire.varint(x % 2**64) for x in value]
    way = rng.choice(["packed", "packed", "two runs", "unpacked"])
    if way == "unpacked":
        return [b"".join(wire.varint(field.number << 3 | wire_type) + x for x in numbers)]
    cut = rng.randint(0, len(numbers))
    runs = [numbers] if way == "packed" else [numbers[:cut], numbers[cut:]]
    return [delimited(field, b"".join(items)) for items in runs]


@pytest.mark.parametrize("seed", range(60))
def test_a_respelled_model_reads_as_onnx_loads_it(seed, tmp_path):
    rng = random.Random(seed)
    (path := tmp_path / "in.onnx").write_bytes(b"".join(respell(random_model(rng, tmp_path), rng)))
    write_net(through_document(read_net(path)), tmp_path / "out.onnx")
    assert with_raw_tensors(onnx.load(tmp_path / "out.onnx")) == with_raw_tensors(onnx.load(path))


@pytest.mark.parametrize("stale_keys", [False, True])
def test_a_model_that_was_loaded_and_saved_again_keeps_its_weights_in_the_file(
    stale_keys, tmp_path
):
    weight = np.arange(1024, dtype="f4")
    model = parse("g (float[1024] x) => (float[1024] y) { y = Add(x, w) }", w=weight)
    onnx.save(model, tmp_path / "first.onnx", save_as_external_data=True, location="data")
    model = onnx.load(tmp_path / "first.onnx")
    (tmp_path / "data").unlink()
    if stale_keys:
        model.graph.initializer[0].external_data.add(key="location", value="data")
    onnx.save(model, tmp_path / "again.onnx")
    (value,) = read_net(tmp_path / "again.onnx").graph.declared
    np.testing.assert_array_equal(value.const.numpy(), weight)
    assert isinstance(packing.raw_bytes_of(value.const), FileSpan)


PARTS = ", ".join(f"p{index}" for index in range(200))
ONES = ", ".join(["1"] * 200)
SPLIT = f"{PARTS} = Split(a, sizes) y = Identity(p7)"
BRANCH = f"b () => (float[1] y0) {{ {PARTS} = Split(a, sizes) y0 = Identity(p7) }}"
READERS = {
    "initializer": SPLIT,
    "constant": f"k = Constant<value=int64[200] {{{ONES}}}>() {SPLIT.replace('sizes', 'k')}",
    "sequence": "s = SplitToSequence(a, sizes) y = SequenceAt(s, seven)",
    "branch": f"y = If(yes) <then_branch={BRANCH}, else_branch={BRANCH}>",
    "function": "y = ours.cut(a, sizes)",
    "propagated": "n = Gather(sizes, first) y = Slice(a, first, n)",
    "one hot": "h = OneHot(grid, seven, pair) m = ReduceMax<keepdims=0>(h) y = Mul(m, one)",
}


@pytest.mark.parametrize("reader", READERS)
def test_operands_that_inference_reads_are_not_made_external(reader, tmp_path):
    opset = 10 if reader == "one hot" else 17
    text = f"""<ir_version: 10, opset_import: ["" : {opset}, "ours" : 1]>
        g (float[200] x) => (float[1] y) {{
            m0 = ReduceMax<keepdims=0>(w) a = Add(x, m0) {READERS[reader]}
        }}"""
    if reader == "function":
        text += f'<domain: "ours", opset_import: ["" : 17]> cut (a, sizes) => (y) {{ {SPLIT} }}'
    constants = {"sizes": np.ones(200, "i8"), "grid": np.ones((20, 20), "i8"), "first": [0]}
    constants |= {"seven": 7, "yes": True, "pair": np.float32([0, 1]), "one": np.float32([1])}
    model = parse(text, w=np.ones(999, "f4"), **constants)
    onnx.save(model, tmp_path / "in.onnx")
    out = tmp_path / "out.onnx"
    write_net(read_net(tmp_path / "in.onnx"), out, EncodeOptions(external_data=True))

    feeds = {"x": np.arange(200, dtype="f4")}
    assert run(out, feeds) == run(model, feeds)
    skeleton = onnx.load(out, load_external_data=False)
    onnx.shape_inference.infer_shapes(skeleton, strict_mode=True, data_prop=True)
    assert skeleton.graph.initializer[0].data_location == TensorProto.EXTERNAL
