"""What travels between the driver and the workers: places, settings and small results."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from zooport.results import ModelResult
from zooport_codecs.document.header import Header
from zooport_codecs.storage import Location
from zooport_codecs.store import Version


@dataclass(frozen=True)
class Context:
    """What all tasks of a run share."""

    run: str
    started: str
    store: Location
    other: Location | None  # the source, or the destination
    lease: str
    timeout: float
    force: bool
    dry_run: bool


@dataclass(frozen=True)
class Means:
    """What one task may use."""

    scratch: Path  # a folder with a name of its own, to be made if it is needed
    memory: int
    threads: int


@dataclass
class Outcome:
    result: ModelResult
    memo: dict[str, Any] = field(default_factory=dict)  # for the driver to remember


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """The work on one model. It may run twice, and must then come to the same."""

    name: str
    format: str
    size: int  # in bytes, as far as is known
    reason: str = ""
    parent: Version | None = None  # the version that was current when the run was planned

    @property
    def runs_the_model(self) -> bool:
        return False

    @property
    def modules(self) -> list[str]:
        """What a process can import while it waits for this task."""
        return ["zooport.run.worker", type(self).__module__]

    def is_source(self, url: str, context: Context) -> bool:
        return False

    @abstractmethod
    def run(self, context: Context, means: Means, outcome: Outcome) -> None:
        """Fill in `outcome`, whose memo counts even if this raises."""

    def outcome(self, error: str | None = None) -> Outcome:
        """The outcome of having achieved nothing."""
        version = self.parent.id if self.parent else None
        message = None if error is None else f"{self.name}: {error}"
        result = ModelResult(self.name, self.format, "failed", message, reason=self.reason)
        result.version = version
        return Outcome(result)


T = TypeVar("T", bound=Task)


def describe(result: ModelResult, header: Header) -> None:
    """Copy what the header of the model's current version says."""
    result.format_version = header.format_version
    result.nodes_before, result.nodes_after = header.nodes_before, header.nodes
    result.bytes_before, result.bytes_after = header.source_bytes, header.stored_bytes
    result.rules, result.dropped_rules = header.rules, header.dropped_rules
    result.verification = header.verification["outcome"]
    result.verification_reason = header.verification.get("reason", "")
    result.max_error = header.verification.get("max_error")
