"""The promise of docs/store-format.md: no request does harm, however late it lands.

Each of the commands is stopped at each of its requests in each of four ways, while each of the
commands runs. They are chosen to want the same versions and arrays.
"""

import itertools
import random
from functools import partial

import pytest

from tests.store.simulation import (
    FAULTS,
    PAST_THE_LEASE,
    CutOff,
    Paused,
    Retried,
    World,
    command,
    convert,
)
from zooport_codecs.store import intents, layout, leases
from zooport_codecs.store.arrays import StoredTensor
from zooport_codecs.store.check import check

A, B, C = "a.safetensors", "b.safetensors", "c.safetensors"
# One array that only an old version has, one that is garbage already, and a new one.
TONIGHT = {A: ["first", "garbage", "new"]}


def undo(world, **how):
    """Move a tag twice, and then back. Only the last of these commands is ever stopped."""
    for number in (2, 3):
        command(world, "tag", "prod", [f"{A}@{number}"])
    return command(world, "undo", "prod", **how)


COMMANDS = {
    "convert": lambda world, **how: convert(world, TONIGHT, **how),
    "gc": lambda world, **how: command(world, "gc", **how),
    "rm current": lambda world, **how: command(world, "rm", [f"{A}@3"], **how),
    "rm old": lambda world, **how: command(world, "rm", [f"{A}@2"], True, **how),
    "tag": lambda world, **how: command(world, "tag", "prod", [f"{A}@2"], **how),
    "rollback": lambda world, **how: command(world, "rollback", [f"{A}@1"], **how),
    "undo": undo,
    "copy in": lambda world, **how: command(world, "copy in", [], "prod", **how),
    "copy out": lambda world, **how: command(world, "copy out", **how),
}


@pytest.fixture
def world(monkeypatch):
    """A store in which `a` has three versions, and `b` has been removed.

    The other store tags `a`'s first version, and a model with the arrays of `TONIGHT`.
    """
    world = World(monkeypatch)
    for label in ("first", "second", "third"):
        assert convert(world, {A: [label], B: ["garbage"]}).ok
    command(world, "rm", [B])
    ours = dict(world.files)

    assert convert(world, {C: TONIGHT[A]}).ok
    command(world, "tag", "prod", [f"{A}@1", C])
    command(world, "copy out", [], "prod")
    world.restart = partial(world.reset, ours, other_files=world.other_files)
    return world


def requests_of(world, name):
    world.restart()
    requests = []

    def note(verb, key, land):
        requests.append((verb, key))
        return land()

    assert not isinstance(COMMANDS[name](world, intercept=note), Exception)
    return requests


def moments(world, name):
    """Yield each fault with each request of the command that it can strike."""
    for n, (verb, _) in enumerate(requests_of(world, name)):
        for fault in FAULTS:
            if verb in ("write", "delete") or not fault.only_changes:
                yield fault, n


def play(world, victim, fault, n, others):
    """Play one schedule, and return what has gone wrong."""
    world.restart(seed=n)
    wrong = []

    def meanwhile():
        for other in others:
            result = COMMANDS[other](world)
            if other == "convert" and not getattr(result, "ok", False):
                wrong.append(f"a healthy convert failed: {result}")
            wrong.extend(world.broken_promises())

    stop = fault(world, n, meanwhile)
    COMMANDS[victim](world, intercept=stop)
    assert stop.count >= n
    stop.finish()
    wrong += world.broken_promises()

    # Whatever has been left behind must not mislead the next night.
    world.now += PAST_THE_LEASE
    if not getattr(result := convert(world, TONIGHT), "ok", False):
        wrong.append(f"the next convert failed: {result}")
    if isinstance(result := command(world, "gc"), Exception):
        wrong.append(f"the next gc failed: {result}")
    return wrong + world.broken_promises()


@pytest.mark.slow
@pytest.mark.parametrize(("victim", "other"), list(itertools.product(COMMANDS, repeat=2)))
def test_every_pair_at_every_request(victim, other, world, record_property):
    schedules = list(moments(world, victim))
    record_property("schedules", len(schedules))
    for fault, n in schedules:
        assert play(world, victim, fault, n, [other]) == [], (fault.__name__, n)


