"""Running a net before and after a change, in its format's own runtime."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from zooport.options import ModelOptions
from zooport.verify.reasons import Reason
from zooport_codecs.graph import Net


@dataclass(frozen=True)
class Verdict:
    """The outcome of a check. `reason` is its kind, a `Reason`; `detail` is about this model."""

    outcome: Literal["passed", "mismatch", "skipped"]
    reason: str = ""
    detail: str = ""
    max_error: float | None = None
    facts: dict[str, Any] = field(default_factory=dict)  # plain data for the stored header

    @property
    def explanation(self) -> str:
        return ": ".join(filter(None, [self.reason, self.detail]))


@dataclass(frozen=True)
class VerifyContext:
    """The original model, and the options and limits for running it."""

    net: Callable[[], Net]  # a fresh copy each time
    path: Callable[[], Path]  # its main file on the local disk, with its side files
    options: ModelOptions
    scratch: Path  # an empty folder, removed afterwards
    memory: int  # bytes that the runtime's process may use
    timeout: float  # seconds for each run of the runtime


class Verifier(ABC):
    """Checks the results of one model. It is found under its format in `zooport.verifiers`.

    Runtimes run in `zooport.isolation`, so that a crash costs only the check.
    """

    def __init__(self, context: VerifyContext) -> None:
        self.context = context
        self.trial = context  # the name that plug-ins written for zooport 0.1 use

    @abstractmethod
    def check(self, net: Net) -> Verdict:
        """Compare `net`, which this may change, with the original.

        A source that cannot be run is skipped. If it runs and `net` does not, that is a mismatch.
        After a mismatch this is called again, to find the rule at fault.
        """

    def measure(self, net: Net) -> Verdict:
        """Return a pass whose `max_error` is the worst relative L2 error of a lossy `net`."""
        return Verdict("skipped", Reason.CANNOT_MEASURE)
