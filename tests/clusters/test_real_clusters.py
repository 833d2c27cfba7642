"""`dask scheduler` and `dask worker` as processes, which speak TLS."""

import json
import signal
from contextlib import ExitStack

import psutil
import pytest

import zooport
from tests.support import servers
from tests.support.clusters import tls_cluster
from tests.support.misbehaving import TRAP_FORMAT, set_trap, tries
from tests.support.zoos import (
    assert_sound,
    finish,
    numbers,
    opened,
    save_convnet,
    start,
    wait_for,
    with_plugins,
)
from zooport.run.execute.worker import ClusterError
from zooport_codecs.storage import Location

pytestmark = pytest.mark.slow


def new_cluster(folder):
    return tls_cluster(folder, with_plugins(folder, TRAP_FORMAT) | {"TMPDIR": str(folder)})


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """With one worker, which tests must leave alive."""
    with new_cluster(tmp_path_factory.mktemp("cluster")) as cluster, cluster.worker() as worker:
        cluster.first_worker = worker
        yield cluster


@pytest.fixture
def traps(tmp_path):
    (tmp_path / "traps").mkdir()
    return tmp_path / "traps"


def children(process):
    found = psutil.Process(process.pid).children(recursive=True)
    return [child.pid for child in found]


def graphs(store, options=None):
    store = opened(store, options)
    return {name: store.document(version)[1] for name, version in store.current().items()}


def test_s3_to_s3_with_a_worker_killed_gives_the_graphs_of_a_local_run(cluster, zoo, tmp_path):
    for seed in range(3, 7):
        save_convnet(zoo / f"more{seed}.onnx", seed)
    logs = [set_trap(zoo / f"gate{index}.trap", "wait") for index in range(2)]
    with servers.moto() as s3, cluster.worker() as victim:
        source, store = s3.new_bucket(), s3.new_bucket()
        s3.filesystem().put(f"{zoo}/", source, recursive=True)
        config = tmp_path / "config.yaml"
        config.write_text(json.dumps({"source_options": s3.options, "store_options": s3.options}))
        flags = ["--scheduler", cluster.address, "--config", config]
        job = start("convert", source, store, *flags, env=cluster.env)

        wait_for(lambda: all(map(tries, logs)) or job.poll() is not None)
        (held,) = [log for log in logs if set(tries(log)) & set(children(victim))]
        assert len(numbers(store, s3.options)) >= 4
        victim.kill()
        wait_for(lambda: not any(map(is_alive, tries(held)[:1])))
        for log in logs:
            log.with_name(f"{log.name}.go").touch()
        out, err = finish(job)
        assert len(tries(held)) == 2
        assert servers.SECRET not in out + err
        assert list(numbers(store, s3.options).values()) == [[1]] * 8
        assert_sound(store, s3.options)

        finish(start("convert", zoo, tmp_path / "local", env=cluster.env))
        assert graphs(store, s3.options) == graphs(tmp_path / "local")
    assert not children(cluster.first_worker)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_workers_that_outlive_their_driver_stop_at_once(cluster, traps, store):
    """The scheduler is named only by Dask's own variable."""
    log = set_trap(traps / "slow.trap", "hang once")
    env = cluster.env | {"DASK_SCHEDULER_ADDRESS": cluster.address}
    job = start("convert", traps, store, env=env)
    wait_for(lambda: tries(log) or job.poll() is not None)
    assert tries(log) == children(cluster.first_worker) != []
    job.kill()
    finish(job, status=-signal.SIGKILL)
    wait_for(lambda: not children(cluster.first_worker), seconds=30)
    assert numbers(store) == {}

    finish(start("convert", traps, store, env=env))
    assert numbers(store) == {"slow.trap": [1]}
    assert_sound(store)


