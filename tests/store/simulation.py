"""A simulated object store and clock, on which the real commands run one request at a time.

A process is stopped by a function that is called at its Nth request. That function moves the clock
and runs other commands to their end, so every schedule is deterministic and needs no waiting.
"""

import hashlib
import json
import random
import re
import struct
from dataclasses import dataclass
from datetime import datetime

import zooport
from zooport.catalog import copying, removing, rollback, tagging
from zooport_codecs.storage import Entry, Folder, Location
from zooport_codecs.store import Store, Version, intents, leases, records
from zooport_codecs.store.gc import Retention

STORE, OTHER_STORE, ZOO = "sim://store", "sim://other", "sim://zoo"
TENSOR_BYTES = 1100  # too large to stay in the document
PAST_THE_LEASE = 2 * leases.EXPIRY_SECONDS


def tensor_bytes(label):
    return random.Random(label).randbytes(TENSOR_BYTES)


def weights_file(labels):
    """Return a safetensors file with one tensor for each label; equal labels give equal tensors."""
    places = [[n * TENSOR_BYTES, (n + 1) * TENSOR_BYTES] for n in range(len(labels))]
    fields = {"dtype": "U8", "shape": [TENSOR_BYTES]}
    header = json.dumps({f"t{n}": {**fields, "data_offsets": p} for n, p in enumerate(places)})
    return struct.pack("<Q", len(header)) + header.encode() + b"".join(map(tensor_bytes, labels))


@dataclass
class Process:
    name: str
    command: str
    zoo: dict
    intercept: object = None  # is given each request, as (verb, key, land), in place of the storage
    clock_lag: float = 0.0


