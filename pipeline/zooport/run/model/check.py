"""The tasks of `check`: reading arrays back, and running stored nets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from zooport.options import ModelOptions
from zooport.run.model.convert import ask_for_more_memory
from zooport.run.model.source import StoredSource
from zooport.run.task import Outcome, RunContext, Task
from zooport.stages.stage import Resources
from zooport.verify import VerifyContext
from zooport.verify.trial_run import trial_run
from zooport_codecs.store import Store
from zooport_codecs.store.arrays import StoredTensor
from zooport_codecs.store.check import read_back


@dataclass(frozen=True, kw_only=True)
class ReadBackTask(Task):
    """Its value is the fault of each damaged array, by the array's name."""

    stage = "check"

    arrays: Sequence[tuple[str, str, tuple[int, ...]]]  # each a name, a type and a shape

    def run(self, run: RunContext, resources: Resources, needed: Sequence[Outcome]) -> Outcome:
        folder = run.store.open()
        arrays = [StoredTensor(folder, *array) for array in self.arrays]
        return Outcome(self.result("unchanged"), value=read_back(folder, arrays))


@dataclass(frozen=True, kw_only=True)
class TrialRunTask(Task):
    """Runs the version `parent`, or one member of it. Its value is the verdict."""

    stage = "run"

    member: str
    options: ModelOptions

    @property
    def runs_the_model(self) -> bool:
        return True

    def run(self, run: RunContext, resources: Resources, needed: Sequence[Outcome]) -> Outcome:
        assert self.parent is not None
        source = StoredSource(Store(run.store), self.parent, resources.scratch, self.member)
        scratch = resources.scratch / "run"
        scratch.mkdir(parents=True)
        limits = resources.memory, resources.runtime_timeout
        verdict = trial_run(VerifyContext(source.net, source.path, self.options, scratch, *limits))
        ask_for_more_memory({"reason": verdict.reason}, resources)
        return Outcome(self.result("unchanged"), value=verdict)
