"""This task looks inside a model for the plan, where a listing does not tell enough."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from zooport.run.model.source import FileSource
from zooport.run.task import Outcome, RunContext, SourceRef, Task
from zooport.stages.stage import Resources
from zooport_codecs.storage import Location


@dataclass(frozen=True, kw_only=True)
class InspectTask(Task):
    """Finds a model's side files and dimensions. It reads no weights.

    With `index_only`, the model is an index, and the outcome's value lists the files that it names.
    """

    stage = "inspect"

    source: SourceRef
    index_only: bool = False

    @property
    def source_location(self) -> Location:
        return self.source.location

    def run(self, run: RunContext, resources: Resources, needed: Sequence[Outcome]) -> Outcome:
        source = FileSource(self.source, resources.scratch)
        outcome = Outcome(self.result("unchanged"))
        try:
            if self.index_only:
                outcome.value = source.member_files()
            else:
                source.net()
        except Exception as error:
            outcome = self.failure_from(error, run)
        outcome.observed = source.looked_at()
        return outcome
