import json

import numpy as np
import pytest

from tests.support.nets import document_text, mutants, mutations, through_document
from tests.support.shared import zoo_files
from tests.support.tinyengine_models import sample, write_sample
from zooport.passes.tinyengine import PASSES
from zooport_codecs.errors import ModelError
from zooport_codecs.formats import Source, read_net, write_net
from zooport_codecs.formats.tinyengine import FORMAT, json_layout


def contents(paths):
    return {path.name: path.read_bytes() for path in paths}


def export(path, folder):
    net = read_net(path)
    PASSES.apply(net)
    return write_net(through_document(net), folder / path.name)


def test_the_graph_has_inputs_params_constants_and_outputs(tmp_path):
    b = sample()
    graph = read_net(b.write(tmp_path)).graph
    assert [(v.name, v.dtype, v.shape) for v in graph.inputs] == [
        ("input", "int8", (1, 32, 2, 2)),
        ("label", "float32", (1, 40, 2, 2)),
    ]
    conv = graph.nodes[0]
    assert (conv.op, conv.name, conv.attrs["groups"]) == ("nn.mcuconv2d", "nn.mcuconv2d@0", 1)
    assert np.array_equal(conv.inputs[1].const.numpy(), b.params["v0_weight"])
    assert conv.inputs[0].quant == {"scale": 0.25, "zero_point": -3}
    assert conv.output.quant == {"scale": 0.5, "zero_point": 5}
    above = next(node for node in graph.nodes if node.op == "greater_equal")
    assert above.inputs[1].const.numpy().tolist() == [-128.0]
    infos = [value.extras["output_info"] for value in graph.outputs]
    assert infos == ["fwd@output", "v0_bias", "v0_weight", "input@grad"]
    assert not any(node.extras for node in graph.nodes)


def test_all_three_files_come_back_byte_for_byte(tmp_path):
    path = write_sample(tmp_path / "in")
    written = export(path, tmp_path / "out")
    assert contents(written) == contents(path.parent.iterdir())
    assert list(FORMAT.side_files(read_net(path), path.name)) == [p.name for p in written[1:]]


@pytest.mark.slow
@pytest.mark.parametrize("path", zoo_files("tinyengine/*/*-graph.json"))
def test_real_models_come_back_byte_for_byte(path, tmp_path):
    assert contents(export(path, tmp_path)) == contents(path.parent.iterdir())


def _constant(ops):
    return next(op for op in ops if op["type"] == "less_equal")["inputs"][1]


ODDITIES = {
    "unknown op key": lambda ops: ops[0].update(span={"line": 3}),
    "op keys reordered": lambda ops: ops[1].update(name=ops[1].pop("name")),
    "unknown tensor key": lambda ops: ops[0]["inputs"][1].update(layout="OIHW"),
    "no meta": lambda ops: ops[0]["inputs"][0].pop("meta"),
    "true count of children": lambda ops: ops[0]["outputs"][0]["meta"].update(children=2),
    "another shape at a use": lambda ops: ops[1]["inputs"][0].update(shape=[160]),
    "integer for a float": lambda ops: _constant(ops)["meta"].update(data=127),
    "double for a float": lambda ops: _constant(ops)["meta"].update(data=0.1),
    "array constant": lambda ops: _constant(ops).update(shape=[2], meta={"data": [1.0, 2.0]}),
    "constant with any name": lambda ops: _constant(ops).update(name="v0_bias"),
    "names without numbers": lambda ops: [op.update(name="op") for op in ops],
    "unknown op": lambda ops: ops[2].update(type="nn.future", attrs={"body": [1.0, 1, None]}),
}


@pytest.mark.parametrize("change", ODDITIES.values(), ids=ODDITIES)
def test_what_other_exporters_might_write_is_kept(change, tmp_path):
    b = sample()
    change(b.ops)
    path = b.write(tmp_path / "in")
    assert export(path, tmp_path / "out")[0].read_bytes() == path.read_bytes()


@pytest.mark.parametrize("indent", [None, 0, 4, "\t"])
def test_the_layout_is_kept(indent, tmp_path):
    path = write_sample(tmp_path / "in")
    path.write_text(json.dumps(sample().ops, indent=indent) + "\n")
    assert export(path, tmp_path / "out")[0].read_bytes() == path.read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_marks_and_crlf_read_as_clean_text(encoding, tmp_path):
    path = write_sample(tmp_path)
    clean = document_text(read_net(path))
    for file in path, tmp_path / "scale.json":
        file.write_bytes(file.read_text().replace("\n", "\r\n").encode(encoding))
    assert document_text(read_net(path)) == clean


