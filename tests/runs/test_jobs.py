"""A job file: several sources and variants in one run."""

import shutil

import pytest

import zooport
from tests.support.zoos import cli, cli_json, numbers, save_convnet, statuses
from zooport_codecs.storage import Location
from zooport_codecs.store import records

pytestmark = pytest.mark.usefixtures("in_process")

JOB = """
store: store
verify: off
sources:
  - zoo
  - {url: extra, prefix: team/x}
variants:
  server: {target: {onnx: 21}}
  phone: {dim: {batch: 1}, include: ["vision/*", "team/*"]}
overrides:
  c.onnx: {passes: none}
"""


@pytest.fixture
def job(zoo, tmp_path):
    save_convnet(tmp_path / "extra" / "c.onnx", seed=3)
    (tmp_path / "job.yaml").write_text(JOB)
    return tmp_path / "job.yaml"


def test_every_source_is_converted_for_every_variant_in_one_run(job, store):
    run = cli_json("convert", "--config", job)
    rows = [(m["name"], m["variant"], m["format_version"], m["nodes_after"]) for m in run["models"]]
    assert rows == [
        ("phone/team/x/c.onnx", "phone", "17", 5),
        ("phone/vision/b.onnx", "phone", "17", 3),
        ("server/a.onnx", "server", "21", 3),
        ("server/team/x/c.onnx", "server", "21", 5),
        ("server/vision/b.onnx", "server", "21", 3),
    ]
    assert run["passed_over_files"] == {"labels.txt": "it is not a model"}
    assert records.run_ids(Location.of(store).open()) == [run["id"]]
    models = zooport.open_store(store)
    assert models.load("phone/vision/b.onnx").graph.inputs[0].shape[0] == 1
    assert models.load("server/vision/b.onnx").graph.inputs[0].shape[0] == "batch"

    again = zooport.convert(config=job)
    assert (set(statuses(again).values()), again.left_source) == ({"unchanged"}, [])


def test_a_change_to_one_variant_redoes_only_that(job):
    zooport.convert(config=job)
    job.write_text(JOB.replace("batch: 1", "batch: 2"))
    redone = [m.name for m in zooport.convert(config=job).models if m.published]
    assert redone == ["phone/team/x/c.onnx", "phone/vision/b.onnx"]


def test_the_jobs_prefix_comes_first_and_flags_win(job, store):
    cli("convert", "--config", job, "--prefix=night", "--target=onnx=19", "--include=a.onnx")
    (info,) = zooport.open_store(store).ls()
    assert (info.name, info.header.format_version) == ("night/server/a.onnx", "19")


def test_a_source_that_cannot_be_listed_fails_by_name_and_the_others_go_on(job, store, tmp_path):
    shutil.rmtree(tmp_path / "extra")
    run = cli_json("convert", "--config", job, "--fail-on=new", status=3)
    (failure,) = [model for model in run["models"] if model["error"]]
    assert (failure["name"], failure["error_kind"]) == (str(tmp_path / "extra"), "not_found")
    assert len(numbers(store)) == 3
    cli("check", store)
    cli("report", store, tmp_path / "report.html")


def test_two_sources_cannot_share_a_name(zoo, store, tmp_path):
    save_convnet(tmp_path / "other" / "a.onnx", seed=9)
    run = zooport.convert(store=store, sources=[zoo, tmp_path / "other"], verify="off")
    (failure,) = run.failed
    assert failure.error_kind == "name_taken"
    assert f"to keep {tmp_path / 'other' / 'a.onnx'}, give its source a prefix" in failure.error
    assert zooport.open_store(store).load("a.onnx").info.header.source == str(zoo / "a.onnx")


def test_fail_on_new_passes_once_only_known_failures_remain(zoo, store):
    (zoo / "bad.onnx").write_bytes(b"garbage")
    command = ["convert", zoo, store, "--verify=off"]
    cli(*command, "--fail-on=new", status=3)
    assert "1 known" in cli(*command, "--fail-on=new").stdout
    cli(*command, status=3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sources: zoo", "needs SOURCE and STORE"),
        ("sources: [{prefix: p}]", "sources.0.url: Field required"),
        ("sources: [{url: zoo, passes: none}]", "belongs under overrides or variants"),
        ("sources: [{url: zoo, prefix: ../up}]", "plain relative path"),
        ("variants: {a/b: {}}", "one word"),
        ("variants: {a: {workers: 2}}", "belongs at the top level"),
        ("variants: {a: {target: {onx: 21}}}", "did you mean 'onnx'"),
    ],
)
def test_a_wrong_job_file_is_a_usage_error(text, message, tmp_path):
    (tmp_path / "job.yaml").write_text(text)
    assert message in cli("convert", "--config", tmp_path / "job.yaml", status=2).stderr


def test_labels_are_recorded_and_a_new_one_makes_a_version(zoo, store):
    cli("convert", zoo, store, "--verify=off", "--files=*.txt", "--label=owner=vision")
    assert {info.header.labels["owner"] for info in zooport.open_store(store).ls()} == {"vision"}
    cli("convert", zoo, store, "--verify=off", "--include=a.onnx", "--label=owner=search")
    assert [i.header.labels for i in zooport.open_store(store).log("a.onnx")].count(
        {"owner": "search"}
    ) == 1
