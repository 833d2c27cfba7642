"""Things around a run that go wrong: logs, disks, forks and limits."""

import errno
import json
import os
import subprocess
import sys
import tempfile

import pytest

import zooport
from tests.support.checkpoints import save_checkpoint
from tests.support.misbehaving import hold_here_and_in_a_runtime
from tests.support.zoos import COMMAND, finish, numbers, start, statuses
from zooport import isolation
from zooport.run.model import convert as convert_module
from zooport.verify import Verdict
from zooport.verify.onnx import OnnxVerifier
from zooport.verify.reasons import Reason


@pytest.fixture
def weights(tmp_path):
    """Eight models that need no slow imports."""
    save_checkpoint(tmp_path / "weights", shards=8, index=False)
    return tmp_path / "weights"


@pytest.mark.slow
@pytest.mark.parametrize("redirection", [">&-", "2>&-", "2>&1 | true", "2>/dev/full"])
def test_a_log_that_is_closed_or_full_does_not_stop_the_run(redirection, weights, store):
    script = f'set -o pipefail; "$@" {redirection}'
    command = ["bash", "-c", script, "bash", *COMMAND, "convert", weights, store]
    done = subprocess.run(command, capture_output=True, text=True)
    assert len(numbers(store)) == 8
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_convert_after_its_parent_has(weights, tmp_path):
    code = (
        "import multiprocessing, sys, zooport\n"
        "def job(store): assert zooport.convert(sys.argv[1], store, workers=2).ok\n"
        "job('parent')\n"
        "child = multiprocessing.get_context('fork').Process(target=job, args=['child'])\n"
        "child.daemon = True; child.start(); child.join(200); sys.exit(child.exitcode != 0)\n"
    )
    subprocess.run([sys.executable, "-c", code, weights], cwd=tmp_path, check=True)
    assert len(numbers(tmp_path / "child")) == 8


@pytest.mark.slow
def test_an_index_is_read_within_the_limits_and_never_by_the_driver(weights, store, monkeypatch):
    index = weights / "big.safetensors.index.json"
    index.write_text('{"metadata": [' + "[]," * 10_000_000 + "[]]}")
    monkeypatch.setattr("zooport_codecs.formats.safetensors.shards.read_index", None)
    (failure,) = zooport.convert(weights, store, memory="200MB").failed
    assert (failure.name, failure.error_kind) == (index.name, "out_of_memory")
    assert len(numbers(store)) == 8


@pytest.mark.slow
def test_tasks_report_their_cpu_time_and_memory(zoo, store):
    out, _ = finish(start("convert", zoo / "a.onnx", store, "--json"))
    (model,) = json.loads(out)["models"]
    assert model["cpu_seconds"] > 0.1
    assert model["peak_memory_bytes"] > 60 << 20  # its own process, and its runtime's


@pytest.mark.slow
def test_a_runtime_counts_towards_its_task_and_is_stopped_first():
    sandbox, limit = isolation.Sandbox(), 400 << 20
    try:
        answer = sandbox.call(hold_here_and_in_a_runtime, 220 << 20, limit, memory=limit)
    finally:
        sandbox.close()
    assert answer == "needed more than 400 MiB"


def test_a_full_temporary_folder_is_named(zoo, store, in_process, monkeypatch):
    def full(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(convert_module, "run_stages", full)
    failure = zooport.convert(zoo, store).failed[0]
    assert f"in the temporary folder {tempfile.gettempdir()}, which TMPDIR" in failure.error
    assert failure.error_kind == "disk_full"


@pytest.mark.parametrize("again", [{"memory": "8GB"}, {"force": True}, {"retry_failed": True}])
def test_a_skipped_verification_is_mended(again, zoo, store, in_process, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(OnnxVerifier, "check", lambda *_: Verdict("skipped", Reason.OUT_OF_MEMORY))
        zooport.convert(zoo / "a.onnx", store)
    assert zooport.convert(zoo / "a.onnx", store).models[0].verification == "skipped"
    (model,) = zooport.convert(zoo / "a.onnx", store, **again).models
    assert (model.verification, model.published) == ("passed", True)
    assert not zooport.convert(zoo / "a.onnx", store, **again).models[0].published


def test_a_bad_link_costs_only_itself(zoo, store, in_process):
    (zoo / "latest").symlink_to("latest")
    (zoo / "loop.onnx").symlink_to("loop.onnx")
    run = zooport.convert(zoo, store, verify="off")
    assert statuses(run) == {
        "a.onnx": "converted",
        "loop.onnx": "failed",
        "vision/b.onnx": "converted",
    }
    assert "loop.onnx" in run.failed[0].error
    assert zooport.convert(zoo, store, verify="off", exclude="loop.onnx").ok


def test_a_dry_run_of_a_migration_finds_what_verification_would_refuse(
    zoo, store, in_process, monkeypatch
):
    zooport.convert(zoo / "a.onnx", store, passes="none")
    monkeypatch.setattr(
        OnnxVerifier, "check", lambda *_: Verdict("mismatch", Reason.OUTPUTS_DIFFER)
    )
    dry, real = (zooport.migrate(store, target={"onnx": 23}, dry_run=d) for d in (True, False))
    assert dry.failed[0].error == real.failed[0].error
    assert real.failed[0].error_kind == "mismatch"


def test_the_blobs_of_a_hub_cache_are_no_models(tmp_path, store, in_process):
    repository = tmp_path / "hub" / "models--org--name"
    (repository / "snapshots" / "abc").mkdir(parents=True)
    (repository / "blobs").mkdir()
    blob = repository / "blobs" / ("0" * 64)
    save_checkpoint(tmp_path, shards=1, index=False)
    next(tmp_path.glob("*.safetensors")).rename(blob)
    (repository / "snapshots" / "abc" / "model.safetensors").symlink_to(blob)
    (model,) = zooport.convert(tmp_path / "hub", store).models
    assert model.name == "models--org--name/snapshots/abc/model.safetensors"
