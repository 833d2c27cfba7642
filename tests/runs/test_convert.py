"""What a night does, and does not do."""

import os
import shutil
import unicodedata
from types import SimpleNamespace

import pytest
from blake3 import blake3

import zooport
from tests.support import misbehaving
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
    visible_files,
)
from zooport.run.execute import executor
from zooport.run.incremental import cache, decide
from zooport.run.model import write
from zooport_codecs.formats.source import SourceFile
from zooport_codecs.plugins import plugins
from zooport_codecs.storage.local import LocalFolder

pytestmark = pytest.mark.usefixtures("in_process")

A, B = "a.onnx", "vision/b.onnx"


def convert(zoo, store, **options):
    return zooport.convert(zoo, store, **{"verify": "off", **options})


def redone(zoo, store, **options):
    result = convert(zoo, store, **options)
    assert result.ok
    return {model.name: model.reason for model in result.models if model.status == "converted"}


def test_the_main_job(zoo, store, tmp_path):
    result = cli_json("convert", zoo, store)
    assert result["passed_over"] == 1
    expected = {"format": "onnx", "status": "converted", "error": None, "verification": "passed"}
    expected |= {"name": A, "nodes_before": 5, "nodes_after": 3}
    assert {key: result["models"][0][key] for key in expected} == expected
    assert result["models"][0]["rules"]["fold_batch_norm"] == 1
    cli("export", store, tmp_path / "out")
    assert visible_files(tmp_path / "out") == [A, B]
    assert_computes(tmp_path / "out" / A, seed=1)
    assert_computes(tmp_path / "out" / B, seed=2)
    header = zooport.open_store(store).load(A).info.header
    assert header.source_digest == f"blake3:{blake3((zoo / A).read_bytes()).hexdigest()}"


def test_equal_input_gives_equal_graph_bytes(zoo, tmp_path):
    bodies = []
    for store in (tmp_path / "one", tmp_path / "two"):
        convert(zoo, store)
        bodies.append([opened(store).document(v)[1] for v in opened(store).current().values()])
    assert bodies[0] == bodies[1]


def test_a_quiet_night_reads_no_model_and_starts_nothing(zoo, store, monkeypatch):
    first = convert(zoo, store)
    read, real = [], LocalFolder._read
    monkeypatch.setattr(
        LocalFolder, "_read", lambda s, k, *a: read.append(s.url_of(k)) or real(s, k, *a)
    )
    monkeypatch.setattr(executor, "Executor", None)
    second = convert(zoo, store)
    assert statuses(second) == {A: "unchanged", B: "unchanged"}
    assert second.passed_over == 1
    assert [m.nodes_after for m in second.models] == [m.nodes_after for m in first.models]
    assert not [url for url in read if str(zoo) in url or "/models/" in url]


def test_only_the_changed_model_and_tensor_are_written(zoo, store):
    convert(zoo, store)
    before, main = arrays(store), (zoo / B).read_bytes()
    save_convnet(zoo.parent / "other" / "b.onnx", seed=2, head_seed=9, external=True)
    shutil.copy(zoo.parent / "other" / "b.onnx.data", zoo / "vision")
    assert (zoo / B).read_bytes() == main
    assert redone(zoo, store) == {B: "its content has changed"}
    assert len(arrays(store) - before) == 1