def test_unfit_workers_are_named_before_any_work(cluster, zoo, store, tmp_path):
    def shadowed(name, code):
        (tmp_path / name).mkdir()
        (tmp_path / name / "sitecustomize.py").write_text(code)
        return cluster.worker({"PYTHONPATH": str(tmp_path / name)})

    def blind():  # as on a machine that has not mounted the folder
        import os

        exists = os.path.exists
        os.path.exists = lambda path: not str(path).startswith(str(zoo)) and exists(path)

    with ExitStack() as stack:
        lacking = stack.enter_context(shadowed("none", "import sys; sys.modules['zooport'] = None"))
        old = stack.enter_context(
            shadowed("old", "import zooport_codecs; zooport_codecs.__version__ = '0.0.1'")
        )
        client = stack.enter_context(cluster.client())
        client.run(blind, workers=[old.address])
        with pytest.raises(ClusterError) as raised:
            zooport.convert(zoo, store, client=client)
    assert sorted(str(raised.value).splitlines()) == sorted(
        [
            f"the worker {lacking.address} lacks zooport; install {zooport.__version__} there",
            f"the worker {old.address} has zooport 0.0.1; install {zooport.__version__} there",
            f"the worker {old.address} cannot see {zoo}; use shared storage",
        ]
    )
    assert numbers(store) == {}


def test_a_scheduler_that_is_empty_then_frozen_then_lost(zoo, traps, store, tmp_path, monkeypatch):
    with new_cluster(tmp_path) as cluster:
        with monkeypatch.context() as patch, cluster.client() as client:
            with pytest.raises(ClusterError, match=r"has had no workers for 0\.5 s"):
                zooport.convert(zoo, store, client=client, wait_for_workers=0.5)

            patch.setattr("zooport.run.execute.cluster.CALL_SECONDS", 1)
            cluster.scheduler.send_signal(signal.SIGSTOP)
            with pytest.raises(ClusterError, match="gave no answer in 1 s"):
                zooport.convert(zoo, store, client=client)
            cluster.scheduler.send_signal(signal.SIGCONT)

        log = set_trap(traps / "slow.trap", "hang")
        with cluster.worker():
            job = start("convert", traps, store, "--scheduler", cluster.address, env=cluster.env)
            wait_for(lambda: tries(log) or job.poll() is not None)
            cluster.scheduler.kill()
            _, err = finish(job, status=1)
            assert err.splitlines()[-1] == "error: the connection to the Dask scheduler is lost"
    assert not Location.of(store).open().list("leases")


def test_a_scheduler_that_cannot_be_reached(zoo, store):
    with servers.refusing_port() as port:
        address = f"tcp://{servers.HOST}:{port}"
        env = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
        _, err = finish(start("convert", zoo, store, "--scheduler", address, env=env), status=1)
    (line,) = err.splitlines()
    assert line.startswith(f"error: cannot reach the Dask scheduler {address}: ")


def test_an_unfit_worker_that_joins_late_is_named_too(traps, store, tmp_path):
    (bare := tmp_path / "bare").mkdir()
    (bare / "sitecustomize.py").write_text("import sys; sys.modules['zooport'] = None")
    log = set_trap(traps / "slow.trap", "hang")
    with new_cluster(tmp_path) as cluster, cluster.worker():
        job = start("convert", traps, store, "--scheduler", cluster.address, env=cluster.env)
        wait_for(lambda: tries(log) or job.poll() is not None)
        with cluster.worker({"PYTHONPATH": str(bare)}) as late:
            _, err = finish(job, status=1)
            assert late.poll() is None  # it can go on with the work of others
    assert f"the worker {late.address} lacks zooport" in err


def test_a_frozen_worker_is_named_and_the_others_do_the_run(cluster, zoo, store, monkeypatch):
    monkeypatch.setattr("zooport.run.execute.cluster.REPORT_SECONDS", 5)
    with cluster.worker() as frozen, cluster.client() as client:
        frozen.send_signal(signal.SIGSTOP)
        result = zooport.convert(zoo / "a.onnx", store, client=client, passes="none")
        frozen.kill()
    assert result.ok
    assert (
        f"the worker {frozen.address} does not answer; the others do its share" in result.warnings
    )


def test_a_model_too_large_for_one_worker_is_tried_on_a_larger_one(traps, store, tmp_path):
    log = set_trap(traps / "hungry.trap", "wait, then eat 400 MB")
    with new_cluster(tmp_path) as cluster, cluster.worker(memory="300MB") as small:
        job = start("convert", traps, store, "--scheduler", cluster.address, env=cluster.env)
        wait_for(lambda: tries(log) or job.poll() is not None)
        assert tries(log) == children(small)
        with cluster.worker():
            log.with_name(f"{log.name}.go").touch()
            finish(job)
    assert len(tries(log)) == 2
    assert numbers(store) == {"hungry.trap": [1]}
