"""`convert --quantize`, and the commands that show its results."""

from collections import Counter

import fsspec
import numpy as np
import onnx
import pytest

import zooport
from tests.support.onnx_models import parse, run
from tests.support.onnx_to_tflite import run_tflite
from tests.support.quantizing import (
    deployed,
    embedder,
    error,
    images,
    mlp,
    normal,
    quantized,
    relative,
    resnet,
    rows,
    tokens,
    weight,
)
from tests.support.zoos import cli, cli_json, finish, start, statuses
from zooport.quantize.samples import Split
from zooport.viewer.drawing import Drawing
from zooport_codecs.errors import ErrorKind, ModelError, UsageError
from zooport_codecs.formats import read_net
from zooport_codecs.graph import Net

pytestmark = pytest.mark.usefixtures("in_process")
MODELS = {"mlp": (mlp, rows), "resnet": (resnet, images), "embedder": (embedder, tokens)}


@pytest.fixture
def zoo(tmp_path):
    (folder := tmp_path / "zoo").mkdir()
    for name, (model, samples) in MODELS.items():
        onnx.save(model(), folder / f"{name}.onnx")
        np.savez(tmp_path / f"{name}.npz", **samples())
    return folder


def convert(zoo, store, include="mlp.onnx", **options):
    options = {"quantize": "int8", "samples": f"{zoo.parent}/{{stem}}.npz", **options}
    return zooport.convert(zoo, store, include=[include], **options)


def exported(store, name):
    zooport.export(store, store.parent / "out")
    return onnx.load(store.parent / "out" / name)


def test_the_real_command(zoo, store):
    samples = f"--samples={zoo.parent}/{{stem}}.npz"
    finish(start("convert", zoo, store, "--quantize=int8", samples, "--workers=1"))
    for name, (model, inputs) in MODELS.items():
        assert 0 < error(exported(store, f"{name}.onnx"), model(), inputs(seed=2)) < 0.03


def test_the_verdict_is_the_error_on_the_held_back_samples(zoo, store):
    [model] = convert(zoo, store).models
    shown = cli_json("show", store, "mlp.onnx")
    details = shown["details"]["quantization"]
    assert details["batches"] == {"calibration": 24, "held_back": 8}
    assert shown["verification"] == {
        "outcome": "passed",
        "max_error": details["error"],
        "budget": 0.1,
        "compared": "held-back samples",
    }
    assert model.quantization["outputs"] == details["outputs"]
    assert model.quantization["precisions"] == {"int8": 3}
    assert model.seconds["quantize"] > 0


def test_the_verdict_says_when_the_inputs_were_made_up(zoo, store):
    convert(zoo, store, samples=None)
    assert cli_json("show", store, "mlp.onnx")["verification"]["compared"] == "made-up inputs"


@pytest.mark.parametrize("option", ["error_budget", "weights_budget"])
def test_the_budget_is_met_without_verification(zoo, store, option):
    [model] = convert(zoo, store, verify="off", **{option: 0.005}).models
    assert (model.verification, model.quantization["budget"]) == ("off", 0.005)
    assert error(exported(store, "mlp.onnx"), mlp(), rows(seed=2)) < 0.005


def test_new_samples_redo_the_model_and_times_do_not_change_its_graph(zoo, store):
    def digest():
        return cli_json("show", store, "mlp.onnx")["graph_digest"]

    convert(zoo, store)
    first = digest()
    assert statuses(convert(zoo, store)) == {"mlp.onnx": "unchanged"}
    convert(zoo, store, force=True)
    assert digest() == first
    np.savez(zoo.parent / "mlp.npz", **rows(seed=5))
    assert statuses(convert(zoo, store)) == {"mlp.onnx": "converted"}
    assert digest() != first


