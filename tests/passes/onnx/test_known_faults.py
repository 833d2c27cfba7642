"""Every case of `onnx-faults/cases.tsv` in the shared zoo, through the command line."""

import csv
import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.support.onnx_models import assert_same_outputs, recorded_runs, run
from tests.support.shared import ZOO, needs_zoo
from zooport.passes.tflite import PASSES
from zooport_codecs.formats import read_net

FAULTS = ZOO / "onnx-faults"
pytestmark = [needs_zoo, pytest.mark.slow]


def zooport(*arguments):
    command = [sys.executable, "-m", "zooport", *map(str, arguments), "--json", "--workers=1"]
    return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)["models"]


def runs(cases):
    """The cases by the flags that they are converted with."""
    groups = {}
    for case in cases:
        unverified = ["--verify=off"] if case["expect"].startswith("same") else []
        groups.setdefault((*case["flags"].split(), *unverified), []).append(case)
    return groups


def holds(check, *arguments):
    try:
        check(*arguments)
    except Exception:
        return False
    return True


def check_outputs(path, recorded, optimise):
    for feeds, expected in recorded:
        assert_same_outputs(run(path, feeds, optimise), expected, 1e-4)


def check_case(case, result, source, export):
    if result["status"] == "failed":
        assert case["expect"].endswith("or-refused"), result["error"]
        assert case["expect"] == "loads-or-refused" or " node" in result["error"]
    elif case["expect"] == "loads-or-refused":
        for level in ("ORT_DISABLE_ALL", "ORT_ENABLE_ALL"):
            options = onnxruntime.SessionOptions()
            options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
            onnxruntime.InferenceSession(export, options)
    elif case["expect"] != "converts":
        recorded = recorded_runs(source)
        assert recorded
        check_outputs(export, recorded, False)
        if holds(check_outputs, source, recorded, True):
            check_outputs(export, recorded, True)
        if holds(onnx.checker.check_model, source, True):
            onnx.checker.check_model(export, True)


def test_every_onnx_case(tmp_path):
    with (FAULTS / "cases.tsv").open() as file:
        cases = list(csv.DictReader(file, delimiter="\t"))
    faults = {}
    for number, (flags, group) in enumerate(runs(cases).items()):
        store, out = tmp_path / f"store{number}", tmp_path / f"out{number}"
        selection = [f"--include={case['name']}.onnx" for case in group]
        results = {m["name"]: m for m in zooport("convert", FAULTS, store, *selection, *flags)}
        if any(result["status"] != "failed" for result in results.values()):
            zooport("export", store, out)
        for case in group:
            name = f"{case['name']}.onnx"
            try:
                check_case(case, results[name], FAULTS / name, out / name)
            except Exception as error:
                faults[name] = repr(error)
    assert cases and not faults


def test_the_tflite_case_keeps_finite_weights():
    net = read_net(FAULTS / "scale_overflows_weights.tflite")
    PASSES.apply(net)
    assert all(np.isfinite(value.const.numpy()).all() for value in net.graph.declared)
