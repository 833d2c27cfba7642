"""The adapter between the verifiers and the runtime of one format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from zooport.dialects.runtime import LoadError, Port, Program, RunError
from zooport.dialects.sizes import fixed_ports
from zooport.isolation import CrashError, KilledError, MemoryLimitError, TimeLimitError, isolated
from zooport.verify import Verdict, VerifyContext
from zooport.verify.inputs.evidence import Evidence, Lookups
from zooport.verify.reasons import Reason
from zooport.verify.rounding import USUAL, Allowance, Grid
from zooport.verify.runs import check_loads
from zooport_codecs.formats import get_format, write_net
from zooport_codecs.graph import Graph, Net, Node, Value
from zooport_codecs.plugins import plugins

T = TypeVar("T")

FAILURES = (LoadError, RunError, CrashError)  # what `Harness.call` raises for a model's own fault


class SkipError(Exception):
    """The check cannot be made."""

    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.verdict = Verdict("skipped", reason, detail)


class StoppedError(SkipError):
    """A limit or a kill stopped the runtime, which says nothing about the model."""


@dataclass(frozen=True)
class Entry:
    """One way to call a model. The ports and the values go together by position."""

    name: str | None
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    input_values: Sequence[Value]
    output_values: Sequence[Value]

    def about(self, text: str) -> str:
        """Return a message that says which entry point it is about."""
        return text if self.name is None else f"signature {self.name!r}: {text}"


class Harness(ABC):
    """Runs the nets of one format in its runtime, within the limits of `context`."""

    lookups: ClassVar[Lookups]
    has_state: ClassVar[bool] = True  # whether a run may change what the next one gives
    # Whether the runtime goes by the declared types and shapes of inner values.
    trusts_declarations: ClassVar[bool] = True
    # The sets of kernels to compare layers with, first the one nearest to the specification.
    layer_kernels: ClassVar[Sequence[str]] = ("default",)
    # Why a check is skipped when the source fails in each way.
    skip_reasons: ClassVar[Mapping[type[Exception], Reason]] = {
        LoadError: Reason.SOURCE_DOES_NOT_RUN,
        RunError: Reason.SOURCE_DOES_NOT_RUN,
        CrashError: Reason.SOURCE_DOES_NOT_RUN,
        MemoryLimitError: Reason.OVER_LIMIT,
        TimeLimitError: Reason.OVER_LIMIT,
    }

    def __init__(self, context: VerifyContext) -> None:
        self.context = context

    def require_runtime(self, net: Net) -> None:  # noqa: B027 - most runtimes are always there
        """Raise SkipError if no runtime can be had for `net`."""

    @abstractmethod
    def entries(self, net: Net, path: Path) -> list[Entry]:
        """Return the entry points of `net`, which the file at `path` holds."""

    @abstractmethod
    def programs(self, net: Net, path: Path) -> dict[str, Program]:
        """Return the file's program for each set of kernels, "default" first."""

    def source_programs(self, net: Net) -> dict[str, Program]:
        """Return the programs of the source file itself, so that a fault in reading it shows."""
        return self.programs(net, self.context.path())

    def stage(self, net: Net, folder: Path) -> tuple[Path, dict[str, Program]]:
        """Write `net`, which this may change, into `folder`. Return its file and its programs."""
        path = write_net(net, folder / f"model{get_format(net.format).suffixes[0]}")[0]
        return path, self.programs(net, path)

    def evidence(self, value: Value) -> Evidence:
        return self.lookups.evidence(value)

    def fixed_inputs(self, entry: Entry) -> Sequence[Port]:
        """Return the inputs as `--dim` and `input_shapes` make them, fixed sizes included."""
        return fixed_ports(entry.inputs, self.context.options)

    def pools_rows(self, output: Value) -> bool:
        """Return whether `output` is one list for the whole batch, such as of detections."""
        return False

    def optimised(self, program: Program) -> Program | None:
        """Return the program with the runtime's default optimisations, if checks turn them off."""
        return None

    def load_error(self, program: Program, entries: Sequence[str | None] = (None,)) -> str:
        """Return why the runtime does not load `program`, or "" if it does."""
        try:
            self.call(check_loads, program, entries)
        except FAILURES as error:
            return describe(error)
        return ""

    def call(
        self, function: Callable[..., T], *args: Any, on_source: bool = False, **keywords: Any
    ) -> T:
        """Call `function` in the runtime's process. A crash counts only if it happens twice."""
        if keywords:
            function = partial(function, **keywords)
        limits: dict[str, Any] = {"timeout": self.context.timeout, "memory": self.context.memory}
        try:
            try:
                return isolated(function, *args, **limits)
            except (MemoryLimitError, TimeLimitError):
                raise
            except CrashError:
                return isolated(function, *args, **limits)
        except (MemoryLimitError, TimeLimitError) as error:
            reason = self.skip_reasons[type(error)] if on_source else Reason.OVER_LIMIT
            raise StoppedError(reason, describe(error)) from None
        except KilledError as error:
            raise StoppedError(Reason.KILLED, describe(error)) from None

    # The rest serves the comparison of a translation, layer by layer.

    def grid(self, value: Value) -> Grid | None:
        """Return the grid that `value` is quantised to, as codes or as floats, if there is one."""
        return None

    def allowance(self, node: Node) -> Allowance:
        """Return how far another runtime's result of `node` may be from this one's."""
        return USUAL

    def names(self, value: Value) -> Sequence[str]:
        return [value.name]

    def can_watch(self, value: Value) -> bool:
        """Return whether `value` can be made an output."""
        return True

    def add_ends(
        self,
        net: Net,
        graph: Graph,
        entry: str | None,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
    ) -> None:
        """Add inputs and outputs after those of the entry point, whose graph is `graph`."""
        graph.inputs = [*graph.inputs, *inputs]
        graph.outputs = [*graph.outputs, *outputs]


def harness_for(net: Net, context: VerifyContext) -> Harness:
    """Return the harness of the net's format. Raise SkipError if no runtime can be had."""
    point = plugins("verifiers").get(net.format)
    harness_type = point and getattr(point.load(), "harness_type", None)
    if not harness_type:
        raise SkipError(Reason.NO_RUNTIME, net.format)
    harness: Harness = harness_type(context)
    harness.require_runtime(net)
    return harness


def describe(error: Exception) -> str:
    return f"the runtime {error}" if isinstance(error, CrashError) else str(error)