def test_a_model_that_gives_labels(zoo, store):
    text = """g (float[N,6,128] x) => (int64[N,6] y) {
        scores = MatMul(x, w) y = ArgMax <axis = -1, keepdims = 0> (scores) }"""
    onnx.save(parse(text, w=weight(128, 64)), zoo / "mlp.onnx")
    [model] = convert(zoo, store, quantize="int4", error_budget=0.5).models
    held_back = {"x": rows()["x"][Split.of(range(32)).held_back]}
    [want] = deployed(onnx.load(zoo / "mlp.onnx")).run(None, held_back)
    [got] = deployed(exported(store, "mlp.onnx")).run(None, held_back)
    assert model.quantization["error"] == (got != want).mean() > 0


@pytest.mark.parametrize("kind", ["int8", "int4"])
def test_a_result_with_only_integer_weights_is_left_alone_and_does_not_grow(zoo, store, kind):
    text = "g (float[N,16,8,8] x) => (float[N,64,6,6] y) { y = Conv(x, w) }"
    once = quantized(parse(text, w=weight(64, 16, 3, 3)), kind=kind, error_budget=0.5)
    assert once.precisions == {"y": f"{kind} weights"}
    onnx.save(once.model, zoo / "once.onnx")
    [model] = convert(zoo, store, "once.onnx", samples=None).models
    assert "the model is already quantised, so --quantize leaves it alone" in model.warnings
    assert exported(store, "once.onnx").ByteSize() < 1.05 * once.model.ByteSize()


def test_a_convolutional_net_becomes_an_int8_tflite_model(zoo, store):
    [model] = convert(zoo, store, "resnet.onnx", to="tflite", dim={"batch": 1}).models
    assert model.verification == "passed"
    zooport.export(store, store.parent / "out")
    net = read_net(store.parent / "out" / "resnet.tflite")
    layers = Counter((node.op, node.output.dtype) for node in net.graph.nodes)
    assert layers["CONV_2D", "int8"] == 4
    assert layers["DEPTHWISE_CONV_2D", "int8"] == layers["FULLY_CONNECTED", "int8"] == 1
    in_floats = [node.op for node in net.graph.nodes if node.output.dtype == "float32"]
    assert in_floats == ["DEQUANTIZE"]
    unseen = images(1, seed=2)
    for outputs in run_tflite(net, [unseen]):
        assert relative(outputs["logits"], run(resnet(), unseen)["logits"]) < 0.05


def test_samples_at_a_url(zoo, store):
    with fsspec.open("memory://quantize/inputs.npz", "wb") as file:
        np.savez_compressed(file, **rows(8))
    [model] = convert(zoo, store, samples="memory://quantize/inputs.npz").models
    assert model.quantization["precisions"] == {"int8": 3}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantize": "int4"}, "--quantize int4 needs --error-budget"),
        ({"weights": "fp16"}, "leave out --weights"),
        ({"samples": "nowhere.npz"}, "samples: cannot read .*nowhere.npz"),
    ],
)
def test_refusals(zoo, store, options, message):
    with pytest.raises(UsageError, match=message):
        convert(zoo, store, **options)


def test_missing_samples_fail_only_their_model(zoo, store):
    (zoo.parent / "resnet.npz").unlink()
    [failed] = convert(zoo, store, include="*").failed
    assert failed.error == "resnet.onnx: samples: resnet.npz: the file does not exist"


