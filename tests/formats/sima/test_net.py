import ml_dtypes
import numpy as np
import pytest

from tests.support import sima_models as s
from tests.support.nets import document_text, mutants, through_document
from zooport.passes.sima import PASSES
from zooport_codecs.errors import ModelError
from zooport_codecs.formats import read_net, write_net
from zooport_codecs.formats.sima import FORMAT
from zooport_codecs.graph import ArrayTensor


@pytest.fixture
def trip(tmp_path):
    """Decode, check that export gives the same document and arrays, and give the net."""

    def trip(document, arrays=None):
        path = s.write(tmp_path / "in" / "m.sima", document, arrays)
        [out] = write_net(through_document(read_net(path)), tmp_path / "out" / "m.sima")
        (before, old), (after, new) = s.load(path), s.load(out)
        assert repr(after) == repr(before)
        assert new == old
        return read_net(path)

    return trip


def test_subgraphs_are_nested_graphs(trip):
    net = trip(s.envelope(s.sample(), label="AwesomeNet", commit_id="1e3"))
    assert net.extras == {"label": "AwesomeNet", "build": {"commit_id": "1e3"}}
    assert [(v.name, v.dtype, v.shape) for v in net.graph.inputs] == [
        ("x", "float32", (1, 2, 2, 20))
    ]
    assert [node.op for node in FORMAT.operators(net)] == [
        *("subgraph", "conv_add_activation", "relu", "add_activation", "clip", "tuple", "concat")
    ]
    outer = net.graph.nodes[0]
    assert (outer.attrs["backend"], outer.inputs) == ("MLA", list(net.graph.inputs))
    conv = outer.attrs["body"].nodes[0]
    assert np.array_equal(conv.attrs["weights"]["data"].numpy(), s.weights()["np_arr_0"])
    assert conv.output.shape == (1, 2, 2, 20)
    assert "null" not in document_text(net).partition("op: relu")[2].partition("\n")[0]


REQUANTS = [
    {"requant_type": "arith_folded", "shift": "np_arr_1"},
    {"requant_type": "fractional_zero", "sc_correction": 3, "shift": "np_arr_1"},
    {"requant_type": "tflite", "sc_correction": "np_arr_1", "shift": 7},
    {"requant_type": "renormalize", "sc_correction": "np_arr_1", "shift": 0},
]


@pytest.mark.parametrize("requant", REQUANTS, ids=lambda requant: requant["requant_type"])
def test_a_quantised_net_shows_its_quantisation_and_statistics(requant, trip):
    quantization = {"scale": 0.125, "zero_point": -3, "bits": 8}
    value = {"type": {"scalar": "int8", "shape": s.SHAPE}, "quant": quantization}
    x = s.node("x", "placeholder", calib={"quant": {"type": "tensor", "value": value}})
    quant = {"op": "conv", "weight_quant_data": "np_arr_0", "requant": requant}
    y = s.node("y", "conv_add_activation", ["x"], quant={**quant, "scale": 2.5, "zero_point": 1})
    y.update(status="sima_quantized", layer_stats={"metric": "mse", "error_value": 1e-05})
    arrays = {"np_arr_0": np.ones([1, 1, 20, 1, 20], "i1"), "np_arr_1": np.arange(20, dtype="i4")}
    graph = trip(s.net(x, y, status="sima_quantized"), arrays).graph
    [x], [y] = graph.inputs, graph.nodes
    assert (x.dtype, x.quant) == ("int8", {"scale": 0.125, "zero_point": -3})
    assert y.output.quant == {"scale": 2.5, "zero_point": 1}
    assert y.extras["layer_stats"] == {"metric": "mse", "error_value": 1e-05}
    [key] = [key for key in requant if requant[key] == "np_arr_1"]
    assert y.attrs["quant"]["requant"][key].numpy().tolist() == list(range(20))


def test_position_makes_a_reference_not_spelling(trip):
    x = s.placeholder("np_arr_0")
    attrs = {"pad_mode": "np_arr_0", "new": ["np_arr_0", "np_arr_9"]}
    pad = s.node("pad", "pad", ["np_arr_0"], attrs)
    future = s.node("f", "future", ["pad"], {"pad_mode": "kernel"})
    arrays = {"np_arr_0": np.ones(1), "kernel": np.ones(2), "spare": np.ones(3)}
    net = trip(s.net(x, pad, future, s.conv("a", "f", "kernel")), arrays)
    pad, future, conv = net.graph.nodes
    assert pad.inputs[0].name == pad.attrs["pad_mode"] == "np_arr_0"
    assert (pad.attrs["new"][0].shape, pad.attrs["new"][1]) == ((1,), "np_arr_9")
    assert future.attrs["pad_mode"].shape == conv.attrs["weights"]["data"].shape == (2,)
    assert list(net.extras["unused_arrays"]) == ["spare"]


