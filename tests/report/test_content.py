"""Which run is reported, where the page goes, and what it is told."""

import json
import re

import fsspec
import pytest

import zooport
from tests.support.zoos import cli, cli_json, opened, save_convnet
from zooport.report.changes import changes
from zooport.report.content import content
from zooport.report.remedies import remedy
from zooport.results import ModelResult, RunResult
from zooport.verify import Verdict
from zooport.verify.onnx import OnnxVerifier
from zooport.verify.reasons import Reason
from zooport_codecs.errors import ErrorKind
from zooport_codecs.store import records

pytestmark = pytest.mark.usefixtures("in_process")
QUICK = ("--verify", "off")


def data_in(html):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', html)[1])


def reported(store, *args):
    page = store.with_name("page.html")
    cli("report", store, page, *args)
    return data_in(page.read_text("utf-8"))


def test_two_nights(zoo, store):
    save_convnet(zoo / "old.onnx")
    whole = save_convnet(zoo / "mended.onnx").read_bytes()
    for name in ("mended.onnx", "broken.onnx"):
        (zoo / name).write_bytes(whole[:999])
    first = cli_json("convert", zoo, store, *QUICK, status=3)["id"]
    (zoo / "old.onnx").rename(zoo / "new.onnx")
    (zoo / "mended.onnx").write_bytes(whole)
    save_convnet(zoo / "a.onnx", seed=7)
    (zoo / "vision" / "b.onnx.data").unlink()
    second = cli_json("convert", zoo, store, *QUICK, status=3)["id"]

    data = reported(store)
    assert (data["id"], data["before"]["id"], data["left_source"]) == (second, first, ["old.onnx"])
    assert [(change["kind"], change["name"]) for change in data["changes"]] == [
        ("now fails", "vision/b.onnx"),
        ("fixed", "mended.onnx"),
        ("new", "new.onnx"),
        ("changed", "a.onnx"),
        ("absent", "old.onnx"),
    ]
    known, new = (model for model in data["models"] if model["status"] == "failed")
    assert known["known_failure"] and "export the file again" in known["remedy"]
    assert "known_failure" not in new and "missing file" in new["remedy"]
    assert not new["error"].startswith("vision/")
    assert reported(store, "--run", "last")["id"] == second
    assert reported(store, "--run", first)["before"] is None


def test_the_run_before_has_the_same_command_source_and_prefix(zoo, store, tmp_path):
    first, damaged = (cli_json("convert", zoo, store, *QUICK)["id"] for _ in range(2))
    (store / "runs" / f"{damaged}.json").write_text("{")
    cli("convert", zoo, store, *QUICK, "--prefix", "copy")
    cli("convert", save_convnet(tmp_path / "other" / "c.onnx").parent, store, *QUICK)
    cli("migrate", store, "--target", "onnx=17", *QUICK)
    migration = reported(store)
    assert (migration["command"], migration["before"]) == ("migrate", None)
    assert {(m["nodes_before"], m["nodes_after"]) for m in migration["models"]} == {(3, 3)}

    cli("convert", zoo, store, *QUICK)
    data = reported(store)
    assert (data["before"]["id"], data["changes"]) == (first, [])


def test_a_page_goes_to_a_url_or_a_new_folder(zoo, store, tmp_path):
    run = cli_json("convert", zoo, store, *QUICK)["id"]
    assert cli_json("report", store, tmp_path / "new" / "page.html")["run"] == run
    cli("report", store, "memory://reports/page.html")
    memory = fsspec.filesystem("memory")
    assert memory.cat("reports/page.html") == (tmp_path / "new" / "page.html").read_bytes()
    memory.rm("reports", recursive=True)


def test_runs_that_cannot_be_reported(zoo, store, tmp_path):
    run, page = cli_json("convert", zoo, store, *QUICK)["id"], tmp_path / "page.html"
    assert f"did you mean {run!r}" in cli("report", store, page, "--run", run[:-1], status=1).stderr
    assert "cannot write" in cli("report", store, zoo, status=1).stderr
    tagging = cli_json("tag", store, "prod")["id"]
    assert "is a run of tag" in cli("report", store, page, "--run", tagging, status=2).stderr
    folder = opened(store).folder
    records.write_run(folder, records.read_run(folder, run) | {"models": [{"name": "a"}]})
    assert "is damaged: models.0.format" in cli("report", store, page, status=1).stderr
    (store / "runs" / f"{run}.json").unlink()
    assert "no record of a convert or migrate" in cli("report", store, page, status=1).stderr
    assert not page.exists()


def test_a_record_from_a_later_release(zoo, store):
    record = cli_json("convert", zoo, store, *QUICK)
    record["cost"] = record["models"][0]["cost"] = 1
    records.write_run(opened(store).folder, record)
    assert len(reported(store)["models"]) == 2


def test_a_bundle_reports_its_translated_nets(zoo, store):
    cli("convert", zoo / "vision", store, *QUICK, "--bundle=.", "--to=tflite", "--dim=batch=1")
    (bundle,) = reported(store)["models"]
    assert bundle["nets"] == {
        "b.tflite": {"format": "tflite", "source_format": "onnx", "quantization": {}}
    }


def run_of(*models, error=None):
    return RunResult("id", "convert", "", "", models=list(models), error=error)


def test_what_changed_in_a_model():
    old = ModelResult("m", "onnx", "converted", version="1", format_version="17", nodes_after=1200)
    new = ModelResult("m", "onnx", "converted", version="2", format_version="21", nodes_after=900)
    new.published, new.reason, new.dropped_rules = True, "--force", {"fold": "is wrong"}
    (change,) = changes(run_of(old), run_of(new))
    assert change["detail"] == "--force; onnx 17 → 21; nodes 1,200 → 900; now drops fold"


def test_a_run_that_stopped_early_misses_nothing():
    old = run_of(ModelResult("m", "onnx", "converted"))
    assert changes(old, run_of(error="the disk is full")) == []
    assert changes(old, run_of())[0]["kind"] == "absent"


def test_every_kind_of_error_has_a_remedy_of_its_own():
    assert len({remedy(kind) for kind in ErrorKind}) == len(ErrorKind)
    assert remedy(None) == remedy("of a later release") == remedy(ErrorKind.OTHER)


def test_real_failures_get_the_right_remedies(zoo, store, in_process, monkeypatch):
    monkeypatch.setattr(
        OnnxVerifier, "check", lambda *_: Verdict("mismatch", Reason.OUTPUTS_DIFFER)
    )
    (zoo / "vision" / "b.onnx.data").unlink()
    (zoo / "cut.onnx").write_bytes((zoo / "a.onnx").read_bytes()[:200])
    (zoo / "lfs.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    run = zooport.convert(zoo, store, target={"onnx": 21})
    remedies = {row["name"]: row["remedy"] for row in content(run, None)["models"]}
    assert "The result was not stored" in remedies["a.onnx"]
    assert "Copy or export the file again" in remedies["cut.onnx"]
    assert "git lfs pull" in remedies["lfs.onnx"]
    assert "Put the missing file" in remedies["vision/b.onnx"]