IDS = np.zeros((8, 4), np.int64)
X = normal(8, 4, 72)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ({"x": X, "idz": IDS}, r"no array 'ids', only \['idz', 'x'\]"),
        ({"x": X[..., :5], "ids": IDS}, r"'x' takes \[\?, \?, 72\], not \[1, 4, 5\]"),
        ({"x": X[:, 0], "ids": IDS}, r"'x' takes 3 axes, not \(8, 72\)"),
        ({"x": X, "ids": IDS + 0.5}, "'ids' holds float64, not int64"),
        ({"x": X.astype(str), "ids": IDS}, "'x' holds <U"),
        ({"x": X.astype(object), "ids": IDS}, "'x' is not a plain array"),
        ({"x": X * 1j, "ids": IDS}, "'x' holds complex64, not float32"),
        ({"x": X.astype(float) * 1e300, "ids": IDS}, "'x' holds .* outside the range of float32"),
        ({"x": X, "ids": IDS.astype("u8") + 2**63}, "'ids' holds .* outside the range of int64"),
        ({"x": X * np.nan, "ids": IDS}, "'x' holds NaN"),
        ({"x": X, "ids": IDS[:5]}, "'ids' holds 5 samples, not 8"),
        ({"x": X[:1], "ids": IDS[:1]}, "'x', 'ids' must hold two batches"),
        ({"x": X[:0], "ids": IDS[:0]}, "'x', 'ids' must hold two batches"),
        ({"x": X, "ids": IDS + 500}, "does not run on 'x', 'ids': .*out of data bounds"),
    ],
)
def test_samples_that_do_not_fit(samples, message):
    source = parse(
        """g (float[batch, length, 72] x, int64[batch, length] ids) => (float[?,?,72] y) {
            a = Gather(table, ids) y = Add(a, x) }""",
        table=normal(500, 72),
    )
    with pytest.raises(ModelError, match=f"samples: given.npz: .*{message}") as caught:
        quantized(source, samples)
    assert caught.value.kind == ErrorKind.BAD_SAMPLES


def test_a_file_that_is_no_npz(tmp_path):
    (tmp_path / "text.npz").write_text("not an archive")
    with pytest.raises(ModelError, match=r"text\.npz: it is not an \.npz"):
        quantized(mlp(), samples_file=tmp_path / "text.npz")


def test_a_fixed_batch_size_cuts_the_samples():
    source = parse("g (float[4,64] x) => (float[4,32] y) { y = MatMul(x, w) }", w=weight(64, 32))
    result = quantized(source, {"x": normal(32, 64), "labels": np.arange(32)})
    assert result.details["batches"] == {"calibration": 6, "held_back": 2}
    assert "samples: the array 'labels' is not an input of the model" in result.journal.warnings


@pytest.mark.parametrize(
    ("name", "kind", "expected"),
    [
        ("mlp", "int8", {"quantized_matmul": 3, "Relu": 1, "Tanh": 1}),
        ("mlp", "int4", {"quantized_matmul": 3, "Relu": 1, "Tanh": 1}),
        ("embedder", "int8", {"quantized_gather": 1, "quantized_matmul": 1}),
        ("embedder", "int4", {"quantized_gather": 1, "quantized_matmul": 1}),
        ("resnet", "int8", {"quantized_conv": 5, "quantized_add": 1, "quantized_maxpool": 1}),
        ("resnet", "int4", {"quantized_conv": 5}),
    ],
)
def test_kernels_are_quantised_composites(zoo, store, name, kind, expected):
    convert(zoo, store, f"{name}.onnx", quantize=kind, error_budget=0.5, passes="kernels")
    operators = cli_json("show", store, f"{name}.onnx")["operators"]
    counts = {op.rpartition(".")[2]: count for op, count in operators.items()}
    assert counts == expected if name != "resnet" else expected.items() <= counts.items()
    model, inputs = MODELS[name]
    assert error(exported(store, f"{name}.onnx"), model(), inputs(seed=2)) < 0.2


@pytest.mark.parametrize("passes", ["default", "kernels"])
def test_show_and_the_viewer_give_each_layer(zoo, store, passes):
    convert(zoo, store, "resnet.onnx", passes=passes)
    lines = [line.split() for line in cli("show", store, "resnet.onnx").output.splitlines()]
    details = cli_json("show", store, "resnet.onnx")["details"]["quantization"]
    assert ["depthwise", "int8", f"{details['layers']['depthwise']['error']:.3g}", "-"] in lines
    assert ["logits", *(f"{x:.3g}" for x in details["outputs"]["logits"].values())] in lines

    model = zooport.open_store(store).load("resnet.onnx")
    nodes = Drawing("resnet", model.info.header, Net("onnx", model.graph)).data["graphs"][0][
        "nodes"
    ]
    drawn = [dict(node["statistics"]) for node in nodes if "statistics" in node]
    recorded = [(layer["precision"], layer["error"]) for layer in details["layers"].values()]
    assert [(each["precision"], float(each["error"])) for each in drawn] == recorded
