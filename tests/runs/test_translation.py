"""`--to` over a zoo: names, models with no route, and dry runs."""

import pytest

import zooport
from tests.support import tflite_models
from tests.support.checkpoints import save_checkpoint
from tests.support.zoos import cli, numbers, save_convnet, statuses

pytestmark = pytest.mark.usefixtures("in_process")


def save_tflite(path, *ops):
    builder = tflite_models.Builder()
    x = builder.input([1, 4], name="x")
    for op in ops:
        x = builder.op(op, [x], [1, 4])
    builder.graph.outputs.append(x)
    path.parent.mkdir(exist_ok=True)
    builder.save(path)


@pytest.fixture
def mixed(tmp_path):
    save_tflite(tmp_path / "mixed" / "phone.tflite", "TANH")
    save_convnet(tmp_path / "mixed" / "server.onnx")
    save_checkpoint(tmp_path / "mixed" / "weights", index=False)
    return tmp_path / "mixed"


def test_a_translation_takes_the_suffix_of_its_format(mixed, store, tmp_path):
    run = zooport.convert(mixed, store, to="onnx")
    phone, server, *weights = run.models
    assert (phone.name, phone.format, phone.source_format) == ("phone.onnx", "onnx", "tflite")
    assert (phone.verification, server.source_format) == ("passed", "")
    assert [model.format for model in weights] == ["safetensors"] * 2
    assert run.warnings == [
        "safetensors models cannot be translated; they are converted as they are"
    ]
    assert set(statuses(zooport.convert(mixed, store, to="onnx")).values()) == {"unchanged"}
    assert zooport.open_store(store).load("phone.onnx").session().get_inputs()[0].name == "x"

    (mixed / "phone.tflite").unlink()
    assert zooport.convert(mixed, store, to="onnx").left_source == ["phone.onnx"]


def test_a_name_that_is_taken_fails_the_translation_and_says_how_to_keep_both(mixed, store):
    save_tflite(mixed / "server.tflite", "TANH")
    (failure,) = zooport.convert(mixed, store, to="onnx", verify="off").failed
    assert failure.error_kind == "name_taken"
    assert "server.tflite would be translated to this name" in failure.error
    assert zooport.open_store(store).load("server.onnx").info.header.source_format == ""
    cli(
        "convert",
        mixed,
        store,
        "--to=onnx",
        "--verify=off",
        "--include=server.tflite",
        "--prefix=lite",
    )
    assert "lite/server.onnx" in numbers(store)


def test_a_dry_run_lists_all_that_cannot_be_translated(mixed, store):
    save_tflite(mixed / "odd.tflite", "SKIP_GRAM", "TANH", "LSH_PROJECTION")
    dry = zooport.convert(mixed, store, to="onnx", dry_run=True)
    assert not store.exists()
    (failure,) = dry.failed
    assert "LSH_PROJECTION, SKIP_GRAM" in failure.error
    assert statuses(dry)["phone.onnx"] == "converted"
    assert zooport.convert(mixed, store, to="onnx", verify="off").failed[0].error == failure.error


def test_a_member_of_a_bundle_is_translated_too(mixed, store):
    assert zooport.convert(mixed, store, to="onnx", bundle=".", verify="off").ok
    header = zooport.open_store(store).load("mixed").info.header
    assert header.member("phone.onnx").source_format == "tflite"
