"""The whole graph on `distributed`: its keys, its priorities, and clusters that adapt."""

import os
import threading

import distributed
import pytest
from dask.utils import key_split

import zooport
from tests.support.checkpoints import save_checkpoint
from tests.support.servers import HOST
from tests.support.zoos import assert_sound, numbers, wait_for
from zooport.run.model import parts

pytestmark = pytest.mark.slow

LOOPBACK = {"host": HOST, "dashboard_address": f"{HOST}:0", "protocol": "tcp"}


class Recorder(distributed.SchedulerPlugin):
    """Runs in the scheduler of a LocalCluster, which is in this process."""

    def __init__(self):
        self.graphs, self.finished, self.most_workers = [], [], 0

    def update_graph(self, scheduler, *, tasks, **others):
        in_order = sorted(tasks, key=lambda key: scheduler.tasks[key].priority)
        self.graphs.append([(key_split(key), key[1]) for key in in_order])

    def transition(self, key, start, finish, *args, worker=None, **others):
        if (start, finish) == ("processing", "memory"):
            self.finished.append((key_split(key), worker))

    def add_worker(self, scheduler, worker):
        self.most_workers = max(self.most_workers, len(scheduler.workers))


def recorded(cluster):
    recorder = Recorder()
    cluster.scheduler.add_plugin(recorder)
    return recorder


def local_cluster(workers, **options):
    return distributed.LocalCluster(
        n_workers=workers, threads_per_worker=1, memory_limit="2GB", **LOOPBACK, **options
    )


def test_an_adaptive_cluster_grows_from_zero_and_shrinks_again(store, tmp_path):
    save_checkpoint(tmp_path / "zoo", shards=24, index=False)
    with local_cluster(0) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        recorder = recorded(cluster)
        cluster.adapt(minimum=0, maximum=2, interval="200ms", target_duration="1s")
        assert zooport.convert(tmp_path / "zoo", store, client=client).ok
        assert recorder.most_workers == 2
        wait_for(lambda: not cluster.scheduler.workers)
    assert len(numbers(store)) == 24


def test_the_scheduler_gets_one_graph_with_the_largest_first(store, tmp_path):
    for name, elements in {"a": 2000, "b": 4000, "c": 1000, "d": 3000}.items():
        save_checkpoint(tmp_path / "zoo" / name, shards=1, index=False, elements=elements)
    with (
        local_cluster(1, processes=False) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        recorder, before = recorded(cluster), set(cluster.scheduler.plugins)
        assert zooport.convert(tmp_path / "zoo", store, client=client, workers=1).ok
        assert set(cluster.scheduler.plugins) == before
        assert not [name for name in cluster.scheduler.worker_plugins if "zooport" in name]
    (graph,) = recorder.graphs
    assert [(stage, name[0]) for stage, name in graph] == [("convert", name) for name in "bdac"]


def test_a_large_model_spreads_and_a_lost_worker_costs_only_its_parts(store, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "LARGE_BYTES", 4000)
    monkeypatch.setattr(parts, "PART_BYTES", 1 << 20)
    save_checkpoint(tmp_path / "llm", shards=16, elements=1 << 17)
    with local_cluster(2) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        recorder, results = recorded(cluster), []
        run = lambda: results.append(zooport.convert(tmp_path / "llm", store, client=client))  # noqa: E731
        thread = threading.Thread(target=run)

        def writers():
            return [worker for stage, worker in recorder.finished if stage == "write"]

        thread.start()
        wait_for(lambda: writers() or not thread.is_alive())
        survivor = writers()[0]
        (victim,) = [
            nanny for nanny in cluster.workers.values() if nanny.worker_address != survivor
        ]
        os.kill(victim.pid, 9)
        thread.join(300)
    assert results[0].ok
    stages = [stage for stage, _ in recorder.finished]
    assert (stages.count("prepare"), stages.count("publish")) == (1, 1)
    assert 17 <= stages.count("write") < 34
    assert list(numbers(store).values()) == [[1]]
    assert_sound(store)
