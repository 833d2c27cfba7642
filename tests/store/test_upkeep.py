"""History, tags, check and gc, through the command line."""

import json
import os
import shutil
import time

import pytest
import yaml

import zooport
from tests.support.zoos import (
    arrays,
    assert_computes,
    assert_sound,
    cli,
    cli_json,
    numbers,
    opened,
    save_convnet,
    statuses,
)

pytestmark = pytest.mark.usefixtures("in_process", "no_waiting")


def convert(zoo, store, **options):
    return zooport.convert(zoo, store, verify="off", **options)


@pytest.fixture
def three_nights(zoo, store, in_process):
    """`a.onnx` has three versions, whose heads come from the seeds 1, 11 and 12."""
    runs = [convert(zoo, store)]
    for seed in (11, 12):
        save_convnet(zoo / "a.onnx", seed=1, head_seed=seed)
        runs.append(convert(zoo, store))
    return runs


def assert_head(store, reference, seed):
    out = store.parent / "out"
    cli("export", store, out, reference)
    assert_computes(out / "a.onnx", seed=1, head_seed=seed)


def document(store, reference="a.onnx"):
    return store / opened(store).resolve(reference).key


def chunk_of(store, weight="head"):
    net = opened(store).load(opened(store).resolve("a.onnx")).net
    (address,) = [value.const.address for value in net.graph.declared if value.name == weight]
    return store / "weights.zarr" / address / "c.0.0.0.0"


def test_documents_are_plain_yaml_with_provenance(three_nights, zoo, store):
    data = yaml.safe_load(document(store).read_text())
    assert [node["op"] for node in data["net"]["graphs"][0]["nodes"]] == ["Conv", "Relu", "Conv"]
    assert (data["run"], data["source"]) == (three_nights[2].id, str(zoo / "a.onnx"))
    assert data["parent"] == document(store, "a.onnx@2").stem


def test_log_and_export_reach_old_versions(three_nights, store):
    versions = cli_json("log", store, "a.onnx")["versions"]
    assert [version["number"] for version in versions] == [3, 2, 1]
    assert_head(store, "a.onnx@2", 11)
    assert_head(store, f"a.onnx@{versions[2]['version']}", 1)
    assert "it has 1, 2, 3" in cli("show", store, "a.onnx@7", status=1).stderr


def test_a_rollback_lasts_until_the_source_changes(three_nights, zoo, store):
    cli("rollback", store, "a.onnx")
    assert_head(store, "a.onnx", 11)
    assert set(statuses(convert(zoo, store)).values()) == {"unchanged"}
    shutil.rmtree(store / "cache")
    assert set(statuses(convert(zoo, store)).values()) == {"unchanged"}
    cli("rollback", store, "a.onnx@1")
    assert_head(store, "a.onnx", 1)
    save_convnet(zoo / "a.onnx", seed=1, head_seed=13)
    convert(zoo, store)
    assert numbers(store)["a.onnx"] == [1, 2, 3, 4, 5, 6]
    assert_head(store, "a.onnx", 13)


def test_rolling_back_a_run_touches_only_what_is_still_its_own(three_nights, zoo, store):
    record = cli_json("rollback", store, "--run", three_nights[0].id)
    assert record["models"] == []
    assert {row["name"]: row["reason"] for row in record["skipped"]} == {
        "a.onnx": "it has changed since that run",
        "vision/b.onnx": "it has no earlier version",
    }
    (store / "runs" / f"{three_nights[2].id}.json").unlink()  # as if it had been killed
    convert(zoo, store, prefix="team")
    assert (
        cli_json("rollback", store, "--run=last", "--prefix=a.onnx")["undoes"] == three_nights[2].id
    )
    assert_head(store, "a.onnx", 11)


def test_a_nightly_never_moves_a_tag(three_nights, zoo, store):
    cli("tag", store, "prod")
    cli("tag", store, "prod", "a.onnx@2")
    save_convnet(zoo / "a.onnx", seed=1, head_seed=13)
    convert(zoo, store)
    assert_head(store, "a.onnx@prod", 11)
    tagged = cli_json("ls", store, "--tag", "prod")["models"]
    assert {model["name"]: model["number"] for model in tagged} == {"a.onnx": 2, "vision/b.onnx": 1}
    cli("tag", store, "prod", "vision/*", "--delete")
    assert cli_json("tag", store) == {"tags": [{"name": "prod", "models": 1}]}
    cli("tag", store, "prod", "--delete")
    assert cli_json("tag", store) == {"tags": []}
    assert "cannot be a tag" in cli("tag", store, "../x", status=2).stderr


def test_rm_spares_what_is_tagged_unless_forced(three_nights, store):
    cli("tag", store, "prod")
    assert "a.onnx@3 is tagged prod" in cli("rm", store, "a.onnx", status=1).stderr
    cli("rm", store, "a.onnx@1")
    assert numbers(store)["a.onnx"] == [2, 3]
    cli("rm", store, "a.onnx", "--force")
    assert list(numbers(store)) == list(opened(store).tags.read("prod")) == ["vision/b.onnx"]
    assert_sound(store)