class World:
    """The storage, the clock, and the process that is running."""

    def __init__(self, monkeypatch):
        self.reset({})
        world = self

        class Calendar(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime.fromtimestamp(world.time(), tz)

        monkeypatch.setattr(Location, "is_process_local", True)
        monkeypatch.setattr(Location, "open", lambda location: SimulatedFolder(self, location.url))
        monkeypatch.setattr("zooport_codecs.storage.folder.BACKOFF_SECONDS", (0, 0))
        monkeypatch.setattr("os.urandom", lambda count: self.random.randbytes(count))
        monkeypatch.setattr(records, "datetime", Calendar)
        for module in (leases, intents):
            monkeypatch.setattr(module, "time", self)
            monkeypatch.setattr(module, "this_process", lambda: self.process.name)

    def reset(self, files, seed=0, other_files=()):
        self.files = dict(files)  # by key: the content and the time of writing
        self.other_files = dict(other_files)  # of a store in which nothing goes wrong
        self.now = max((time for _, time in files.values()), default=1.7e9)
        self.random = random.Random(f"{seed} {len(files)}")
        self.process = Process("observer.0", "", {})
        self.started = 0
        self.harm = []

    def time(self):
        return self.now - self.process.clock_lag

    monotonic = time

    def sleep(self, seconds):
        self.now += 10 * seconds  # fewer looks at a lease that will not go away

    def start(self, command, zoo=None, intercept=None):
        self.started += 1
        files = {name: (weights_file(labels), 1.0) for name, labels in (zoo or {}).items()}
        return Process(f"machine{self.started}.1", command, files, intercept)

    def run(self, process, action):
        """Run `action` as `process`. Return its result, or the error that a user would see."""
        outer, self.process = self.process, process
        self.now += 1
        try:
            return action()
        except zooport.ZooportError as error:
            return error
        finally:
            self.process = outer

    def store(self):
        return Store(Location.of(STORE))

    def other_store(self):
        return Store(Location.of(OTHER_STORE))

    def history(self):
        return Version.grouped(self.files)

    def broken_promises(self):
        return [*self.harm, *_faults(self.files), *_faults(self.other_files)]


def _faults(files):
    """Yield what is wrong in a store, judged from its files alone. Arrays here have one chunk."""
    for key, (data, _) in files.items():
        if key.startswith("models/"):
            for name in re.findall(r'array: "([^"]+)"', data.decode()):
                if not {f"weights.zarr/{name}/{file}" for file in ("c.0", "zarr.json")} <= (
                    files.keys()
                ):
                    yield f"{key} lacks a file of the array {name}"
        elif key.startswith("tags/"):
            for model, id in re.findall(r'^- \["?([^",]+)"?, "?([^"\]]+)"?\]', data.decode(), re.M):
                if Version(model, id).key not in files:
                    yield f"{key} names the missing {model}@{id}"


class SimulatedFolder(Folder):
    concurrency = 1

    def __init__(self, world, url):
        super().__init__(url, scrub=str)
        self._world, self._process = world, world.process

    @property
    def _files(self):
        stores = {STORE: self._world.files, OTHER_STORE: self._world.other_files}
        return stores.get(self.url, self._process.zoo)

    def map_io(self, function, items):
        return tuple(map(function, items))

    def _request(self, verb, key, land):
        if self.url != STORE:
            return land()
        return self._process.intercept(verb, key, land) if self._process.intercept else land()

    def _entry(self, key):
        data, time = self._files[key]
        return Entry(len(data), hashlib.md5(data).hexdigest(), time)

    def _below(self, prefix):
        return [key for key in self._files if not prefix or key.startswith(f"{prefix}/")]

    def _list(self, prefix, hidden):
        def land():
            return {k: self._entry(k) for k in self._below(prefix) if hidden or "/." not in k}

        return self._request("list", prefix, land)

    def _children(self, prefix):
        def land():
            return {k.removeprefix(prefix).lstrip("/").split("/")[0] for k in self._below(prefix)}

        return self._request("list", prefix, land)

    def _stat(self, key):
        return self._request("stat", key, lambda: self._entry(key) if key in self._files else None)

    def _read(self, key, start, stop):
        def land():
            if key not in self._files:
                raise FileNotFoundError(key)
            return self._files[key][0][start:stop]

        return self._request("read", key, land)

    def _write(self, key, data):
        self._request("write", key, lambda: self._files.update({key: (data, self._world.now)}))

    def _move_in(self, key, path):
        self._write(key, path.read_bytes())

    def _delete(self, key):
        def land():
            currents = [versions[-1].key for versions in self._world.history().values()]
            if key in currents and self._process.command == "gc":
                self._world.harm.append(f"gc deleted the current version {key}")
            self._files.pop(key, None)

        self._request("delete", key, land)


def convert(world, zoo, intercept=None, clock_lag=0.0, **options):
    def action():
        return zooport.convert(ZOO, STORE, verify="off", workers=1, **options)

    process = world.start("convert", zoo, intercept)
    process.clock_lag = clock_lag
    return world.run(process, action)


def _collect(store, last=1, forget=()):
    return removing.collect_garbage(store, Retention(last), forget=forget)


def command(world, name, *args, intercept=None):
    """Run one of the small commands, with the arguments of its function."""
    function = {
        "gc": _collect,
        "rm": removing.remove,
        "tag": tagging.tag,
        "untag": tagging.untag,
        "rollback": rollback.rollback,
        "undo": tagging.undo_last_move,
        "copy in": lambda store, *args: copying.copy(world.other_store(), store, *args),
        "copy out": lambda store, *args: copying.copy(store, world.other_store(), *args),
    }[name]
    return world.run(world.start(name, None, intercept), lambda: function(world.store(), *args))


class Fault:
    """Strikes a process at its Nth request. `meanwhile` runs once its lease has expired."""

    only_changes = True  # a lost read does no more than a lost write just after it

    def __init__(self, world, n, meanwhile):
        self.world, self.n, self.meanwhile = world, n, meanwhile
        self.count = -1
        self.late = None  # the request that is still on its way
        self.lease_writes = []

    def __call__(self, verb, key, land):
        self.count += 1
        if self.count == self.n:
            return self.strike(land)
        if verb == "write" and re.match(r"leases/(token|write|edit|gc)-", key):
            self.lease_writes.append(land)
        return land()

    def let_others_run(self):
        self.world.now += PAST_THE_LEASE
        self.meanwhile()

    def finish(self):
        """Do what remains after the process has ended."""
        if self.late:
            self.let_others_run()
            self.late()


class Paused(Fault):
    """The process stands still with its request about to land, and then goes on."""

    only_changes = False

    def strike(self, land):
        self.let_others_run()
        return land()


class Suspended(Paused):
    """As `Paused`, but its clock stands still too, and the writes of its lease land once more."""

    def strike(self, land):
        before = self.world.now
        self.let_others_run()
        self.world.process.clock_lag += self.world.now - before
        for write in self.lease_writes:
            write()
        return land()


class Retried(Fault):
    """The request times out and the retry works. The first lands after the process has ended."""

    def strike(self, land):
        self.late = land
        raise TimeoutError


class CutOff(Retried):
    """As `Retried`, but nothing that the process sends from then on arrives."""

    def __call__(self, verb, key, land):
        if self.late:
            raise TimeoutError
        return super().__call__(verb, key, land)


FAULTS = [Paused, Suspended, Retried, CutOff]
