"""Random sequences of commands, against a model of the store that fits in two dictionaries."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import zooport
from tests.store.simulation import STORE, World, command, convert, tensor_bytes
from zooport_codecs.store.check import check

NAMES = st.sampled_from(["a.safetensors", "b/c.safetensors"])
TAGS = st.sampled_from(["prod", "staging"])
CONTENTS = st.lists(st.sampled_from("wxyz"), min_size=1, max_size=2)

has_models = precondition(lambda self: self.versions)


class Commands(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.patch = pytest.MonkeyPatch()
        self.world = World(self.patch)
        # By model and number: the version's tensors, and those of the source that was last seen.
        self.versions = {}
        self.tags = {}  # by tag and model: the number
        self.replaced = {}  # by tag: the version that its last move let go of, if any

    def teardown(self):
        self.patch.undo()

    def numbers(self, name):
        return sorted(number for model, number in self.versions if model == name)

    def current(self, name):
        return name, max(self.numbers(name), default=0)

    def tagged(self):
        return {(name, number) for (_, name), number in self.tags.items()}

    def pick(self, data):
        return data.draw(st.sampled_from(sorted(self.versions)))

    @rule(name=NAMES, labels=CONTENTS, clock_error=st.sampled_from([0, 0, -1e6, 1e6]))
    def convert(self, name, labels, clock_error):
        result = convert(self.world, {name: labels}, clock_lag=clock_error)
        assert result.ok
        assert self.last_run() == result.id
        current = self.current(name)
        if current not in self.versions or self.versions[current][1] != labels:
            self.versions[name, current[1] + 1] = labels, labels

    def last_run(self):
        return max(key for key in self.world.files if key.startswith("runs/"))[5:-5]

    @has_models
    @rule(data=st.data())
    def rollback(self, data):
        name, number = self.pick(data)
        current = self.current(name)
        result = command(self.world, "rollback", [f"{name}@{number}"])
        assert isinstance(result, Exception) == (number == current[1])
        if number != current[1]:
            copy = self.versions[name, number][0], self.versions[current][1]
            self.versions[name, current[1] + 1] = copy

    @has_models
    @rule(data=st.data(), tag=TAGS)
    def tag(self, data, tag):
        name, number = self.pick(data)
        assert command(self.world, "tag", tag, [f"{name}@{number}"]).tag == tag
        if self.tags.get((tag, name)) != number:
            self.replaced[tag] = name, self.tags.get((tag, name))
        self.tags[tag, name] = number

    @precondition(lambda self: self.tags)
    @rule(data=st.data())
    def untag(self, data):
        tag, name = data.draw(st.sampled_from(sorted(self.tags)))
        assert command(self.world, "untag", tag, [name]).tag == tag
        self.replaced[tag] = name, self.tags.pop((tag, name))
        if all(other != tag for other, _ in self.tags):
            del self.replaced[tag]

    @has_models
    @rule(data=st.data(), whole=st.booleans(), force=st.booleans())
    def rm(self, data, whole, force):
        name, number = self.pick(data)
        doomed = {(name, n) for n in self.numbers(name) if whole or n == number}
        result = command(self.world, "rm", [name if whole else f"{name}@{number}"], force)
        refused = bool(doomed & self.tagged()) and not force
        assert isinstance(result, Exception) == refused
        if not refused:
            self.versions = {k: v for k, v in self.versions.items() if k not in doomed}
            self.replaced = {tag: old for tag, old in self.replaced.items() if old not in doomed}
            self.tags = {k: n for k, n in self.tags.items() if (k[1], n) not in doomed}

    @has_models
    @rule(last=st.integers(1, 2))
    def gc(self, last):
        assert command(self.world, "gc", last).traces == []
        kept = self.tagged() | set(self.replaced.values())
        self.versions = {
            (name, number): content
            for (name, number), content in self.versions.items()
            if number in self.numbers(name)[-last:] or (name, number) in kept
        }
        chunks = [key for key in self.world.files if key.endswith("/c.0")]
        assert len(chunks) == len({label for own, _ in self.versions.values() for label in own})

    @invariant()
    def the_store_is_as_the_model_says(self):
        if not self.world.files:
            return
        history = self.world.history()
        assert {(v.model, v.number) for vs in history.values() for v in vs} == self.versions.keys()
        store = zooport.open_store(STORE)
        for (name, number), (labels, _) in self.versions.items():
            model = store.load(f"{name}@{number}")
            weights = [weight.numpy().tobytes() for weight in model.weights.values()]
            assert weights == list(map(tensor_bytes, labels))
            tags = [tag for (tag, other), n in self.tags.items() if (other, n) == (name, number)]
            assert model.info.tags == sorted(tags)
        assert check(self.world.store()).problems == []
        assert not [key for key in self.world.files if key.startswith("leases/")]


TestCommands = Commands.TestCase
TestCommands.settings = settings(max_examples=15, stateful_step_count=20)
