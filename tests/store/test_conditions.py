"""The store under wrong clocks, hidden processes, a full disk and a long history."""

import errno
import os
import pickle
import sys
from dataclasses import replace

import pytest

import zooport
from tests.store.simulation import STORE, CutOff, World, command, convert, weights_file
from tests.support.memory import lower_of_two_peaks
from tests.support.zoos import assert_sound, cli, cli_json, numbers, opened
from zooport_codecs import machine
from zooport_codecs.storage.local import LocalFolder
from zooport_codecs.store import gc, leases
from zooport_codecs.store.check import check
from zooport_codecs.store.intents import Intent
from zooport_codecs.store.leases import Lease
from zooport_codecs.store.tag_index import INDEX

A, B = "a.safetensors", "b.safetensors"
DAY = 86400


@pytest.fixture
def world(monkeypatch):
    world = World(monkeypatch)
    assert convert(world, {A: ["a"], B: ["b"]}).ok
    return world


def requests_during(world, action):
    requests = []

    def note(verb, key, land):
        requests.append((verb, key))
        return land()

    assert not isinstance(world.run(world.start("", None, note), action), Exception)
    return requests


@pytest.mark.parametrize("clock_lag", [-DAY, DAY])
@pytest.mark.parametrize("leaves_a_record", [True, False])
def test_the_last_run_is_the_last_whatever_the_clocks_say(clock_lag, leaves_a_record, world):
    def lose_the_record(verb, key, land):
        if key.endswith(".json") and key.startswith("runs/") and not leaves_a_record:
            raise TimeoutError
        return land()

    convert(world, {A: ["a2"]}, lose_the_record, clock_lag=min(clock_lag, 0))
    last = convert(world, {B: ["b2"]}, clock_lag=max(clock_lag, 0))
    record = command(world, "rollback", [], "last")
    assert (record.undoes, [model.name for model in record.models]) == (last.id, [B])
    command(world, "rm", [A])
    assert check(world.store()).problems == []


def test_a_run_that_records_a_version_during_its_removal_causes_no_alarm(world):
    def hold_before_deleting(verb, key, land):
        if verb == "delete" and key.startswith("models/"):
            assert convert(world, {A: ["a"]}).models[0].status == "unchanged"
        return land()

    command(world, "rm", [A], intercept=hold_before_deleting)
    for _ in range(2):
        world.now += 10 * DAY
        assert check(world.store()).problems == []
        gc.collect(world.store(), gc.Retention(days=1))


def test_a_quiet_night_takes_no_lease(world):
    requests = []

    def note(verb, key, land):
        requests.append(f"{verb} {key.partition('/')[0]}")
        return land()

    convert(world, {A: ["a"], B: ["b"]}, note)
    expected = ["list models", "list runs", "read cache", "read store.yaml", "write runs"]
    assert sorted(requests) == expected


def test_a_waiting_run_rewrites_no_name_within_a_second(world, monkeypatch):
    monkeypatch.setattr(world, "sleep", lambda seconds: setattr(world, "now", world.now + seconds))
    world.files["leases/gc-elsewhere.1-0"] = b"", world.now
    written = {}

    def throttle(verb, key, land):
        if verb == "write":
            assert world.now - written.get(key, 0) >= 1, key
            written[key] = world.now
        return land()

    assert convert(world, {A: ["a2"]}, throttle).ok
    assert world.now - min(written.values()) >= leases.EXPIRY_SECONDS - 1


def test_a_lapse_reaches_the_driver_as_itself():
    error = leases.LeaseLapsedError()
    assert repr(pickle.loads(pickle.dumps(error))) == repr(error)


def test_refusals_name_the_process_and_the_way_out(world):
    def stop_at_the_tag(verb, key, land):
        if verb == "write" and key.startswith("tags/"):
            stop.n = stop.count + 1
        return stop(verb, key, land)

    stop = CutOff(world, -1, None)
    command(world, "tag", "prod", [A], intercept=stop_at_the_tag)
    message = str(command(world, "rm", [A], True))
    assert "was stopped while tagging a.safetensors@1" in message
    holder = message.removesuffix("`").rpartition("--forget ")[2]
    command(world, "gc", 1, [holder])
    assert len(command(world, "rm", [A]).models) == 1


def test_a_version_that_lacks_a_chunk_is_not_published_again(world):
    convert(world, {A: ["a2"]})
    (array,) = world.store().load(world.history()[A][0]).arrays.values()
    del world.files[array.chunk_key(0)]
    assert "a.safetensors@1 lacks a chunk" in str(command(world, "rollback", [A]))
    assert len(world.history()[A]) == 2


