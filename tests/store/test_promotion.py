"""A tag's history: promoting, comparing, moving back, and what `gc` keeps for that."""

import os
import subprocess
import sys
import time

import pytest
import yaml

import zooport
from tests.store.simulation import weights_file
from tests.support.zoos import assert_sound, cli, cli_json, numbers, opened
from zooport_codecs.store import layout

pytestmark = pytest.mark.usefixtures("in_process")

A, B = "a.safetensors", "team/b.safetensors"


@pytest.fixture
def night(tmp_path, store):
    """Gives a function that publishes a new version of each of the named models."""
    labels = iter(range(1000))

    def night(*names, **options):
        for name in names:
            path = tmp_path / "source" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(weights_file(["shared", next(labels)]))
        assert zooport.convert(tmp_path / "source", store, **options).ok

    return night


def tagged(store, tag="prod"):
    return {name: version.number for name, version in opened(store).tags.read(tag).items()}


@pytest.fixture
def moves(night, store):
    """The ids of three runs that took `prod` through the versions 1, 2 and 3 of both models."""
    runs = []
    for _ in range(3):
        night(A, B)
        runs.append(zooport.tag(store, "prod").id)
    return runs


def test_promotion_takes_the_other_tags_versions_and_says_what_moves(night, store):
    night(A, B)
    cli("tag", store, "prod")
    night(A)
    cli("tag", store, "staging")
    night(A, B)
    before = sorted(store.rglob("*"))
    plan = cli("tag", store, "prod", "--from", "staging", "--dry-run").stdout
    assert plan.splitlines() == [f"{A}: 1 -> 2", "Would tag 2 models as prod, with 1 change"]
    assert (tagged(store), sorted(store.rglob("*"))) == ({A: 1, B: 1}, before)

    difference = cli_json("diff", store, "@prod", "@staging")
    assert [change["name"] for change in difference["changes"]] == [A]
    assert len(difference["details"][A]["weights"]["changed"]) == 1
    assert f"{A}@1 -> {A}@2" in cli("diff", store, "@prod", "@staging").stdout
    cli("tag", store, "prod", "--from", "staging")
    assert tagged(store) == {A: 2, B: 1}
    assert zooport.diff(store, "@prod", "@staging").identical
    assert len(zooport.diff(store, "@prod").changes) == 2
    assert "a tag with a tag" in cli("diff", store, "@prod", A, status=2).stderr
    assert "has no tag 'stagin'" in cli("tag", store, "prod", "--from=stagin", status=1).stderr


def test_a_promotion_can_be_of_some_models(night, store):
    night(A, B)
    cli("tag", store, "prod")
    night(A, B)
    cli("tag", store, "staging", B)
    cli("tag", store, "prod", "--from=staging", "--prefix=team", "--gate")
    assert tagged(store) == {A: 1, B: 2}
    refusal = cli("tag", store, "prod", "--from=staging", "--gate", status=1)
    assert f"{A}: it leaves the tag" in refusal.stderr
    cli("tag", store, "prod", "--from=staging")
    assert tagged(store) == {B: 2}
    cli("rollback", store, "--tag=prod")
    assert tagged(store) == {A: 1, B: 2}


def test_each_rollback_goes_one_move_further_back(moves, store):
    zooport.tag(store, "prod")  # which moves nothing, and so is no move
    for number in (2, 1):
        cli("rollback", store, "--tag", "prod")
        assert tagged(store) == {A: number, B: number}
    assert "no earlier value" in cli("rollback", store, "--tag", "prod", status=1).stderr
    assert numbers(store) == {A: [1, 2, 3], B: [1, 2, 3]}

    log = cli_json("log", store, "--tag", "prod")["moves"]
    assert [move["undoes"] or move["run"] for move in log] == [*moves[1:], *moves[::-1]]
    assert f"undoes {moves[1]}\n  {A}: 2 -> 1" in cli("log", store, "--tag", "prod").stdout
    assert B not in cli("log", store, A, "--tag", "prod").stdout
    assert len(yaml.safe_load((store / "tags" / "prod.yaml").read_text())["moves"]) == 5

    cli("rollback", store, "--run", log[0]["run"])  # a rollback can be undone too
    assert tagged(store) == {A: 2, B: 2}
    assert zooport.rollback(store, tag="prod").undoes == moves[1]


def test_each_team_rolls_back_its_own_part(moves, store):
    cli("rollback", store, "--tag=prod", "--prefix=team")
    cli("rollback", store, "--tag=prod", "team/*")
    assert tagged(store) == {A: 3, B: 1}
    cli("rollback", store, "--tag=prod")
    assert tagged(store) == {A: 2, B: 1}


def test_a_name_does_not_roll_back_its_namesake_in_a_folder(night, store):
    for _ in range(2):
        night(A, f"team/{A}")
        cli("tag", store, "prod")
    cli("rollback", store, "--tag=prod", A)
    assert tagged(store) == {A: 1, f"team/{A}": 2}


def test_an_empty_list_of_models_does_not_mean_all(moves, store, tmp_path):
    for call in (
        lambda: zooport.tag(store, "other", []),
        lambda: zooport.tag(store, "prod", [], delete=True),
        lambda: zooport.rollback(store, [], tag="prod"),
        lambda: zooport.copy(store, tmp_path / "copy", []),
    ):
        with pytest.raises(zooport.UsageError, match="is empty"):
            call()