@pytest.mark.parametrize("victim", COMMANDS)
def test_several_commands_during_one_fault(victim, world, record_property):
    rng = random.Random(victim)
    schedules = list(moments(world, victim))
    schedules = rng.sample(schedules, min(20, len(schedules)))
    record_property("schedules", len(schedules))
    for fault, n in schedules:
        others = rng.choices(list(COMMANDS), k=3)
        assert play(world, victim, fault, n, others) == [], (fault.__name__, n, others)
        assert check(world.store(), read_data=True).problems == []


def without_traces(patch):
    patch.setattr(intents.Traces, "_holder", lambda *_: None)


def trusting_marks(patch):
    patch.setattr(StoredTensor, "has_every_chunk", lambda _: True)


def without_tokens(patch):
    patch.setattr(leases, "_is_original", lambda token, key: token is not None)


@pytest.mark.parametrize(
    ("weaken", "victim", "other", "harm"),
    [
        (without_traces, "gc", "convert", "lacks a file"),
        (without_traces, "gc", "tag", "names the missing"),
        (without_traces, "gc", "rm current", "gc deleted the current version"),
        (without_traces, "convert", "gc", "lacks a file"),
        (without_traces, "rollback", "gc", "lacks a file"),
        (without_traces, "gc", "copy in", "lacks a file"),
        (without_traces, "copy in", "gc", "lacks a file"),
        (without_traces, "tag", "gc", "names the missing"),
        (without_traces, "tag", "rm old", "names the missing"),
        (without_traces, "rm old", "tag", "names the missing"),
        (trusting_marks, "convert", "gc", "lacks a file"),
        (without_tokens, "gc", "convert", "lacks a file"),
    ],
)
def test_the_simulation_finds_the_harm_that_each_safeguard_prevents(
    weaken, victim, other, harm, world, monkeypatch
):
    """Leases alone, with marks that are trusted, were the protocol of the first release."""
    weaken(monkeypatch)
    schedules = list(moments(world, victim))[::-1]  # the harm is done towards the end
    found = (text for fault, n in schedules for text in play(world, victim, fault, n, [other]))
    assert any(harm in text for text in found)


def stop_gc_at_a_chunk(world, fault, meanwhile):
    requests = requests_of(world, "gc")
    n = next(n for n, (verb, key) in enumerate(requests) if verb == "delete" and "/c." in key)
    world.restart()
    stop = fault(world, n, meanwhile)
    command(world, "gc", intercept=stop)
    return stop


def test_the_format_is_raised_only_when_an_array_is_copied(world):
    def meanwhile():
        assert convert(world, {A: ["third", "new"]}).ok
        assert layout.format_version(world.store().folder) == 1
        assert convert(world, TONIGHT).ok
        assert layout.format_version(world.store().folder) == 2

    stop_gc_at_a_chunk(world, Paused, meanwhile)
    store = world.store()
    names = sorted(name[64:] for name in store.load(store.resolve(A)).arrays)
    assert names == ["", "-1", "-1"]
    assert check(store, read_data=True).ok


def test_a_retried_request_condemns_only_its_own_array_and_only_for_a_day(world):
    stop_gc_at_a_chunk(world, Retried, None)
    (trace,) = [data for key, (data, _) in world.files.items() if "intent" in key and data]
    assert len(trace.split()) == 1
    assert len(command(world, "gc").traces) == 1
    world.now += intents.LANDING_SECONDS
    assert command(world, "gc").traces == []
    assert not [key for key in world.files if key.startswith("leases/")]


def test_the_trace_of_a_lost_machine_stands_until_it_is_forgotten(world):
    stop_gc_at_a_chunk(world, CutOff, None)
    world.now += 1000 * intents.LANDING_SECONDS
    command(world, "gc")
    (holder,) = command(world, "gc").traces
    assert "has no trace of 'other.1'" in str(command(world, "gc", 1, ["other.1"]))
    assert command(world, "gc", 1, [holder]).traces == []
    assert convert(world, TONIGHT).ok
    assert layout.format_version(world.store().folder) == 1


def test_a_dead_process_may_still_have_a_request_under_way(world, monkeypatch):
    stop_gc_at_a_chunk(world, CutOff, None)
    world.now += 10 * intents.LANDING_SECONDS
    monkeypatch.setattr(intents, "has_ended", lambda holder: True)
    assert len(command(world, "gc").traces) == 1
    world.now += intents.LANDING_SECONDS
    assert command(world, "gc").traces == []
