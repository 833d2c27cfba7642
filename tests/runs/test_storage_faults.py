"""Whatever storage operation fails, and whoever else is at work, the store stays whole."""

import errno
import itertools
import os
import shutil
import subprocess
import sys
import threading
import time

import pytest

import zooport
from tests.support.zoos import (
    assert_computes,
    assert_sound,
    cli,
    numbers,
    opened,
    save_convnet,
    statuses,
    wait_for,
)
from zooport.catalog import removing, rollback, tagging
from zooport_codecs.machine import this_process
from zooport_codecs.storage import local
from zooport_codecs.storage.folder import Folder
from zooport_codecs.store import Store, leases
from zooport_codecs.store.gc import Retention
from zooport_codecs.store.leases import Lease

pytestmark = pytest.mark.usefixtures("in_process", "no_waiting")

A, B = "a.onnx", "vision/b.onnx"


def convert(zoo, store, **options):
    return zooport.convert(zoo, store, verify="off", **options)


class Saboteur:
    """Makes the Nth attempt at a storage operation fail, and with `persistent` all later ones."""

    def __init__(self, patch, n, persistent, error=None, after=False):
        self.hits, counter, real = 0, itertools.count(), Folder._try

        def sabotaged(folder, verb, key, operation):
            def attempt():
                index = next(counter)
                if index != n and not (persistent and index > n):
                    return operation()
                self.hits += 1
                if after and index == n:  # it worked, but the answer was lost
                    operation()
                raise error or ConnectionResetError(errno.ECONNRESET, "Connection reset by peer")

            return real(folder, verb, key, attempt)

        patch.setattr(Folder, "_try", sabotaged)


def each_fault(monkeypatch, prepare, act, **fault):
    """Yields whether `act` succeeded, for a fault at each of its operations in turn."""
    for n in itertools.count():
        prepare()
        with monkeypatch.context() as patch:
            saboteur = Saboteur(patch, n, **fault)
            try:
                succeeded = act() is not False
            except (zooport.ZooportError, FileNotFoundError):
                succeeded = False
        if not saboteur.hits:
            assert succeeded
            assert n > 5
            return
        yield succeeded


def restorer(store):
    saved = shutil.copytree(store, store.with_name("saved")) if store.exists() else None

    def restore():
        shutil.rmtree(store, ignore_errors=True)
        if saved:
            shutil.copytree(saved, store)

    return restore


def expire_leases(store):
    for path in store.glob("leases/*"):
        os.utime(path, (0, 0))


@pytest.mark.parametrize("after", [False, True])
def test_any_one_passing_fault_is_retried(after, zoo, store, monkeypatch):
    act = lambda: convert(zoo / B, store).ok  # noqa: E731
    for succeeded in each_fault(monkeypatch, restorer(store), act, persistent=False, after=after):
        assert succeeded
        assert numbers(store) == {"b.onnx": [1]}
        assert_sound(store)


def test_a_lasting_fault_at_any_point_of_convert_loses_nothing(zoo, store, tmp_path, monkeypatch):
    convert(zoo / A, store)
    save_convnet(zoo / A, seed=5)
    act = lambda: convert(zoo / A, store).ok  # noqa: E731
    for _ in each_fault(monkeypatch, restorer(store), act, persistent=True, after=True):
        assert_sound(store)
        assert convert(zoo / A, store).ok
        assert numbers(store) == {A: [1, 2]}
        assert_computes(zooport.open_store(store).load(A).save(tmp_path / "m.onnx")[0], seed=5)


@pytest.mark.parametrize(
    "act",
    [
        lambda store: removing.collect_garbage(store, Retention(last=1)),
        lambda store: removing.remove(store, [B], force=True),
        lambda store: rollback.rollback(store, [A]),
        lambda store: tagging.tag(store, "prod", []),
    ],
    ids=["gc", "rm", "rollback", "tag"],
)
def test_upkeep_stopped_at_any_point_loses_nothing(act, zoo, store, monkeypatch):
    convert(zoo, store)
    save_convnet(zoo / A, seed=5)
    convert(zoo, store)
    cli("tag", store, "prod")
    save_convnet(zoo / A, seed=1)  # the next run needs the very arrays that gc was removing
    for _ in each_fault(monkeypatch, restorer(store), lambda: act(opened(store)), persistent=True):
        assert_sound(store)
        expire_leases(store)
        assert convert(zoo, store).ok
        assert_sound(store)


def test_an_export_stopped_at_any_point_shows_only_whole_models(zoo, store, tmp_path, monkeypatch):
    convert(zoo / A, store)
    out = tmp_path / "out"
    act = lambda: zooport.export(store, out, external_data=True).ok  # noqa: E731
    for _ in each_fault(monkeypatch, restorer(out), act, persistent=True):
        if (out / A).exists():
            assert_computes(out / A, seed=1)
        assert act()
        assert_computes(out / A, seed=1)


def test_a_full_disk_stops_the_run_at_once_with_one_message(zoo, store, monkeypatch):
    tries, real = [], local.LocalFolder._stage

    def write(folder, key, data):
        if "/c." in key:
            tries.append(key)
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(folder, key, data)

    monkeypatch.setattr(local.LocalFolder, "_stage", write)
    (line,) = cli("convert", zoo, store, "--verify=off", status=1).stderr.splitlines()
    assert line.endswith("No space left on device")
    assert len(tries) == len(set(tries)) <= 2
    assert "No space left" in cli("log", store).stdout


