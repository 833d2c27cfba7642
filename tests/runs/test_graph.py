"""The Dask graph of a run, and how a worker shares out its memory."""

import subprocess
import sys
from dataclasses import dataclass

import dask.threaded
import pytest
from dask.utils import key_split

import zooport
from tests.support.checkpoints import save_checkpoint
from tests.support.zoos import assert_sound, cli, opened, save_convnet
from zooport.run.execute.graph import BATCH_TASKS, batches, build_graph
from zooport.run.execute.local import run_locally
from zooport.run.execute.worker import BASE_BYTES, Limits, Worker
from zooport.run.model import parts
from zooport.run.task import Job, Outcome, RunContext, Task
from zooport_codecs.storage import Location

RUN = RunContext("run", "", Location("/store"))
MB = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Fake(Task):
    stage = "fake"
    format: str = ""
    verified: bool = False

    @property
    def runs_the_model(self):
        return self.verified

    def run(self, run, resources, needed):
        return Outcome(self.result("converted"), value=[outcome.result.name for outcome in needed])


def job(name, size, needs=()):
    return Job(Fake(name=name, size=size), needs)


@pytest.fixture
def graphs(monkeypatch, in_process):
    """For each graph that Dask is given, the stage and the model of every key."""
    seen, real = [], dask.threaded.get

    def get(graph, keys, **options):
        seen.append(sorted((key_split(key), key[1]) for key in graph))
        return real(graph, keys, **options)

    monkeypatch.setattr(dask.threaded, "get", get)
    return seen


@pytest.fixture
def spreading(monkeypatch):
    monkeypatch.setattr(parts, "LARGE_BYTES", 4000)
    monkeypatch.setattr(parts, "PART_BYTES", 3000)


def test_the_largest_runs_first_whatever_its_name():
    sizes = {"a": 20 * MB, "b": 40 * MB, "c": 10 * MB, "d": 30 * MB}
    graph = build_graph(RUN, [job(name, size) for name, size in sizes.items()], slots=1)
    order = []
    run_locally(graph, Worker(Limits(MB, 1, 1, 60), None), lambda key, _: order.append(key[1]))
    assert order == ["b", "d", "a", "c"]


def test_small_tasks_travel_in_batches_that_shrink_towards_the_end():
    jobs = [job(f"{index:04}", 1000) for index in range(1000)] + [job("large", 9 * MB)]
    found = list(batches(jobs, slots=2))
    assert [job.task.name for job in found[0]] == ["large"]
    lengths = [len(batch) for batch in found[1:]]
    assert (sum(lengths), lengths[0], lengths[-8:]) == (1000, BATCH_TASKS, [1] * 8)
    assert lengths == sorted(lengths, reverse=True)


def test_a_task_gets_the_outcomes_that_it_needs_and_no_others():
    wholes = [job(name, 1, [job(f"{name}{i:02}", 1) for i in range(40)]) for name in "ab"]
    graph, got = build_graph(RUN, wholes, slots=1), {}
    worker = Worker(Limits(MB, 1, 1, 60), None)
    run_locally(graph, worker, lambda key, outcomes: got.update({key[1]: outcomes[0].value}))
    assert got == {name: [f"{name}{i:02}" for i in range(40)] for name in "ab"}
    assert len(graph.nodes) < 40


@pytest.mark.parametrize(
    ("size", "verified", "cap", "share"),
    [
        (4000, False, None, 2000),
        (100, True, None, 2000),
        (1000, True, None, BASE_BYTES // MB + 3000),
        (4000, True, None, 8000),
        (4000, True, 1000 * MB, 1000),
    ],
)
def test_a_task_gets_an_equal_share_or_what_its_runtime_needs(size, verified, cap, share):
    limits = Limits(8000 * MB, slots=4, threads=1, timeout=1, task_memory=cap)
    assert limits.share(Fake(name="", size=size * MB, verified=verified)) == share * MB


def test_each_command_hands_dask_one_graph(zoo, store, tmp_path, graphs):
    zooport.convert(zoo, store, verify="off")
    zooport.convert(zoo, store, verify="off")
    zooport.migrate(store, target={"onnx": 21}, verify="off")
    zooport.export(store, tmp_path / "out")
    cli("check", store)
    cli("check", store, "--read-data")
    stages = ("convert", "migrate", "export", "check")
    assert graphs == [[(stage, "a.onnx"), (stage, "vision/b.onnx")] for stage in stages]


@pytest.mark.slow
def test_a_quiet_night_imports_no_dask_and_no_runtime(zoo, store, in_process):
    zooport.convert(zoo, store, files="*")
    code = (
        "import sys, zooport; assert zooport.convert(*sys.argv[1:], files='*').ok;"
        "print(sorted({'dask', 'distributed', 'onnx', 'onnxruntime'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, zoo, store], text=True) == "[]\n"


def test_a_model_in_parts_is_stored_as_it_would_be_whole(tmp_path, graphs, spreading):
    save_checkpoint(tmp_path / "zoo" / "llm", shards=3)
    save_convnet(tmp_path / "zoo" / "net.onnx")
    spread = zooport.convert(tmp_path / "zoo", tmp_path / "spread")
    stages = [stage for stage, name in graphs[-1] if name == "net.onnx"]
    assert stages == ["prepare", "publish", "write", "write"]
    whole = zooport.convert(tmp_path / "zoo", tmp_path / "whole", workers=1)
    assert {stage for stage, _ in graphs[-1]} == {"convert"}

    def facts(run, store):
        bodies = [opened(store).document(v)[1] for v in opened(store).current().values()]
        return bodies, [(m.bytes_after, m.bytes_written, m.verification) for m in run.models]

    assert facts(spread, tmp_path / "spread") == facts(whole, tmp_path / "whole")
    assert_sound(tmp_path / "spread")
    (tmp_path / "zoo" / "net.onnx").touch()
    assert "2 unchanged" in cli("convert", tmp_path / "zoo", tmp_path / "spread").stdout


def test_a_source_that_changes_between_parts_is_not_published(
    tmp_path, store, in_process, spreading, monkeypatch
):
    save_checkpoint(tmp_path / "llm", shards=3)
    real = parts.write_weights

    def write_then_change(*args):
        monkeypatch.setattr(parts, "write_weights", real)
        weights = real(*args)
        save_checkpoint(tmp_path / "llm", shards=3, seed=1)
        return weights

    monkeypatch.setattr(parts, "write_weights", write_then_change)
    (failure,) = zooport.convert(tmp_path / "llm", store).failed
    assert failure.error_kind == "source_changed"
    assert not opened(store).current()
    assert zooport.convert(tmp_path / "llm", store).ok
