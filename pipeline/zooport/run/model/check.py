"""Reading arrays back, to see that they hold what their addresses say."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from zooport.run.task import Outcome, RunContext, Task
from zooport.stages.stage import Resources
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