def test_removals_cannot_be_undone(moves, store):
    for run in (zooport.gc(store, keep_last=1).id, cli_json("rm", store, B, "--force")["id"]):
        assert "cannot be undone" in cli("rollback", store, "--run", run, status=1).stderr


def test_a_tags_run_is_undone_by_its_id_where_nothing_has_moved_since(moves, store):
    cli("tag", store, "prod", f"{B}@1")
    result = zooport.rollback(store, run=moves[2])
    assert tagged(store) == {A: 2, B: 1}
    assert [skipped.name for skipped in result.skipped] == [B]
    assert "nothing is left to undo" in cli("rollback", store, "--run", moves[2], status=1).stderr
    idle = zooport.tag(store, "prod", f"{B}@1").id
    assert "no tag's history" in cli("rollback", store, "--run", idle, status=1).stderr
    assert "has no run" in cli("rollback", store, "--run", f"{idle}0", status=1).stderr

    deletion = zooport.tag(store, "prod", delete=True)
    cli("rollback", store, "--run", deletion.id)
    assert tagged(store) == {A: 2, B: 1}


def test_gc_keeps_the_previous_value_and_those_within_the_days(moves, night, store, monkeypatch):
    night(A, B)
    for path in store.glob("models/**/*.yaml"):
        os.utime(path, (0, 0))
    assert zooport.gc(store, keep_last=1, keep_days=1).models == []
    in_two_days = time.time() + 2 * 86400
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: in_two_days)
        assert len(zooport.gc(store, keep_days=1, dry_run=True).models) == 2
    zooport.gc(store, keep_last=1)
    assert numbers(store) == {A: [2, 3, 4], B: [2, 3, 4]}

    cli("rollback", store, "--tag=prod")
    zooport.gc(store, keep_last=1)
    assert (tagged(store), numbers(store)[A]) == ({A: 2, B: 2}, [2, 3, 4])
    assert f"{A}@1 has been removed" in cli("rollback", store, "--tag=prod", status=1).stderr
    assert tagged(store) == {A: 2, B: 2}
    assert_sound(store)


def test_a_removed_model_does_not_block_the_way_back(moves, store):
    cli("rm", store, B, "--force")
    cli("rollback", store, "--tag=prod")
    assert tagged(store) == {A: 2}


def test_the_format_is_raised_only_when_a_tag_lets_go_of_a_version(night, store):
    night(A, B)
    cli("tag", store, "prod", A)
    cli("tag", store, "prod")
    cli("tag", store, "staging", "--from=prod")
    cli("tag", store, "staging", "--delete")
    cli("rm", store, B, "--force")
    night(A)
    cli("tag", store, "prod", "--dry-run")
    assert layout.format_version(opened(store).folder) == 1
    cli("tag", store, "prod")
    assert layout.format_version(opened(store).folder) == 2


@pytest.mark.parametrize("options", [{"bundle": "team"}, {"label": {"owner": "search"}}])
def test_the_format_is_raised_for_header_fields_that_the_first_release_drops(options, night, store):
    night(A)
    assert layout.format_version(opened(store).folder) == 1
    night(B, **options)
    assert layout.format_version(opened(store).folder) == 2


def test_globs_choose_the_models_to_roll_back(night, store):
    night(A, B)
    night(A, B, "team/new.safetensors")
    result = zooport.rollback(store, "team/*")
    assert [model.name for model in result.models] == [B]
    assert [skipped.name for skipped in result.skipped] == ["team/new.safetensors"]
    assert "has no model" in cli("rollback", store, "other/*", status=1).stderr
    cli("rollback", store, status=2)
    cli("rollback", store, "--tag=prod", "--run=last", status=2)


def test_labels_are_found_and_outlast_a_migration_and_a_rollback(zoo, store):
    def found(*labels):
        flags = [f"--label={label}" for label in labels]
        return [(m["name"], m["number"]) for m in cli_json("ls", store, *flags)["models"]]

    options = {"verify": "off", "label": {"owner": "search"}}
    zooport.convert(zoo, store, overrides={"a.onnx": {"label": {"gpu": "a=10"}}}, **options)
    assert found("owner=search", "gpu=a=10") == [("a.onnx", 1)]
    assert found("owner=other") == []
    assert zooport.migrate(store, target={"onnx": 21}, verify="off").ok
    assert found("owner=search") == [("a.onnx", 2), ("vision/b.onnx", 2)]
    zooport.rollback(store, "a.onnx")
    assert found("gpu=a=10") == [("a.onnx", 3)]
    cli("ls", store, "--label=owner", status=2)


def test_python_refuses_limits_that_would_keep_nothing(moves, store):
    for limit in ({"keep_last": 0}, {"keep_days": -1}, {"keep_days": float("nan")}):
        with pytest.raises(zooport.UsageError):
            zooport.gc(store, **limit)


def test_upkeep_imports_no_dask(moves, store, tmp_path):
    program = (
        "import sys, zooport\n"
        "zooport.rollback(sys.argv[1], tag='prod'), zooport.tag(sys.argv[1], 'prod', gate=True)\n"
        "zooport.copy(*sys.argv[1:]), zooport.diff(sys.argv[1], '@prod'), zooport.gc(sys.argv[1])\n"
        "assert 'dask' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, store, tmp_path / "copy"], check=True)
