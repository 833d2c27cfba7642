import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

import zooport
from tests.support.onnx_models import assert_same_outputs, parse, run
from tests.support.zoos import IMAGE, cli, cli_json, convnet, save_convnet
from zooport.cli import cli as commands

A, B = "a.onnx", "vision/b.onnx"


@pytest.fixture
def filled(zoo, store, in_process):
    """`a.onnx` has a plain version and then an optimised one with another head."""
    zooport.convert(zoo, store, passes="none", files="*.txt")
    save_convnet(zoo / A, seed=1, head_seed=9)
    zooport.convert(zoo / A, store, verify="off")
    return store


@pytest.mark.parametrize(
    ("args", "names"),
    [
        ([], [A, "labels.txt", B]),
        (["--format", "file"], ["labels.txt"]),
        (["--version", "17", "--reverse"], [B, A]),
        (["--unverified"], [A]),
        (["--sort", "nodes"], [B, A, "labels.txt"]),
        (["*.onnx", "--sort", "time"], [A, B]),
        (["--prefix", "vision"], [B]),
    ],
)
def test_ls_filters_and_sorts(args, names, filled):
    assert [model["name"] for model in cli_json("ls", filled, *args)["models"]] == names
    assert [line.split()[0] for line in cli("ls", filled, *args).stdout.splitlines()[1:-1]] == names


def test_ls_shows_the_rest_when_one_graph_is_damaged(filled):
    next(filled.glob("models/labels.txt/*")).write_text("junk")
    result = cli("ls", filled)
    assert "is damaged" in result.stderr
    assert "2 models" in result.stdout