def test_all_is_on_disk_before_what_points_to_it(zoo, store, monkeypatch):
    events, fsync, replace = [], os.fsync, os.replace
    monkeypatch.setattr(os, "fsync", lambda fd: (fsync(fd), events.append(os.fstat(fd).st_ino)))
    monkeypatch.setattr(os, "replace", lambda a, b: (replace(a, b), events.append(str(b))))
    convert(zoo / A, store)

    def lasts_before(path, later):
        written, limit = events.index(str(path)), events.index(str(later))
        assert path.stat().st_ino in events[:written]
        assert path.parent.stat().st_ino in events[written:limit]
        assert path.parent.parent.stat().st_ino in events[written:limit]

    (graph,) = store.glob("models/*/*.yaml")
    chunks = list(store.glob("weights.zarr/*/c.*"))
    assert len(chunks) == 2
    for chunk in chunks:
        lasts_before(chunk, chunk.with_name("zarr.json"))
        lasts_before(chunk.with_name("zarr.json"), graph)


def meanwhile(monkeypatch, owner, name, action):
    """Do `action` just before the first call of `owner.name`."""
    real = getattr(owner, name)

    def once(*args):
        monkeypatch.setattr(owner, name, real)
        action()
        return real(*args)

    monkeypatch.setattr(owner, name, once)


def test_gc_withdraws_during_a_run_and_readers_carry_on(zoo, store, monkeypatch):
    convert(zoo, store)
    save_convnet(zoo / A, seed=5)

    def others():
        assert "the store is in use" in cli("gc", store, status=1).stderr
        assert zooport.open_store(store).load(A).info.number == 1
        assert_sound(store)

    meanwhile(monkeypatch, Store, "publish", others)
    assert convert(zoo, store).ok
    assert_sound(store)


def test_a_run_waits_for_gc(zoo, store, caplog):
    convert(zoo / A, store)
    results = []
    run = threading.Thread(target=lambda: results.append(convert(zoo, store)))
    with Lease(opened(store).folder, "gc"):
        run.start()
        wait_for(lambda: "waiting for" in caplog.text)
        assert list(numbers(store)) == [A]
    run.join(60)
    assert results[0].ok


def test_waiting_has_an_end(zoo, store, monkeypatch):
    convert(zoo / A, store)
    monkeypatch.setattr(leases, "PATIENCE_SECONDS", 0)
    with Lease(opened(store).folder, "gc"):
        assert "in use" in cli("convert", zoo, store, status=1).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_the_lease_of_a_process_that_has_ended_holds_nobody_up(zoo, store):
    convert(zoo / A, store)
    code = "from zooport_codecs.machine import this_process; print(this_process(), end='')"
    ended = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert ended != this_process()
    (store / "leases" / f"gc-{ended}-0").touch()
    assert convert(zoo, store).ok


@pytest.mark.parametrize("moment", ["before its arrays are marked", "before it publishes"])
def test_a_worker_whose_run_has_lapsed_publishes_nothing(moment, zoo, store, monkeypatch):
    def collect():
        expire_leases(store)
        cli("gc", store)

    target = (Store, "publish") if moment == "before it publishes" else (leases, "require")
    meanwhile(monkeypatch, *target, collect)
    with pytest.raises(zooport.ZooportError, match="lapsed"):
        convert(zoo / A, store)
    assert numbers(store) == {}
    assert not list(store.glob("weights.zarr/*/zarr.json"))


def test_a_version_is_taken_back_if_the_first_release_broke_its_lease(zoo, store, monkeypatch):
    def break_blindly():
        (heartbeat,) = store.glob("leases/write-*")
        heartbeat.unlink()

    meanwhile(monkeypatch, Store, "publish", break_blindly)
    with pytest.raises(zooport.ZooportError, match="lapsed"):
        convert(zoo / A, store)
    assert numbers(store) == {}


def test_leases_expire_by_the_storages_clock_not_ours(zoo, store, monkeypatch):
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + 86400)
    meanwhile(monkeypatch, Store, "publish", lambda: cli("gc", store, status=1))
    assert convert(zoo, store).ok


def test_a_lease_is_renewed_but_never_brought_back(zoo, store, monkeypatch):
    convert(zoo / A, store)
    monkeypatch.setattr(leases, "RENEWAL_SECONDS", 0.05)
    with Lease(opened(store).folder, "write") as lease:
        path = store / lease.key
        first = path.stat().st_mtime_ns
        wait_for(lambda: path.stat().st_mtime_ns != first)
        # In the renewing thread, since from this one it could fall between its look and its write.
        meanwhile(monkeypatch, leases, "require", path.unlink)
        lease._renewer.join(60)
        assert not path.exists()
        with pytest.raises(leases.LeaseLapsedError):
            lease.require()


def test_when_two_writers_take_one_number_convert_wins_and_says_so(zoo, store, monkeypatch):
    convert(zoo, store)
    save_convnet(zoo / A, seed=5)
    meanwhile(monkeypatch, Store, "publish", lambda: convert(zoo, store))
    (model,) = zooport.migrate(store, target={"onnx": 21}, include=A, verify="off").models
    assert [version.kind for version in opened(store).versions(A)] == [
        "convert",
        "migrate",
        "convert",
    ]
    assert numbers(store)[A] == [1, 2, 2]
    assert "another run published at the same time" in model.warnings[0]
    assert statuses(convert(zoo, store))[A] == "unchanged"