def test_an_edited_array_no_longer_shares_its_entry(tmp_path):
    record = s.net(s.placeholder("x"), s.conv("a", "x"), s.conv("b", "a"))
    net = read_net(s.write(tmp_path / "m.sima", record))
    net.graph.nodes[1].attrs["weights"]["data"] = ArrayTensor(np.ones(3))
    nodes = read_net(write_net(net, tmp_path / "out.sima")[0]).graph.nodes
    assert [node.attrs["weights"]["data"].size for node in nodes] == [400, 3]


@pytest.mark.parametrize(
    ("dtype", "values", "data"),
    [("bfloat16", [1.5], b"\xc0\x3f"), ("int4", [-8, -1, 7], b"\x08\x0f\x07")],
)
def test_void_types_are_bfloat16_and_int4(dtype, values, data, trip):
    arrays = {"np_arr_0": np.array(values, getattr(ml_dtypes, dtype))}
    [node] = trip(s.net(s.node("c", "constant", [], {"data": "np_arr_0"})), arrays).graph.nodes
    tensor = node.attrs["data"]
    assert (node.output.dtype, tensor.numpy().tolist(), tensor.tobytes()) == (dtype, values, data)


def _ir(record):
    return record["nodes"][2]["ir"]


ODDITIES = {
    "new keys": lambda r: [x.update(new=[1, None]) for x in (r, r["nodes"][1], _ir(r))],
    "new null key": lambda r: r["nodes"][0].update(source_node_names=None),
    "absent keys": lambda r: [r.pop("_backend"), _ir(r).pop("attrs"), _ir(r).pop("calib")],
    "absent backend": lambda r: r["nodes"][1]["ir"].pop("_backend"),
    "empty attrs": lambda r: _ir(r).update(attrs={}),
    "attribute named quant": lambda r: _ir(r).update(quant={"op": "a"}, attrs={"quant": 1}),
    "new node type": lambda r: r["nodes"][2].update(ir={"node_type": "loop", "n": None}),
    "operator named subgraph": lambda r: _ir(r).update(op="subgraph"),
    "nodes out of order": lambda r: r["nodes"].reverse(),
    "no execution order": lambda r: r.update(execution_order=None, prune_dict={}),
    "odd scalars": lambda r: r.update(odd=["1e3", 1e30, "no", float("inf"), b"\0", {1: "é"}, ""]),
}


@pytest.mark.parametrize("change", ODDITIES.values(), ids=ODDITIES)
def test_what_newer_files_might_hold_is_kept(change, trip):
    change(record := s.sample())
    trip(record)


def test_sorted_keys_are_noted_once(trip):
    net = trip(s.text(s.envelope(s.sample()), sort_keys=True))
    assert net.extras["keys"]["node"][0] == "inputs"
    assert "key order" not in document_text(net)


FAULTS = {
    "compiled backend code": lambda r: _ir(r).update(node_type="backend"),
    "no node is named 'z'": lambda r: r.update(output="z"),
    "are named 'y'": lambda r: r["nodes"].append(s.relu("y", "x")),
    "has a cycle": lambda r: r["nodes"][2].update(inputs=["y"]),
    "has 2 inputs for 1 parameters": lambda r: r["nodes"][1].update(inputs=["x", "x"]),
    "'y' is not a placeholder": lambda r: r.update(parameters=["x", "y"]),
    "'gone' is not in the .npz": lambda r: r["nodes"].append(s.conv("c", "x", "gone")),
    "`inputs` of the node 'pair' must be a list": lambda r: r["nodes"][2].update(inputs="x"),
    "`prune_dict` of the net 'net' must be a mapping": lambda r: r.update(prune_dict=[]),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_malformed_net_is_refused(cause, tmp_path):
    FAULTS[cause](record := s.sample())
    with pytest.raises(ModelError, match=cause):
        read_net(s.write(tmp_path / "m.sima", record))


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (s.envelope(s.sample(), version="2"), "says 'Format version 2'; only version 1"),
        (s.envelope(s.sample())[:3], "not SiMa's list"),
        (["A title", *s.envelope(s.sample())[1:]], "not SiMa's list"),
    ],
)
def test_another_envelope_is_refused(document, cause, tmp_path):
    with pytest.raises(ModelError, match=cause):
        read_net(s.write(tmp_path / "m.sima", document))


def test_subgraphs_nest_up_to_the_limit(trip):
    def nested(depth):
        record = s.net(s.placeholder("x"))
        for _ in range(depth):
            record = s.net(s.placeholder("x"), s.subgraph("y", ["x"], record))
        return record

    assert len(list(trip(nested(40)).walk())) == 41
    with pytest.raises(ModelError, match="nested more than 128 deep"):
        trip(nested(41))


def test_odd_content_is_refused_or_comes_back_as_it_was(trip, tmp_path):
    refused = 0
    for document in mutants(s.envelope(s.sample()), 40):
        try:
            PASSES.apply(net := trip(document))
        except ModelError:
            refused += 1
        else:
            read_net(write_net(net, tmp_path / "fused.sima")[0])
    assert 0 < refused < 40