def test_one_model_costs_the_same_requests_with_one_tag_or_many(world):
    looks = [
        lambda: zooport.open_store(STORE).load(A),
        lambda: zooport.open_store(STORE).load(A).info,
        lambda: cli("show", STORE, A),
        lambda: cli("log", STORE, A),
    ]
    command(world, "tag", "n0", [])
    with_one = [requests_during(world, look) for look in looks]
    for night in range(1, 70):
        command(world, "tag", f"n{night}", [A if night % 2 else B])
    assert [requests_during(world, look) for look in looks] == with_one
    assert cli_json("show", STORE, A)["tags"] == sorted(f"n{n}" for n in [0, *range(1, 70, 2)])


@pytest.mark.parametrize("index", ["stale", "missing", "cut short", "junk"])
def test_tags_are_shown_as_they_are_whatever_their_index_says(index, world):
    command(world, "tag", "moved", [A])
    command(world, "tag", "deleted", [A])
    command(world, "tag", "kept", [A])
    old, time = world.files[INDEX]
    command(world, "untag", "deleted", [])
    command(world, "tag", "moved", [B])
    command(world, "untag", "moved", [A])
    command(world, "tag", "added", [A])
    cut = old[: old.index(b"\n") + 1]
    world.files[INDEX] = {"cut short": cut, "junk": b"[1]\n2"}.get(index, old), time
    if index == "missing":
        del world.files[INDEX]
    assert [info.tags for info in zooport.open_store(STORE).ls()] == [["added", "kept"], ["moved"]]


def test_the_memory_of_gc_does_not_grow_with_versions_times_tensors(world):
    def peak():
        return lower_of_two_peaks(lambda: gc.collect(world.store(), gc.Retention(), dry_run=True))

    convert(world, {A: list(map(str, range(300)))})
    store = world.store()
    with_one, version = peak(), store.resolve(A)
    header, body = store.document(version)
    with Lease(store.folder, "write") as lease:
        for _ in range(50):
            version = store.publish(A, version, "convert", replace(header), body, lease.key)
    assert peak() < 1.5 * with_one


@pytest.fixture
def local_store(tmp_path, store, in_process):
    (tmp_path / "zoo").mkdir()
    for night in "123":
        (tmp_path / "zoo" / A).write_bytes(weights_file([f"a{night}", f"more{night}"]))
        (tmp_path / "zoo" / B).write_bytes(weights_file([f"b{night}"]))
        assert zooport.convert(tmp_path / "zoo", store).ok
    return store


def test_rm_and_gc_work_on_a_disk_that_stays_full(local_store, monkeypatch):
    stage = LocalFolder._stage

    def only_empty_files(folder, key, parts):
        if any(parts):
            raise OSError(errno.ENOSPC, "No space left on device")
        return stage(folder, key, parts)

    monkeypatch.setattr(LocalFolder, "_stage", only_empty_files)
    cli("rm", local_store, B)
    assert_sound(local_store)
    assert cli_json("gc", local_store, "--keep-last", 1)["arrays"] == 7
    assert numbers(local_store) == {A: [3]}
    assert_sound(local_store)


needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


@needs_linux
def test_the_trace_of_a_process_that_died_on_this_disk_is_over(local_store, monkeypatch):
    store = opened(local_store)
    with Lease(store.folder, "edit") as lease:
        Intent(store.folder, lease.key, "delete", [store.resolve(A).key]).__enter__()
    assert "may yet do so" in cli("tag", local_store, "prod", status=1).stderr
    assert f"--forget {machine.this_process()}`" in cli("gc", local_store).stdout
    monkeypatch.setattr("zooport_codecs.store.intents.has_ended", lambda holder: True)
    cli("tag", local_store, "prod")
    assert cli_json("gc", local_store)["traces"] == []
    assert not list((local_store / "leases").iterdir())


@needs_linux
def test_a_process_that_we_may_not_see_has_not_ended(monkeypatch):
    hidden = machine.this_process().replace(f".{os.getpid()}", f".{2**22 + 1}")  # beyond any id
    assert machine.has_ended(hidden)
    assert not machine.has_ended(f"other{hidden}")

    def refuse(pid, signal):
        raise PermissionError

    monkeypatch.setattr(os, "kill", refuse)
    assert not machine.has_ended(hidden)
