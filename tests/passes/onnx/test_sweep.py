"""The sweep finds what it says it does."""

from collections import Counter

import numpy as np
import onnx
import pytest

from benchmarks.jobs.observe import make_feeds, observe
from benchmarks.sweep import compare, sweep
from tests.support.onnx_models import parse


def saved(folder, name, body, opset=17, shape="?,?"):
    text = f"g (float[n,t] x) => (float[{shape}] y) {{ {body} }}"
    onnx.save(parse(text, opset, rows=np.array([0, -1]), turned=np.array([-1, 0])), folder / name)
    return folder / name


@pytest.mark.parametrize(
    ("body", "shape", "kind"),
    [
        ("y = Reshape(x, rows)", "?,?", None),
        ("y = Relu(x)", "?,?", "differs"),
        ("y = Reshape(x, turned)", "?,?", "differs"),  # only on an empty axis
        ("y = Missing(x)", "?,?", "stops loading"),
        ("y = Identity(x)", "?", "stops loading"),  # only in the checker
    ],
)
def test_an_export_is_compared_with_its_source(tmp_path, body, shape, kind):
    source = saved(tmp_path, "source.onnx", "y = Identity(x)")
    export, feeds = saved(tmp_path, "export.onnx", body, shape=shape), make_feeds(source)
    finding = compare(observe(source, feeds), observe(export, feeds), feeds)
    assert (finding and finding.kind) == kind


@pytest.mark.slow
def test_only_models_that_load_are_listed(tmp_path, capsys):
    (folder := tmp_path / "models").mkdir()
    saved(folder, "good.onnx", "k = Identity(x)  y = Relu(k)")
    saved(folder, "unknown.onnx", "y = Missing(x)")
    saved(folder, "random.onnx", "y = RandomNormalLike(x)")  # it has no kernel at opset 23
    assert sweep(folder, [], tmp_path / "work") == Counter({("opset 23", "refused"): 1})
    assert capsys.readouterr().out.startswith("random.onnx\topset 23\trefused\t")