@pytest.mark.parametrize(
    ("head", "is_ours"),
    [
        (b'{"nodes": [{"op": "null", "name": "data"}]}', False),
        (b'[{"name": "main", "type": "function", "inputs": []}]', False),
        (b"[]", False),
        (b'// exported\n[{"name": "nn.mcuconv2d@0", "inputs": [{"var_type": "parameter"', True),
        (b"", True),
        (b"version https://git-lfs.github.com/spec/v1\n", True),
        (b'[\n  {\n    "na', True),
        (b'[{"name": "nn.mcuconv2d@0"}]', True),
    ],
)
def test_other_json_is_passed_over_but_wrecks_are_not(head, is_ours):
    assert not FORMAT.recognises("a-graph.json", head)
    assert FORMAT.expects("a-graph.json", head) == is_ours
    assert not FORMAT.expects("config.json", head)


def test_a_graph_is_told_by_its_content(tmp_path):
    path = write_sample(tmp_path).rename(tmp_path / "model.txt")
    assert read_net(path).format == "tinyengine"


FAULTS = {
    "op 1 needs the field 'attrs'": lambda ops: ops[1].pop("attrs"),
    "op 1 has 0 outputs": lambda ops: ops[1]["outputs"].clear(),
    "is not a list of sizes": lambda ops: ops[0]["inputs"][0].update(shape=[1, "N"]),
    "which no earlier op makes": lambda ops: ops.reverse(),
    "is defined twice": lambda ops: ops.append(ops[-1]),
    "the data of the constant": lambda ops: _constant(ops).update(meta=None),
    "is not 'int8": lambda ops: _constant(ops).update(dtype="int8", meta={"data": 300}),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_malformed_graph_is_refused(cause, tmp_path):
    b = sample()
    FAULTS[cause](b.ops)
    with pytest.raises(ModelError, match=cause):
        read_net(b.write(tmp_path))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"name": "a@0", ', "not valid JSON"),
        ('[{"name": "a@0", "name": "b"}]', "the key 'name' is there twice"),
        ("[" * 81 + "]" * 81, "nested more than 80 deep"),
        ("[" * 100_000, "nested more than 80 deep"),
        ("[" + " " * 200_000 + "]", "the limit is 150,000"),
    ],
    ids=["truncated", "duplicate", "deep", "very deep", "large"],
)
def test_bad_json_is_refused(text, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(json_layout, "MAX_JSON_BYTES", 150_000)
    (tmp_path / "a-graph.json").write_text(text)
    with pytest.raises(ModelError, match=cause):
        FORMAT.decode(Source.at(tmp_path / "a-graph.json"))


@pytest.mark.parametrize("name", ["tiny-graph.json", "tiny-params.pkl", "scale.json"])
def test_damage_gives_a_net_or_our_error(name, tmp_path):
    path, refused = sample(channels=2).write(tmp_path / "in"), 0
    for data in mutations((path.parent / name).read_bytes(), 150):
        (path.parent / name).write_bytes(data)
        try:
            export(path, tmp_path / "out")
        except ModelError:
            refused += 1
    assert 0 < refused < 150


def test_odd_content_is_refused_or_comes_back_as_it_was(tmp_path):
    b = sample(channels=2)
    path, refused = b.write(tmp_path / "in"), 0
    for ops in mutants(b.ops, 100):
        path.write_text(json.dumps(ops))
        try:
            assert export(path, tmp_path / "out")[0].read_bytes() == path.read_bytes()
        except ModelError:
            refused += 1
    assert 0 < refused < 100


def test_trainable_tensors_are_counted_alike_before_and_after_fusing(tmp_path):
    b = sample()
    b.output(b.op("zeros", shape=[40], dtype="float32"), "0_scale")
    net = read_net(b.write(tmp_path))
    columns = ("tensor", "dtype", "shape", "trained elements", "uses")
    rows = [
        ("v0_bias", "int32", [40], 40, 1),
        ("v0_weight", "int8", [40, 32, 1, 1], 320, 2),
        ("v0_scale", "float32", [40], 0, 1),
    ]
    expected = {"Trainable tensors": [dict(zip(columns, row, strict=True)) for row in rows]}
    assert FORMAT.facts(net) == expected
    PASSES.apply(net)
    assert FORMAT.facts(through_document(net)) == expected