def test_every_change_leaves_a_record(three_nights, store):
    changes = [
        ["tag", "t"],
        ["rollback", "a.onnx"],
        ["rm", "a.onnx@1"],
        ["gc"],
        ["gc", "--dry-run"],
    ]
    for command, *args in changes:
        cli(command, store, *args)
    records = [json.loads(path.read_text()) for path in sorted((store / "runs").iterdir())]
    assert [r["command"] for r in records] == [*["convert"] * 3, "tag", "rollback", "rm", "gc"]
    assert [run["id"] for run in cli_json("log", store)["runs"]] == [r["id"] for r in records[::-1]]


def test_gc_removes_exactly_what_its_policy_allows(three_nights, store):
    cli("tag", store, "first", "a.onnx@1")
    before = arrays(store)
    assert cli_json("gc", store)["files"] == 0
    assert cli_json("gc", store, "--keep-last", 1, "--keep-days", 1)["files"] == 0
    plan = cli_json("gc", store, "--keep-last", 1, "--dry-run")
    assert (len(plan["models"]), plan["arrays"], arrays(store)) == (1, 1, before)

    month_ago = time.time() - 30 * 86400
    for path in (store / "models").rglob("*.yaml"):
        os.utime(path, (month_ago, month_ago))
    assert cli_json("gc", store, "--keep-days", 7)["models"] == plan["models"]
    assert numbers(store) == {"a.onnx": [1, 3], "vision/b.onnx": [1]}
    assert len(before - arrays(store)) == 1
    assert_sound(store)
    assert_head(store, "a.onnx@first", 1)


@pytest.mark.parametrize("victim", ["graph", "tag"])
def test_gc_removes_nothing_if_it_cannot_read_everything(victim, three_nights, store):
    cli("tag", store, "t")
    path = document(store, "a.onnx@1") if victim == "graph" else store / "tags" / "t.yaml"
    path.write_bytes(path.read_bytes()[:-20])
    before = sorted(store.rglob("*"))
    assert "nothing was removed" in cli("gc", store, "--keep-last", 1, status=1).stderr
    assert sorted(store.rglob("*")) == before


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) * 3 // 4] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "missing chunk": lambda store: chunk_of(store).unlink(),
    "short chunk": lambda store: os.truncate(chunk_of(store), 100),
    "missing array": lambda store: shutil.rmtree(chunk_of(store).parent),
    "bad metadata": lambda store: chunk_of(store).with_name("zarr.json").write_text("{}"),
    "flipped chunk": lambda store: flip(chunk_of(store)),
    "swapped chunk": lambda store: shutil.copy(
        max(store.glob("weights.zarr/*/c.*"), key=chunk_of(store).__ne__), chunk_of(store)
    ),
    "flipped graph": lambda store: flip(document(store)),
    "empty graph": lambda store: os.truncate(document(store), 0),
    "missing graph": lambda store: document(store).unlink(),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_check_finds_damage_and_force_repairs_it(kind, zoo, store):
    convert(zoo, store)
    DAMAGE[kind](store)
    deep = ["--read-data"] if kind in ("flipped chunk", "swapped chunk") else []
    (problem,) = cli_json("check", store, *deep, status=1)["problems"]
    assert problem["models"] == ["a.onnx@1"]
    assert convert(zoo, store, force=True).ok
    assert "no damage" in cli("check", store, "--read-data").stdout
    assert_head(store, "a.onnx", 1)


def test_exporting_a_damaged_model_fails_it_alone_and_leaves_no_part(zoo, store, tmp_path):
    convert(zoo, store)
    chunk_of(store).unlink()
    result = zooport.export(store, tmp_path / "out")
    assert statuses(result) == {"a.onnx": "failed", "vision/b.onnx": "exported"}
    assert "c.0.0.0.0 is missing" in result.failed[0].error
    assert sorted(os.listdir(tmp_path / "out")) == [".zooport-export.json", "vision"]


def test_a_newer_store_is_refused_by_name(zoo, store):
    convert(zoo, store)
    marker = store / "store.yaml"
    marker.write_text(marker.read_text().replace("zooport_store: 1", "zooport_store: 99"))
    for command in (["ls", store], ["convert", zoo, store], ["gc", store]):
        assert "has store format 99" in cli(*command, status=1).stderr


@pytest.mark.parametrize("options", [{"force": True}, {"skip_rule": "fuse_gelu"}])
def test_another_way_to_the_same_result_does_not_undo_a_rollback(options, three_nights, zoo, store):
    cli("rollback", store, "a.onnx")
    assert convert(zoo, store, **options).ok
    assert_head(store, "a.onnx", 11)
    (model,) = convert(zoo / "a.onnx", store, passes="none").models
    assert model.warnings == ["this undoes its rollback, because its settings have changed"]
    assert "both" in cli("rollback", store, "a.onnx@1", "a.onnx@2", status=2).stderr


def test_keep_days_counts_from_when_a_version_was_replaced(three_nights, store):
    for number in (1, 2):
        os.utime(document(store, f"a.onnx@{number}"), (0, 0))
    cli("gc", store, "--keep-days", 30)
    assert numbers(store)["a.onnx"] == [2, 3]


def test_gc_keeps_the_weights_of_a_graph_that_has_gone_missing(three_nights, store):
    document(store).unlink()
    assert "nothing was removed" in cli("gc", store, status=1).stderr


def test_a_damaged_tag_costs_only_itself(three_nights, store):
    cli("tag", store, "prod")
    (store / "tags" / "other.yaml").write_text("junk")
    assert zooport.open_store(store).load("a.onnx@prod").info.tags == ["prod"]
    assert "other.yaml is damaged" in cli("check", store, status=1).stdout
