"""A week on S3, as docs/promotion.md walks it."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import zooport
from tests.support.zoos import assert_computes, cli, cli_json, convnet, numbers, save_convnet

MODEL = "search/ranker"


@pytest.mark.parametrize(
    "server", [pytest.param("seaweedfs", marks=pytest.mark.slow)], indirect=True
)
def test_a_week_from_the_nightly_to_a_serving_host(server, tmp_path, in_process):
    repo, cache, served = tmp_path / "zoo" / MODEL, tmp_path / "cache", tmp_path / "served"
    store, production = f"{server.new_bucket()}/store", f"{server.new_bucket()}/store"
    config = tmp_path / "job.yaml"
    settings = {"store_options": server.options, "dest_options": server.options}
    config.write_text(json.dumps({**settings, "bundle": "search/*"}))

    def run(*args, status=0):
        return cli_json(*args, "--config", config, status=status)

    def night(day, status=0):
        (repo / "config.json").write_text(day)
        run("convert", tmp_path / "zoo", store, "--label", f"day={day}", status=status)
        run("tag", store, "staging")

    def promote(status=0):
        return run("tag", store, "prod", "--from=staging", "--gate", status=status)

    def serve(day, head_seed, number):
        """Return how many arrays the host had to fetch."""
        run("copy", store, production, "--tag=prod")
        fetched = run("copy", production, cache, "--tag=prod")["arrays"]
        cli("export", cache, served, "--tag=prod", "--layout=serving", "--delete")
        newest = max((served / "search_ranker").iterdir(), key=lambda path: int(path.name))
        assert (newest.name, (newest / "config.json").read_text()) == (str(number), day)
        assert_computes(newest / "model.onnx", seed=1, head_seed=head_seed)
        return fetched

    save_convnet(repo / "model.onnx", seed=1, head_seed=10)
    night("monday")
    promote()
    assert serve("monday", 10, number=1) == 2

    # A broken member keeps the whole folder at its version, the new config included.
    (repo / "model.onnx").write_bytes((repo / "model.onnx").read_bytes()[:2000])
    night("tuesday", status=3)
    assert promote()["changes"] == []
    assert serve("monday", 10, number=1) == 0

    diverged = convnet(seed=1, head_seed=11)
    (head,) = [tensor for tensor in diverged.graph.initializer if tensor.name == "head"]
    values = numpy_helper.to_array(head).copy()
    values[0, 0, 0, 0] = np.nan
    head.CopyFrom(numpy_helper.from_array(values, "head"))
    onnx.save(diverged, repo / "model.onnx")
    night("wednesday")
    assert ("model.onnx", "nan") in [(c["member"], c["kind"]) for c in promote(1)["concerns"]]
    assert serve("monday", 10, number=1) == 0

    save_convnet(repo / "model.onnx", seed=1, head_seed=12)
    night("thursday")
    promote()
    assert serve("thursday", 12, number=3) == 1

    # On Friday `gc` runs everywhere, and only then does Thursday's model turn out to be bad.
    for place in (store, production, cache):
        run("gc", place, "--keep-last=1")
    run("rollback", store, "--tag=prod")
    assert serve("monday", 10, number=4) == 0
    assert len(run("ls", production, "--tag=prod", "--label=day=monday")["models"]) == 1
    assert len(run("log", store, "--tag=prod")["moves"]) == 3

    run("tag", store, "staging", "--from=prod")
    assert len(run("gc", store, "--keep-last=1")["models"]) == 1
    assert numbers(store, server.options) == {MODEL: [1, 3]}
    for place in (store, production, cache):
        assert run("check", place, "--read-data")["ok"]
    assert run("check", production, "--run")["ran"] == 2


@pytest.mark.slow
def test_a_backup_may_have_the_same_url_at_another_service(running, tmp_path, in_process):
    ours, theirs = running("seaweedfs"), running("moto")
    bucket = ours.new_bucket()
    theirs.filesystem().mkdir(bucket)
    store = f"{bucket}/store"
    save_convnet(tmp_path / "zoo" / "a.onnx")
    zooport.convert(tmp_path / "zoo", store, verify="off", store_options=ours.options)
    assert zooport.copy(store, store, store_options=ours.options, dest_options=theirs.options).ok
    assert numbers(store, theirs.options) == {"a.onnx": [1]}
