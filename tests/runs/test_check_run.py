"""`check --run`: the stored nets in the installed runtimes."""

import numpy as np
import onnx
import pytest

import zooport
from tests.support import tflite_models
from tests.support.onnx_models import parse
from tests.support.zoos import cli, cli_json, save_convnet

pytestmark = pytest.mark.usefixtures("in_process")


def convert(zoo, store, **options):
    assert zooport.convert(zoo, store, **{"passes": "none", "verify": "off", **options}).ok


def test_each_distinct_net_runs_once_bundles_included(zoo, store):
    save_convnet(zoo / "vision" / "twin.onnx", seed=1)
    tflite_models.write_sample(zoo)
    convert(zoo, store, bundle="vision", files="*.txt")
    result = zooport.check(store, run=True)
    assert (result.ok, result.ran, result.not_run) == (True, 3, [])


def test_a_tagged_net_that_the_runtime_cannot_load_fails_by_name(zoo, store):
    model = parse("net (float[2] x) => (float[2] y) { y = Relu(x) }")
    model.opset_import[0].version = 999
    onnx.save(model, zoo / "vision" / "new.onnx")
    convert(zoo / "vision", store, bundle=".", prefix="repo")
    cli("tag", store, "old")
    (zoo / "vision" / "new.onnx").unlink()
    convert(zoo / "vision", store, bundle=".", prefix="repo")
    cli("tag", store, "prod")
    cli("check", store)
    (failure,) = cli_json("check", store, "--run", status=1)["failed"]
    assert failure["models"] == ["repo@1 (new.onnx)"]
    assert failure["message"].startswith("it does not load")
    assert "Ran 1 net; 0 failed" in cli("check", store, "--run", "--tag=prod").stdout


def test_a_net_that_needs_particular_inputs_gets_them_from_the_config(tmp_path, store):
    text = "net (float[n] x) => (float[977] y) { a = Identity(x) y = Reshape(a, shape) }"
    onnx.save(parse(text, shape=np.array([977])), tmp_path / "net.onnx")
    convert(tmp_path / "net.onnx", store)
    (failure,) = zooport.check(store, run=True).failed
    assert "fails on the inputs tried" in failure.message
    assert zooport.check(store, run=True, verify_inputs={"x": {"shape": [977]}}).ran == 1

    # Here the store knows that the source failed on those inputs too.
    convert(tmp_path / "net.onnx", store, passes="default", verify="auto")
    result = zooport.check(store, run=True)
    assert (result.ok, len(result.not_run)) == (True, 1)
