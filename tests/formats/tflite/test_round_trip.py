"""What goes through the document comes back field for field, as ai-edge-litert reads it."""

import io
import struct
import zipfile

import flatbuffers
import numpy as np
import pytest

from tests.support.memory import lower_of_two_peaks
from tests.support.nets import document_text, through_document
from tests.support.shared import zoo_files
from tests.support.tflite_models import (
    Builder,
    describe,
    pack,
    quant,
    run,
    tfl,
    unpack,
    weights,
    write_sample,
)
from zooport_codecs.formats import EncodeOptions, Source, get_format, read_net, write_net
from zooport_codecs.formats.tflite import encode, schema
from zooport_codecs.graph import Tensor

X = weights(1, 64, seed=9)


def exported(path):
    return write_net(through_document(read_net(path)), path.parent / "out" / path.name)[0]


def assert_lossless(path):
    out = exported(path)
    assert describe(out) == describe(path)
    return out


def by_name(net):
    return {value.name: value for value in net.graph.values()}


@pytest.mark.parametrize("path", zoo_files("tflite/*.tflite"))
def test_real_files(path, tmp_path):
    out = write_net(through_document(read_net(path)), tmp_path / path.name)[0]
    assert describe(out) == describe(path)
    assert exported(out).read_bytes() == out.read_bytes()


def test_the_document_names_operators_and_options(tmp_path):
    b = Builder()
    x = b.input([-1, 8, 8, 2], "int8", name="x", quantization=quant(0.1, -3))
    w = b.const(np.ones((12, 3, 3, 2), np.int8), name="w", quantization=quant([0.5] * 12))
    b.op("CONV_2D", [x, w, -1], [-1, 8, 8, 12], tfl.Conv2DOptionsT(0, 1, 1, 3, 2), name="y")
    net = read_net(b.save(tmp_path / "m.tflite", 2))
    text = document_text(net)
    assert "op: CONV_2D, version: 1, in: [x, w, null]" in text
    assert (
        "attrs: {padding: SAME, stride_w: 1, stride_h: 1, fused_activation_function: RELU6, "
        "dilation_w_factor: 2}"
    ) in text
    assert "dtype: int8, shape: [null, 8, 8, 2], quant: {scale: [0.1], zero_point: [-3]}}" in text
    facts = by_name(net)["w"].quant
    assert (facts["scale"].numpy().tolist(), facts["axis"]) == ([0.5] * 12, 0)


def test_every_field_of_every_options_table(tmp_path):
    b = Builder()
    for union in ("BuiltinOptions", "BuiltinOptions2"):
        for kind, table in list(schema.names(union).items())[1:]:
            options = getattr(tfl, f"{table}T")()
            kinds = {f.name.replace("_", ""): f.kind for f in schema.fields_of(table).values()}
            for name, default in vars(options).items():
                others = {"string": "text", "vector": [1, 0, 1]}
                changed = not default if isinstance(default, bool) else (default or 0) + 1
                setattr(options, name, others.get(kinds[name.lower()], changed))
            field = "b" + union[1:]
            b.operator("ADD", [], [], **{field: options, f"{field}Type": kind})
    assert len(b.graph.operators) > 140
    assert_lossless(b.save(tmp_path / "m.tflite"))


def append_outside(path, model, places):
    """Save `model` with each (table, offset field, size field, bytes) after the flatbuffer."""
    for table, offset, size, data in places:
        vars(table).update({offset: 2, size: len(data)})
    start, tail = len(pack(model)) + 3, b""
    for table, offset, _, data in places:
        tail += b"" if data in tail else data
        setattr(table, offset, start + tail.index(data))
    path.write_bytes(pack(model) + bytes(3) + tail)


def test_buffers_and_custom_options_after_the_flatbuffer(tmp_path):
    b = Builder()
    data = weights(500).tobytes()
    twins = [b.const(weights(500), name=name) for name in ("a", "b")]
    b.operator("CUSTOM", twins, [], custom="Mine")
    places = [(b.graph.operators[0], "largeCustomOptionsOffset", "largeCustomOptionsSize", b"opts")]
    for buffer in b.model.buffers[1:]:
        buffer.data = None
        places.append((buffer, "offset", "size", data))
    append_outside(path := tmp_path / "m.tflite", b.model, places)
    net = read_net(path)
    assert by_name(net)["a"].const.tobytes() == data
    assert net.graph.nodes[0].attrs["custom_options"].tobytes() == b"opts"
    first, second = unpack(assert_lossless(path)).buffers[1:]
    assert first.offset == second.offset and first.offset % 16 == 0


def test_a_model_too_large_for_a_flatbuffer_moves_its_weights_out(tmp_path, monkeypatch):
    monkeypatch.setattr(encode, "MAX_FLATBUFFER_BYTES", 2000)
    out = exported(path := write_sample(tmp_path))
    model = unpack(out)
    assert [buffer.size for buffer in model.buffers] == [0, 4096, 64, 0]
    assert [entry.name for entry in model.metadata] == [b"buffer_location"]
    np.testing.assert_array_equal(run(out, X), run(path, X))