def test_an_edit_that_hides_its_time_is_noticed(zoo, store):
    convert(zoo, store)
    status = (zoo / A).stat()
    save_convnet(zoo / A, seed=5)
    os.utime(zoo / A, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert list(redone(zoo, store)) == [A]


@pytest.mark.parametrize("event", ["touch", "download", "lose the cache", "spoil the cache"])
def test_the_same_content_makes_no_new_version(event, zoo, store):
    convert(zoo, store)
    if event == "touch":
        (zoo / A).touch()
    elif event == "download":
        os.replace(shutil.copy(zoo / A, zoo.parent), zoo / A)
    else:
        (path,) = (store / "cache").iterdir()
        path.unlink() if event == "lose the cache" else path.write_text('{"memos": ')
    assert redone(zoo, store, dry_run=True) == redone(zoo, store) == {}
    assert numbers(store) == {A: [1], B: [1]}


def test_only_settings_that_bear_on_a_model_redo_it(zoo, store):
    convert(zoo, store)
    assert redone(zoo, store, skip_rule="fuse_same_padding") == {}  # a rule for TFLite
    assert redone(zoo, store, workers=1, target={"tosa": "1.0"}, verify_dims={"batch": 2}) == {}
    overrides = {"vision/*": {"passes": "none"}}
    assert redone(zoo, store, overrides=overrides) == {B: "its settings have changed"}


def test_a_dry_run_says_why_and_changes_nothing(zoo, store):
    assert redone(zoo, store, dry_run=True) == {A: "new", B: "new"}
    assert not store.exists()
    convert(zoo, store)
    save_convnet(zoo / A, seed=7)
    before = {path: path.stat().st_mtime_ns for path in store.rglob("*")}
    out = cli("convert", zoo, store, "--verify=off", "--dry-run").stdout
    assert "would convert a.onnx: its content has changed" in out
    assert {path: path.stat().st_mtime_ns for path in store.rglob("*")} == before


def test_force_redoes_but_publishes_only_a_difference(zoo, store):
    convert(zoo, store)
    assert redone(zoo, store, force=True) == dict.fromkeys([A, B], "--force was given")
    assert numbers(store) == {A: [1], B: [1]}


def add_rules(monkeypatch, pass_set):
    monkeypatch.setitem(
        plugins("passes"), "onnx.default.test", SimpleNamespace(load=lambda: pass_set)
    )


def test_a_new_converter_redoes_all_but_rollbacks_and_migrations(zoo, store, monkeypatch):
    def upgrade(version):
        for module in (cache, decide, write):
            monkeypatch.setattr(module, "__version__", version)

    save_convnet(zoo / "c.onnx", seed=3)
    convert(zoo, store, passes="none", include=B)
    convert(zoo, store)
    cli("rollback", store, B)
    assert zooport.migrate(store, target={"onnx": 18}, include="c.onnx", verify="off").ok
    upgrade("9.0")
    assert redone(zoo, store) == {}
    upgrade("9.1")
    add_rules(monkeypatch, misbehaving.WRONG)
    assert redone(zoo, store) == {A: "zooport has changed"}
    assert numbers(store) == {A: [1, 2], "c.onnx": [1, 2], B: [1, 2, 3]}


@pytest.mark.parametrize(
    ("rules", "name", "why"),
    [
        (misbehaving.WRONG, "drop_relu", "changed the outputs"),
        (misbehaving.CRASHING, "trip_over_relu", "ZeroDivisionError"),
    ],
)
def test_a_faulty_rule_is_found_and_left_out(rules, name, why, zoo, store, monkeypatch):
    add_rules(monkeypatch, rules)
    result = cli("convert", zoo / A, store)
    assert f"a.onnx: left out the rule {name}" in result.stderr
    model = zooport.open_store(store).load(A)
    header = model.info.header
    assert list(header.dropped_rules) == [name]
    assert why in header.dropped_rules[name]
    assert (header.nodes, header.verification["outcome"]) == (3, "passed")
    assert_computes(model.save(zoo.parent / "out.onnx")[0], seed=1)


def test_a_model_that_cannot_be_run_is_skipped_or_under_require_failed(zoo, store):
    (zoo / A).write_bytes((zoo / A).read_bytes().replace(b"Relu", b"Oops"))
    out = cli("convert", zoo, store).stdout
    assert "Verification: 1 passed, 1 skipped (" in out
    assert [m["name"] for m in cli_json("ls", store, "--unverified")["models"]] == [A]
    (failure,) = convert(zoo, store, verify="require").failed
    assert failure.error.startswith("a.onnx: verification is required, but")


def test_a_failure_is_remembered_until_its_inputs_change(zoo, store):
    def known(**options):
        return [model.known_failure for model in convert(zoo, store, **options).failed]

    data = (zoo / "vision" / "b.onnx.data").rename(zoo.parent / "away")
    assert (known(), known(), known(retry_failed=True)) == ([False], [True], [False])
    assert (
        "1 failed (0 new, 1 known)" in cli("convert", zoo, store, "--verify=off", status=3).stdout
    )
    assert known(passes="none") == [False]
    data.rename(zoo / "vision" / "b.onnx.data")
    assert known(passes="none") == []


def test_a_broken_source_keeps_its_last_version(zoo, store):
    convert(zoo, store)
    good = (zoo / A).read_bytes()
    (zoo / A).write_bytes(good[:100])
    assert statuses(convert(zoo, store)) == {A: "failed", B: "unchanged"}
    (zoo / A).write_bytes(good)
    assert redone(zoo, store) == {}


def test_a_file_that_changes_while_it_is_read_is_not_published(zoo, store, monkeypatch):
    os.utime(zoo / A, (0, 0))  # or both writes could fall in one tick of the filesystem's clock
    real = SourceFile.digest
    with monkeypatch.context() as patch:
        patch.setattr(SourceFile, "digest", lambda f: (real(f), save_convnet(zoo / A, seed=8))[0])
        (failure,) = convert(zoo / A, store).failed
    assert "changed while it was being read" in failure.error
    assert numbers(store) == {}
    assert list(redone(zoo / A, store)) == [A]


def test_a_model_that_left_stays_and_is_reported(zoo, store, tmp_path):
    convert(zoo, store)
    convert(save_convnet(tmp_path / "elsewhere" / "c.onnx"), store)
    (zoo / A).unlink()
    for _ in range(2):
        assert convert(zoo, store).left_source == convert(zoo, store).left_source == [A]
        shutil.rmtree(store / "cache")
    assert convert(zoo, store, include="vision").left_source == []
    assert A in numbers(store)


def test_another_source_needs_a_prefix_or_adopt(zoo, store, tmp_path):
    convert(zoo, store)
    moved = shutil.copytree(zoo, tmp_path / "moved")
    save_convnet(moved / A, seed=6)
    result = convert(moved, store)
    assert statuses(result) == {A: "failed", B: "unchanged"}
    assert f"came from {zoo / A}" in result.failed[0].error
    assert list(redone(moved, store, prefix="team/")) == [f"team/{A}", f"team/{B}"]
    assert list(redone(moved, store, adopt=True)) == [A]
    assert zooport.migrate(store, target={"onnx": 18}, verify="off").ok
    save_convnet(moved / B, seed=6)
    assert list(redone(moved, store)) == [B]


def test_odd_names_work(tmp_path):
    names = ["a b/é #1 [x] 100%.ONNX", "at@2.onnx", "x*y?.onnx", "tab\t\x1b[31m.onnx"]
    zoo, store, out = (tmp_path / f"{name} [é] #%20" for name in ("zoo", "store", "out"))
    for name in names:
        save_convnet(zoo / name, external=True)
    assert "\x1b" not in cli("convert", zoo, store, "--verify=off").output + cli("ls", store).output
    for name in names:
        cli("export", store, out, name)
        assert_computes(out / name, seed=0)
    assert visible_files(out) == sorted(names)


def test_names_that_a_filesystem_could_confuse_are_refused(zoo, store):
    save_convnet(zoo / "é.onnx")
    convert(zoo, store)
    for name in ("A.onnx", unicodedata.normalize("NFD", "é.onnx"), os.fsdecode(b"\xff.onnx")):
        shutil.copy(zoo / A, zoo / name)
    errors = [model.error for model in convert(zoo, store).failed]
    assert ["differs from" in error for error in errors] == [True, True, False]
    assert "not valid UTF-8" in errors[2]
    assert len(numbers(store)) == 3


@pytest.mark.parametrize(
    ("source", "options", "names"),
    [
        ("vision/b.onnx", {}, ["b.onnx"]),
        ("*.onnx", {}, [A]),
        ("**/*.onnx", {}, [A, B]),
        ("v*/b.*", {}, [B]),
        ("", {"include": "b.onnx"}, [B]),
        ("", {"exclude": ["vision"]}, [A]),
        ("", {"include": "**/*.onnx", "prefix": "p"}, [f"p/{A}", f"p/{B}"]),
    ],
)
def test_choosing_models(source, options, names, zoo, store):
    assert list(redone(zoo / source, store, **options)) == names
    assert redone(zoo / source, store, **options) == {}


def test_hidden_files_link_loops_and_a_store_inside_are_left_out(zoo):
    save_convnet(zoo / ".git" / "old.onnx")
    (zoo / "vision" / "loop").symlink_to(zoo)
    for _ in range(2):
        result = convert(zoo, zoo / "store", files="*")
        assert list(statuses(result)) == [A, "labels.txt", B]


def test_nothing_to_convert_says_what_was_looked_for(zoo, store):
    assert "does not exist" in cli("convert", zoo / "typo", store, status=1).stderr
    assert "onnx (.onnx)" in cli("convert", zoo / "*.txt", store, status=1).stderr
    assert "leave none of the 2" in cli("convert", zoo, store, "--include=x", status=1).stderr
    assert not store.exists()


def test_a_folder_of_something_else_is_no_store(zoo, store):
    store.mkdir()
    (store / "thesis.tex").touch()
    assert "not empty either" in cli("convert", zoo, store, status=1).stderr
    assert os.listdir(store) == ["thesis.tex"]


def test_files_are_versioned_deduplicated_and_exported_exactly(zoo, store, tmp_path):
    contents = {"engine.plan": os.urandom(5000), "empty.txt": b"", "labels.txt": b"cat\r\n"}
    contents["vision/copy.plan"] = contents["engine.plan"]
    convert(zoo, store)
    before = arrays(store)
    for name, content in contents.items():
        (zoo / name).write_bytes(content)
    assert redone(zoo, store, files="*").keys() == contents.keys()
    assert len(arrays(store) - before) == 1
    assert redone(zoo, store, files="*") == {}
    (zoo / "labels.txt").write_bytes(b"dog")
    assert list(redone(zoo, store, files="*.txt")) == ["labels.txt"]
    cli("export", store, tmp_path / "out", "labels.txt@1", "*.plan", "empty.txt")
    assert {name: (tmp_path / "out" / name).read_bytes() for name in contents} == contents


def test_a_store_can_be_the_source(zoo, store, tmp_path):
    convert(zoo, store, passes="none", files="*.txt")
    copy, better = tmp_path / "copy", tmp_path / "better"
    assert list(redone(store, copy, passes="none")) == [A, "labels.txt", B]
    assert redone(store, copy, passes="none") == {}
    digests = [[m.header.graph_digest for m in zooport.open_store(s).ls()] for s in (store, copy)]
    assert digests[0] == digests[1]
    assert_sound(copy)
    first = convert(store, better, verify="auto").models[0]
    assert (first.nodes_after, first.verification) == (3, "passed")
    save_convnet(zoo / A, seed=4)
    convert(zoo, store, passes="none")
    assert list(redone(store, copy, passes="none")) == [A]


def test_wrong_names_are_usage_errors_before_anything_is_written(zoo, store):
    def error(*args):
        return cli("convert", zoo, store, *args, status=2).stderr

    assert "did you mean 'fold_batch_norm'" in error("--skip-rule", "fold_batchnorm")
    assert "did you mean 'onnx'" in error("--target", "onx=21")
    assert "999" in error("--target", "onnx=999")
    assert "named bacth; they have batch" in error("--dim", "bacth=1")
    assert "needs --weights-budget" in error("--weights", "int4")
    assert not store.exists()


def test_metrics_are_written_for_good_and_bad_nights(zoo, store, tmp_path):
    def samples():
        lines = (tmp_path / "zooport.prom").read_text().splitlines()
        pairs = [line.replace(labels, "").rsplit(" ", 1) for line in lines if line[0] != "#"]
        return {name: float(value) for name, value in pairs}

    labels = f'command="convert",store="{store}",prefix=""'
    (zoo / "bad.onnx").touch()
    convert(zoo, store, metrics=tmp_path / "zooport.prom")
    assert samples()['zooport_run_models{,status="converted"}'] == 2
    assert (samples()["zooport_run_new_failures{}"], samples()["zooport_run_success{}"]) == (1, 0)
    with pytest.raises(zooport.NotFoundError):
        convert(zoo / "typo", store, metrics=tmp_path / "zooport.prom")
    assert samples()["zooport_run_completed{}"] == 0


def test_side_files_are_never_taken_for_files_of_their_own(zoo, store):
    def files(**options):
        models = convert(zoo, store, files="*", **options).models
        return [model.name for model in models if model.format == "file"]

    assert files(dry_run=True) == files(include=A) == files() == ["labels.txt"]
    (zoo / B).write_bytes(b"broken tonight")
    assert files() == ["labels.txt"]
    result = zooport.export(store, zoo.parent / "out", include=A, files="*")
    assert list(statuses(result)) == [A, "labels.txt"]


def test_a_broken_model_does_not_make_its_dimension_unknown(zoo, store):
    (zoo / A).write_bytes((zoo / A).read_bytes().replace(b"batch", b"other"))
    convert(zoo, store, dim={"other": 1})
    (zoo / A).write_bytes(b"broken tonight")
    save_convnet(zoo / B, seed=5)
    assert statuses(convert(zoo, store, dim={"other": 1})) == {A: "failed", B: "converted"}


def test_an_unreadable_checkpoint_is_passed_over_or_stored_as_a_file(zoo, store, tmp_path):
    (zoo / "old.pt").write_bytes(b"not a checkpoint that we can read")
    for _ in range(2):
        result = convert(zoo, store)
        assert result.ok
        assert result.passed_over_files.keys() == {"labels.txt", "old.pt"}
        assert result.passed_over_files["old.pt"] != result.passed_over_files["labels.txt"]
    assert "--files" in cli("convert", zoo / "old.pt", tmp_path / "other", status=1).stderr
    models = convert(zoo, store, files="*.pt", include=A).models
    assert [(model.name, model.format) for model in models] == [(A, "onnx"), ("old.pt", "file")]
    assert redone(zoo, store, files="*.pt") == {}
