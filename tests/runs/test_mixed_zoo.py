"""All formats in one folder, through every command."""

import shutil

import pytest

import zooport
from tests.support.mixed import FORMATS, write_mixed_zoo
from tests.support.zoos import assert_sound, cli, cli_json, statuses, visible_files

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def mixed(tmp_path):
    return write_mixed_zoo(tmp_path / "mixed")


def graphs(store):
    return {info.name: info.header.graph_digest for info in zooport.open_store(store).ls()}


def test_one_convert_optimises_and_verifies_them_all(mixed, store):
    result = zooport.convert(mixed, store)
    assert sorted(model.format for model in result.models) == sorted(FORMATS)
    assert (result.ok, result.passed_over) == (True, 0)
    for model in result.models:
        assert bool(model.rules) == (model.format not in ("safetensors", "pytorch", "gguf"))
        assert not model.dropped_rules
        assert model.name in cli("show", store, model.name).stdout
    verified = {model.format for model in result.models if model.verification == "passed"}
    assert verified == {"onnx", "openvino", "tflite", "tinyengine"}
    assert set(statuses(zooport.convert(mixed, store)).values()) == {"unchanged"}
    assert_sound(store)


def test_exports_convert_to_the_same_graphs(mixed, store, tmp_path):
    zooport.convert(mixed, store, passes="none")
    zooport.export(store, tmp_path / "out")
    assert visible_files(tmp_path / "out") == visible_files(mixed)
    zooport.convert(tmp_path / "out", tmp_path / "again", passes="none")
    assert graphs(tmp_path / "again") == graphs(store)


def test_a_bundle_of_them_all_comes_back(mixed, store, tmp_path):
    zooport.convert(mixed, store, passes="none")
    zooport.convert(mixed, tmp_path / "bundles", passes="none", bundle=".")
    zooport.export(tmp_path / "bundles", tmp_path / "out")
    assert visible_files(tmp_path / "out" / "mixed") == visible_files(mixed)
    zooport.convert(tmp_path / "out" / "mixed", tmp_path / "again", passes="none")
    assert graphs(tmp_path / "again") == graphs(store)


def test_each_can_be_read_from_the_serving_layout(mixed, store, tmp_path):
    zooport.convert(mixed, store, passes="none")
    assert zooport.export(store, tmp_path / "out", layout="serving").ok
    zooport.convert(tmp_path / "out", tmp_path / "again", passes="none")
    assert sorted(graphs(tmp_path / "again").values()) == sorted(graphs(store).values())


def test_every_side_file_is_watched(mixed, store):
    names = list(statuses(zooport.convert(mixed, store, passes="none")))
    for side_file in set(visible_files(mixed)) - set(names):
        away = shutil.move(mixed / side_file, mixed.parent / "away")
        result = zooport.convert(mixed, store, passes="none")
        (affected,) = [model.name for model in result.models if model.status != "unchanged"]
        assert affected.split("/")[0] == side_file.split("/")[0]
        shutil.move(away, mixed / side_file)
        assert zooport.convert(mixed, store, passes="none").ok


def test_an_option_that_a_format_lacks_is_mentioned_once(mixed, store):
    shutil.copytree(mixed / "tosa", mixed / "tosa2")
    result = cli("convert", mixed, store, "--passes=kernels", "--verify=off")
    assert result.stderr.count("--passes kernels does not apply to tosa") == 1
    assert "does not apply to onnx" not in result.stderr


def test_one_migrate_takes_each_format_to_its_target(mixed, store):
    zooport.convert(mixed, store, verify="off")
    targets = ["onnx=21", "tosa=1.0", "openvino=11", "openvino=opset14"]
    result = cli_json("migrate", store, *(f"--target={target}" for target in targets))
    reached = {model["format"]: model["format_version"] for model in result["models"]}
    assert reached == {"onnx": "21", "openvino": "11", "tosa": "1.0"}


def test_a_model_that_has_become_garbage_fails_even_without_the_cache(mixed, store):
    names = list(statuses(zooport.convert(mixed, store, passes="none")))
    shutil.rmtree(store / "cache")
    for name in names:
        (mixed / name).write_text("<html>502 Bad Gateway</html>")
    assert [model.name for model in zooport.convert(mixed, store, passes="none").failed] == names