def test_weights_are_not_read_to_decode_or_to_lay_out(tmp_path):
    b = Builder()
    b.tensor([5 << 30 >> 12, 1024], buffer=1)
    b.model.buffers.append(tfl.BufferT(None, 4096, 5 << 30))
    with (path := b.save(tmp_path / "m.tflite")).open("ab") as file:
        file.truncate(4096 + (5 << 30))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labels.txt", "cat")

    def lay_out():
        return get_format("tflite").encode(read_net(path), "m", EncodeOptions())["m"]

    assert lower_of_two_peaks(lay_out) < 4 << 20
    with (out := tmp_path / "out.tflite").open("wb") as file:  # with a hole for the weights
        for piece in lay_out():
            if isinstance(piece, Tensor) and piece.nbytes == 5 << 30:
                file.seek(piece.nbytes, 1)
            else:
                file.write(piece.tobytes() if isinstance(piece, Tensor) else piece)
    with zipfile.ZipFile(out) as archive:
        assert archive.read("labels.txt") == b"cat"
    assert read_net(out).graph.declared[0].const.nbytes == 5 << 30


@pytest.mark.parametrize("files", [{}, {"labels.txt": "cat\ndog\n" * 500, "é.txt": "x"}])
def test_an_appended_zip_counts_from_the_start_of_the_file(files, tmp_path):
    with zipfile.ZipFile(path := write_sample(tmp_path), "a", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    data = assert_lossless(path).read_bytes()
    assert len(data) != path.stat().st_size
    size, directory = struct.unpack("<II", data[-10:-2])
    assert directory + size == len(data) - 22
    if files:
        (entry,) = struct.unpack_from("<I", data, directory + 42)
        assert data[entry : entry + 4] == b"PK\3\4"


def test_a_zip_inside_a_buffer_is_not_taken_for_an_appended_one(tmp_path):
    with zipfile.ZipFile(inner := io.BytesIO(), "w") as archive:
        archive.writestr("a", "bc")
    b = Builder()
    b.metadata("assets", inner.getvalue())
    with (path := b.save(tmp_path / "m.tflite")).open("ab") as file:
        file.write(bytes(32))
    assert read_net(path).extras.keys().isdisjoint({"zip", "trailer"})


def test_other_trailing_bytes_are_kept_with_a_warning(tmp_path):
    with (path := write_sample(tmp_path)).open("ab") as file:
        file.write(b"signed by me")
    get_format("tflite").decode(source := Source.at(path))
    assert "of unknown purpose" in source.warnings[0]
    assert assert_lossless(path).read_bytes().endswith(b"signed by me")


def test_buffer_data_is_aligned(tmp_path):
    b = Builder()
    for size in range(1, 20):
        b.const(np.full(size, size, np.uint8))
    data = assert_lossless(b.save(tmp_path / "m.tflite")).read_bytes()
    base = np.frombuffer(data, np.uint8).ctypes.data
    buffers = tfl.ModelT.InitFromPackedBuf(data, 0).buffers[1:]
    assert {(buffer.data.ctypes.data - base) % 16 for buffer in buffers} == {0}


def test_operator_codes_keep_their_spelling_and_order(tmp_path):
    b, code = Builder(), tfl.OperatorCodeT
    b.model.operatorCodes = [
        *(code(3, None, 2, 0), code(3, None, 2, 3), code(127, None, 1, 150), code(0, "", 4, 9)),
        *(code(127, None, 1, 999), code(32, "CONV_2D", 1, 32), code(25, None, 1, 25)),
    ]
    b.graph.operators = [tfl.OperatorT(index, [], []) for index in (5, 4, 3, 2, 1, 0)]
    nodes = read_net(assert_lossless(b.save(tmp_path / "m.tflite"))).graph.nodes
    assert [(node.op, node.domain, node.version) for node in nodes] == [
        *[("CONV_2D", "custom", 1), ("BUILTIN_999", "", 1), ("FULLY_CONNECTED", "", 4)],
        *[("GELU", "", 1), ("CONV_2D", "", 2), ("CONV_2D", "", 2)],
    ]


def test_shared_unused_and_metadata_buffers(tmp_path):
    b = Builder()
    b.buffer(b"nothing reads this")
    b.metadata("min_runtime_version", b"1.5.0\0\0\0")
    b.model.metadataBuffer = [2]
    b.const(weights(600))
    b.tensor([8], "uint8", buffer=2)
    b.tensor([3], buffer=b.buffer(b""))
    b.subgraph("other")
    b.tensor([20, 30], buffer=3)
    b.tensor([2400], "int8", buffer=3)
    assert_lossless(b.save(tmp_path / "m.tflite"))


def test_absent_is_not_empty(tmp_path):
    b = Builder()
    for shape, signature in [(None, None), ([], []), ([2], [2]), ([5, 3], [-1, 3]), (None, [-1])]:
        b.tensor(shape, name="same", shapeSignature=signature, hasRank=shape == [])
    b.tensor([1], name="", quantization=tfl.QuantizationParametersT())
    b.tensor([1], name=b"\xff\n", quantization=tfl.QuantizationParametersT(scale=[]))
    b.tensor([], "variant", variantTensors=[tfl.VariantSubTypeT([2], 9, True)])
    b.graph.tensors.append(tfl.TensorT())
    b.operator("ADD", None, None, debugMetadataIndex=0, customOptions=[])
    b.operator("ADD", [], [-1], tfl.AddOptionsT(), intermediates=[], mutatingVariableInputs=[])
    b.operator("ADD", [0], [1], tfl.AddOptionsT(potScaleInt16=False))
    b.operator("ADD", [0], [2], builtinOptionsType=tfl.BuiltinOptions.AddOptions)
    b.operator("SOFTMAX", [0], [3], tfl.SoftmaxOptionsT(float("inf")))
    b.model.subgraphs.append(tfl.SubGraphT())
    assert_lossless(b.save(tmp_path / "m.tflite"))


def test_quantisation_is_bit_exact(tmp_path):
    b = Builder()
    scales = np.random.default_rng(0).integers(0, 1 << 32, 400, np.uint32).view(np.float32)
    for run_ in (*scales.reshape(-1, 4), scales, np.float32([-0.0, 1e-45, np.nan])):
        facts = quant(run_, -(1 << 62) - 1, axis=3)
        facts.min, facts.max = run_[:1], run_[1:]
        b.tensor([run_.size], "int8", quantization=facts)
    custom = tfl.QuantizationParametersT(detailsType=1, details=tfl.CustomQuantizationT([1, 2]))
    b.tensor([1], "int8", quantization=custom)
    assert_lossless(b.save(tmp_path / "m.tflite"))


def test_data_that_is_not_shape_times_item_size(tmp_path):
    b = Builder()
    b.tensor([3], "int4", "nibbles", buffer=b.buffer(b"\xf1\x07"))
    b.tensor([2], "string", "words", buffer=b.buffer(struct.pack("<4i", 2, 16, 16, 19) + b"h\xffi"))
    b.tensor([2], "float32", "padded", buffer=b.buffer(bytes(range(12))))
    rows = tfl.DimensionMetadataT(0, 2)
    columns = tfl.DimensionMetadataT(1, 0, 1, tfl.Int32VectorT([0, 4, 10]), 2)
    columns.arrayIndices = tfl.Uint16VectorT(list(range(10)))
    sparsity = tfl.SparsityParametersT([0, 1], None, [rows, columns])
    b.tensor([2, 50], name="sparse", buffer=b.buffer(weights(10).tobytes()), sparsity=sparsity)
    values = by_name(read_net(assert_lossless(b.save(tmp_path / "m.tflite"))))
    assert values["nibbles"].const.numpy().tolist() == [1, -1, 7]
    assert values["words"].const.items == (b"", b"h\xffi")
    assert (values["padded"].const.dtype, values["padded"].const.shape) == ("uint8", (12,))
    assert (values["sparse"].shape, values["sparse"].const.shape) == ((2, 50), (10,))


def test_tensors_written_twice_or_read_early_keep_the_order_of_operators(tmp_path):
    b = Builder()
    x, y, z = b.input([2]), b.tensor([2]), b.tensor([2])
    for inputs, outputs in [([z], [y]), ([x], [z]), ([y], [y]), ([y], [x])]:
        b.operator("NEG", inputs, outputs)
    assert_lossless(b.save(tmp_path / "m.tflite", y))


def test_external_buffers_travel_with_their_file(tmp_path):
    b = Builder()
    b.tensor([500], externalBuffer=7)
    b.model.externalBufferGroups = [tfl.ExternalBufferGroupT("weights.bin")]
    b.model.externalBuffers = [tfl.ExternalBufferT(7, 0, 0, 2000, "plain")]
    get_format("tflite").decode(source := Source.at(path := b.save(tmp_path / "m.tflite")))
    assert source.warnings == ["the external weights 'weights.bin' are not beside the model"]
    (tmp_path / "weights.bin").write_bytes(weights(500).tobytes())
    assert assert_lossless(path).with_name("weights.bin").read_bytes() == weights(500).tobytes()
    assert get_format("tflite").side_files(read_net(path), "m.tflite") == ["weights.bin"]


def test_deprecated_fields_are_kept(tmp_path):
    class OldSignature:
        def Pack(self, builder):
            tag = builder.CreateString("serve")
            tfl.SignatureDefStart(builder)
            builder.PrependUOffsetTRelativeSlot(3, tag, 0)
            return builder.EndObject()

    b = Builder()
    b.model.signatureDefs = [OldSignature()]
    data = exported(b.save(tmp_path / "m.tflite")).read_bytes()
    table: flatbuffers.Table = tfl.Model.GetRootAs(data).SignatureDefs(0)._tab
    assert table.String(table.Pos + table.Offset(10)) == b"serve"
