"""The example plug-in, through the real command, with its entry points as an install has them."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from tests.support.shared import ROOT
from tests.support.tflite_models import Builder, weights

PLUGIN = ROOT / "examples" / "plugin"


@pytest.fixture(scope="module")
def zooport(tmp_path_factory):
    project = tomllib.loads((PLUGIN / "pyproject.toml").read_text())["project"]
    site = tmp_path_factory.mktemp("site")
    (info := site / "zooport_mlp-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: zooport-mlp\nVersion: 1.0\n")
    lines = []
    for group, points in project["entry-points"].items():
        lines += [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    environment = {**os.environ, "PYTHONPATH": f"{site}{os.pathsep}{PLUGIN / 'src'}"}

    def zooport(*args, status=0):
        command = [Path(sys.executable).with_name("zooport"), *args]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == status, done.stderr
        return done.stdout

    return zooport


def mlp(*layers):
    parts = [b"MLP1", np.uint32(layers[0].shape[0]).tobytes()]
    for layer in layers:
        parts += [b"R"] if layer is None else [b"D", np.uint32(layer.shape[1]), layer]
    return b"".join(map(bytes, (memoryview(part) for part in parts)))


def test_a_plug_in_adds_a_format_and_a_rule(zooport, tmp_path):
    (zoo := tmp_path / "zoo").mkdir()
    a, b = weights(32, 64), weights(64, 16, seed=1)
    (zoo / "wide.mlp").write_bytes(mlp(a, b, None))
    (zoo / "plain.mlp").write_bytes(mlp(a, None, b))
    (zoo / "cut.mlp").write_bytes(mlp(a)[:-1])
    model = Builder()
    y = model.input([4])
    for op in ("NEG", "NEG", "TANH"):
        y = model.op(op, [y], [4])
    model.save(zoo / "twice.tflite", y)

    report = json.loads(zooport("convert", zoo, tmp_path / "store", "--json", status=3))
    models = {model["name"]: model for model in report["models"]}
    assert "truncated" in models["cut.mlp"]["error"]
    for name, rules in [
        ("wide.mlp", {"merge_dense": 1}),
        ("twice.tflite", {"cancel_negations": 1}),
    ]:
        assert (models[name]["rules"], models[name]["verification"]) == (rules, "passed")

    zooport("export", tmp_path / "store", out := tmp_path / "out")
    assert (out / "plain.mlp").read_bytes() == (zoo / "plain.mlp").read_bytes()
    merged = np.frombuffer((out / "wide.mlp").read_bytes()[13:-1], np.float32)
    np.testing.assert_allclose(merged.reshape(32, 16), a @ b, atol=1e-6)


@pytest.mark.parametrize("format", ["onnx", "tflite"])
def test_its_translator_leads_to_onnx_and_beyond(format, zooport, tmp_path):
    (source := tmp_path / "net.mlp").write_bytes(mlp(weights(8, 16), None, weights(16, 4, seed=1)))
    flags = ["--to", format, "--dim", "batch=2", "--json"]
    (model,) = json.loads(zooport("convert", source, tmp_path / "store", *flags))["models"]
    assert (model["name"], model["source_format"]) == (f"net.{format}", "mlp")
    assert model["verification"] == "passed"


def test_its_rules_are_listed(zooport):
    listing = zooport("rules")
    assert "merge_dense" in listing and "Turn -(-x) into x." in listing


def test_the_page_quotes_the_example():
    page = (ROOT / "docs" / "extending.md").read_text()
    sources = "".join(f.read_text() for f in (*PLUGIN.glob("*.toml"), *PLUGIN.rglob("*.py")))
    blocks = [block.partition("\n") for block in page.split("```")[1::2]]
    quotes = [text for language, _, text in blocks if language in ("python", "toml")]
    assert quotes and [text for text in quotes if text not in sources] == []