def test_show(filled):
    data = cli_json("show", filled, A)
    assert data["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["batch", 8, 6, 6]}]
    assert data["operators"] == {"Conv": 2, "Relu": 1}
    assert data["largest_tensors"][0]["bytes"] == 8 * 8 * 3 * 3 * 4
    text = cli("show", filled, A).stdout
    for expected in ("a.onnx@2", "x  float32[batch, 8, 6, 6]", "fold_batch_norm", data["run"]):
        assert expected in text


def test_a_plain_file_is_not_shown_as_a_net(filled):
    text = cli("show", filled, "labels.txt").stdout
    assert text.splitlines()[1].startswith("file, 8 B stored in")
    assert "Outputs" not in text and "Verification" not in text


def test_empty_listings_say_so(filled):
    assert cli("ls", filled, "nothing").stdout == "No model matches\n"
    assert cli("tag", filled).stdout == "The store has no tags\n"


def test_progress_and_the_log_say_what_was_done(filled):
    migrate = ["migrate", filled, "--target", "onnx=21", "--verify", "off", "--include", A]
    assert f"[1/1] checked {A}" in cli(*migrate, "--dry-run").stderr
    assert f"[1/1] migrated {A}" in cli(*migrate).stderr
    assert "1 migrated" in cli("log", filled, "--last", "1").stdout


def test_diff_says_which_weights_changed_and_by_how_much(filled):
    data = cli_json("diff", filled, A)
    assert (data["old"], data["new"], data["inputs"]) == ("a.onnx@1", "a.onnx@2", [])
    assert {"name": "passes", "old": "none", "new": "default"} in data["settings"]
    assert {"name": "BatchNormalization", "old": 1, "new": 0} in data["operators"]
    old, new = (
        onnx.numpy_helper.to_array(convnet(1, seed).graph.initializer[1]) for seed in (1, 9)
    )
    (head,) = [row for row in data["weights"]["changed"] if row["name"] == "head"]
    assert head["relative"] == pytest.approx(np.linalg.norm(new - old) / np.linalg.norm(old))
    assert head["max_difference"] == pytest.approx(abs(new - old).max())
    assert "Weights changed" in cli("diff", filled, A, B).stdout
    assert "identical" in cli("diff", filled, B, B).stdout


def test_show_gives_the_nets_own_metadata(tmp_path, store, in_process):
    source = tmp_path / "nets"
    source.mkdir()
    model = convnet()
    model.producer_name = "trainer"
    onnx.helper.set_model_props(model, {"licence": "MIT"})
    onnx.save(model, source / "m.onnx")
    save_file({"w": np.ones(3)}, source / "m.safetensors", {"format": "pt"})
    zooport.convert(source, store, passes="none")
    assert cli_json("show", store, "m.onnx")["metadata"] == {
        "producer_name": "trainer",
        "licence": "MIT",
    }
    assert "Metadata\n  format  pt\n" in cli("show", store, "m.safetensors").stdout


def test_a_cut_file_is_shown_and_compared_as_one(tmp_path, store, in_process):
    data = np.random.default_rng(0).bytes(3 << 20)
    for content in (data, b"!" + data[1:]):
        (tmp_path / "engine").write_bytes(content)
        zooport.convert(tmp_path / "engine", store, files="*")
    shown = cli_json("show", store, "engine")
    assert shown["outputs"] == [{"name": "content", "dtype": "uint8", "shape": [3 << 20]}]
    assert shown["tensors"] == 1
    (row,) = cli_json("diff", store, "engine")["weights"]["changed"]
    assert (row["name"], row["relative"]) == ("content", None)
    assert "L2" not in cli("diff", store, "engine").stdout


def test_diff_counts_nan_and_measures_the_other_elements(tmp_path, store, in_process):
    for values in ([3.0, 4.0, 1.0, 1.0], [3.0, 5.0, np.nan, np.inf]):
        save_file({"w": np.array(values)}, tmp_path / "m.safetensors")
        zooport.convert(tmp_path / "m.safetensors", store)
    lines = [
        " ".join(line.split()) for line in cli("diff", store, "m.safetensors").stdout.split("\n")
    ]
    assert "w float64[4] 0.2 1 NaN: 0 -> 1, infinite: 0 -> 1" in lines


def test_text_from_a_model_stays_text(tmp_path, store, in_process):
    model = convnet()
    model.graph.input[0].name = model.graph.node[0].input[0] = "\x1b]0;owned\x07\n\u202e"
    onnx.save(model, tmp_path / "m.onnx")
    zooport.convert(tmp_path / "m.onnx", store, verify="off")
    assert r"\x1b]0;owned\x07\n\u202e" in cli("show", store, "m.onnx").stdout


def test_a_mistyped_name_gets_a_suggestion(filled):
    assert "did you mean 'vision/b.onnx'" in cli("show", filled, "b.onnx", status=1).stderr
    assert "no store at" in cli("ls", filled / "models", status=1).stderr
    assert "has no model" in cli("show", filled, "../store.yaml", status=1).stderr


def test_the_shell_completes_model_names(filled):
    from click.shell_completion import ShellComplete

    completer = ShellComplete(commands, {}, "zooport", "_ZOOPORT_COMPLETE")
    assert [item.value for item in completer.get_completions(["show", str(filled)], "v")] == [B]


@pytest.mark.parametrize("command", commands.commands)
def test_every_command_has_an_example(command):
    assert f"Example:\n    zooport {command} " in cli(command, "--help").stdout


def test_every_rule_says_what_it_does():
    rules = cli_json("rules")["rules"]
    assert {"onnx", "tflite", "openvino", "tosa"} <= {rule["format"] for rule in rules}
    assert [rule["name"] for rule in rules if not rule["summary"].endswith(".")] == []


def test_a_stored_model_runs_in_two_lines(filled):
    session = zooport.open_store(filled).load(f"{A}@1").session()
    assert_same_outputs({"y": session.run(None, IMAGE)[0]}, run(convnet(1), IMAGE))


def test_walking_a_model_and_reading_its_weights(tmp_path, store, in_process):
    table = np.arange(2000).reshape(50, 40).astype(ml_dtypes.bfloat16)
    branch = "t () => (bfloat16[40] p) { p = Gather(table, row) }"
    body = f"y = If(c) <then_branch = {branch}, else_branch = {branch}>"
    text = f"g (bool c) => (bfloat16[40] y) {{ {body} }}"
    onnx.save(parse(text, table=table, row=np.int64(3)), tmp_path / "m.onnx")
    zooport.convert(tmp_path / "m.onnx", store, passes="none")

    models = zooport.open_store(store)
    assert (list(models), "m.onnx" in models, len(models.log("m.onnx"))) == (["m.onnx"], True, 1)
    model = models.load("m.onnx")
    assert [node.op for node in model.nodes()] == ["If", "Gather", "Gather"]
    read = list(model.nodes())[1].inputs[0]
    assert (read.dtype, read.shape, read.producer, len(read.consumers)) == (
        "bfloat16",
        (50, 40),
        None,
        2,
    )
    weight = model.weights["table"]
    assert weight.dtype == weight[3].dtype == weight.dask().dtype == table.dtype
    np.testing.assert_array_equal(weight[3, 5:], table[3, 5:])
    np.testing.assert_array_equal(np.asarray(weight), weight.zarr()[...].view(weight.dtype))
    assert model.weights["row"].numpy() == model.weights["row"].zarr()[...] == 3


def test_reading_a_store_imports_no_dask_and_help_no_numpy(filled):
    code = (
        "import sys, zooport.cli; assert 'numpy' not in sys.modules\n"
        f"zooport.open_store({str(filled)!r}).load('a.onnx').weights['head'].numpy()\n"
        "assert not {'dask', 'distributed', 'onnx'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
