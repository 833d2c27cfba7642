"""The harness counts and judges rightly. Nothing here depends on how fast anything is."""

import json
import subprocess
import sys

import pytest

from benchmarks.measure import JobError, measure
from benchmarks.report import Target
from tests.support.shared import ROOT
from tests.support.tflite_models import write_sample
from tests.support.zoos import save_convnet

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the harness needs Linux")


@pytest.mark.parametrize(
    ("target", "result"),
    [
        (Target("time", "s", 2, 10, 1 / 5), "met"),
        (Target("time", "s", 2.01, 10, 1 / 5), "missed"),
        (Target("rate", "", 99, 100, at_least=1), "missed"),
        (Target("rate", "", 300, 100, at_least=1), "met"),
        (Target("time", "s", 2, None), "not measured"),
    ],
)
def test_a_target_is_judged_by_its_ratio(target, result):
    assert target.result == result


def test_the_memory_of_a_child_counts(tmp_path):
    child = [sys.executable, "-c", "b'x' * 200_000_000"]
    usage = measure([sys.executable, "-c", f"import subprocess; subprocess.run({child})"], tmp_path)
    assert usage.driver_peak < 200e6 < usage.peak


def test_a_job_that_fails_gives_no_figure(tmp_path):
    with pytest.raises(JobError, match=r"status 1:\nit broke"):
        measure([sys.executable, "-c", "raise SystemExit('it broke')"], tmp_path)


@pytest.mark.slow
def test_the_suites_run_on_small_inputs(tmp_path):
    save_convnet(tmp_path / "zoo" / "a.onnx")
    results = tmp_path / "results.json"
    flags = ["--scale=0.001", "--repeat=1", "--no-peers", f"--json={results}"]
    command = [sys.executable, "-m", "benchmarks", tmp_path / "zoo", "zoo", "large", *flags]
    done = subprocess.run([*command, f"--scratch={tmp_path}"], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    suites = json.loads(results.read_text())["suites"]
    assert {"The limit", "convert", "export", "cp -r"} <= suites["zoo"]["jobs"].keys()
    verdicts = {target["what"]: target["result"] for target in suites["zoo"]["targets"]}
    assert verdicts["convert, against the scripted job"] == "not measured"
    assert verdicts["Largest process of convert"] == "met"
    assert len(suites["large"]["targets"]) == 4


@pytest.mark.slow
def test_a_net_that_fails_counts_against_the_translation(tmp_path):
    save_convnet(tmp_path / "zoo" / "a.onnx")
    nets = tmp_path / "nets"
    nets.mkdir()
    good = write_sample(nets)
    (nets / "cut.tflite").write_bytes(good.read_bytes()[:100])
    (tmp_path / "peers.csv").write_text(
        "model,direction,peer,right,transposes,cpu_s\n"
        f"{good.stem},tflite>onnx,tf2onnx,yes,1,2.5\n"
        "cut,tflite>onnx,tf2onnx,no,,9\n"
    )
    results = tmp_path / "results.json"
    flags = [f"--nets={nets}", f"--peer-translations={tmp_path / 'peers.csv'}", "--repeat=1"]
    command = [sys.executable, "-m", "benchmarks", tmp_path / "zoo", "translate", *flags]
    done = subprocess.run([*command, f"--json={results}"], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    right, transposes, *times = json.loads(results.read_text())["suites"]["translate"]["targets"]
    assert (right["measured"], right["reference"], right["result"]) == (1, 2, "missed")
    assert (transposes["measured"], transposes["reference"]) == (0, 1)
    assert [target["reference"] for target in times] == [2.5, 2.5]
