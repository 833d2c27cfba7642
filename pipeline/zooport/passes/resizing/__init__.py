"""Fixing the sizes of a net whose runtime infers its shapes, as TFLite's and OpenVINO's do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar, TypeAlias, TypeVar

from zooport.dialects.runtime import LoadError, Port, is_fixed
from zooport.dialects.sizes import asked_sizes, batch_axes, fixed_ports, no_such_input, refusal
from zooport.isolation import CrashError, KilledError, MemoryLimitError, TimeLimitError, isolated
from zooport.options import ModelOptions
from zooport.passes.resizing.built_in import Operators, Shapes, check_batch, check_other_sizes
from zooport.rewrite import Journal
from zooport_codecs.errors import ErrorKind, ZooportError, missing_extra
from zooport_codecs.formats.base import BATCH
from zooport_codecs.graph import Dim, Net, Node, Shape, Value

T = TypeVar("T")

Inputs: TypeAlias = Sequence[tuple[Port, Value]]  # of one entry point


@dataclass
class Inference:
    """The shapes that a runtime infers from some input shapes. After a failure some are missing."""

    seen: dict[Value, Shape] = field(default_factory=dict)  # perhaps on one example
    known: dict[Value, Shape] = field(default_factory=dict)  # None where the size may vary
    failure: str = ""
    failed_node: Node | None = None

    @property
    def explanation(self) -> str:
        if self.failed_node is None:
            return f"the runtime cannot infer the shapes: {self.failure}"
        return f"{self.failed_node.label} does not take the new size: {self.failure}"


class Resizer(ABC):
    """A pass that gives the inputs of `net` the requested sizes, and updates all other shapes."""

    operators: ClassVar[Operators]
    runtime: ClassVar[str]  # the module, which the extra named after the format installs

    def __init__(self, net: Net, options: ModelOptions, journal: Journal) -> None:
        self.net, self._options, self._journal = net, options, journal

    @abstractmethod
    def entry_points(self) -> list[Inputs]:
        """Return the inputs of each way to call the net."""

    @abstractmethod
    def infer(self, inputs: Shapes, folder: Path) -> Inference:
        """Return the shapes that follow from `inputs`. `folder` is the same on every call."""

    @abstractmethod
    def declare(self, value: Value, shape: Shape, example: Shape) -> None:
        """Set the shape of `value`. `example` is one that it can have."""

    def run(self) -> int:
        """Fix the sizes, and return the number of inputs that changed."""
        wanted, batches = self._wanted()
        changed = {value: shape for value, shape in wanted.items() if shape != value.shape}
        if changed:
            with TemporaryDirectory() as folder:
                self._resize(wanted, batches, Path(folder))
            for value, shape in changed.items():
                self.declare(value, shape, shape)
        return len(changed)

    def _wanted(self) -> tuple[dict[Value, Shape], dict[Value, int]]:
        """Return the inputs' new shapes and their batch axes, and record what was asked for."""
        options, details = self._options, self._journal.details
        wanted: dict[Value, Shape] = {}
        batches: dict[Value, int] = {}
        names: list[str] = []
        for inputs in self.entry_points():
            ports = [port for port, _ in inputs]
            asked, axes = asked_sizes(ports, options), batch_axes(ports)
            if BATCH in options.dim and not axes:
                self._journal.warnings.append("--dim batch: no input has a batch axis")
            for (port, value), fixed in zip(inputs, fixed_ports(ports, options), strict=True):
                names += port.names
                if port.name in axes:
                    batches[value] = axes[port.name]
                if fixed.shape is not None:
                    wanted.setdefault(value, fixed.shape)
                if fixed.shape is None or fixed.shape == port.shape:
                    continue
                wanted[value] = fixed.shape
                for name in asked[port.name].values():
                    details.setdefault("dim", {})[name] = options.dim[name]
                for name in filter(options.input_shapes.__contains__, port.names):
                    details.setdefault("input_shapes", {})[name] = list(fixed.shape)
        for name in sorted(options.input_shapes.keys() - names):
            self._journal.warnings.append(no_such_input(name, names))
        return wanted, batches

    def _resize(self, wanted: Shapes, batches: Mapping[Value, int], folder: Path) -> None:
        """Resize in three steps: fix free sizes, change a fixed batch, change other fixed sizes."""
        narrowed = {value: _keeping_fixed(value, shape) for value, shape in wanted.items()}
        batched = {v: _keeping_fixed(v, shape, batches.get(v)) for v, shape in wanted.items()}
        if find_spec(self.runtime) is not None:
            first = last = self.infer(narrowed, folder)
        else:
            missing = missing_extra("inferring shapes", self.runtime, self.net.format)
            if narrowed != wanted:
                raise missing
            first = last = Inference(failure=str(missing))
        if first.failure and narrowed == wanted and not self._is_due_to(wanted, first, folder):
            # What was declared for any size holds for this one too.
            self._journal.warnings.append(
                f"only the inputs' sizes were fixed, since the runtime infers no others: "
                f"{first.failure}"
            )
            return
        if first.failure and narrowed == wanted:
            raise refusal(f"the sizes cannot be fixed: {first.explanation}")
        if first.failure:
            raise refusal(
                f"the fixed sizes cannot be changed, since the runtime infers no shapes for the "
                f"source: {first.failure}"
            )
        if batched != narrowed:
            value = next(value for value in batches if batched[value] != narrowed[value])
            old, new = (int(step[value][batches[value]] or 0) for step in (narrowed, batched))
            last = self.infer(batched, folder)
            fault = check_batch(self.net, self.operators, first.seen, last.seen, old, new)
            if fault or last.failure:
                reason = fault or last.explanation
                raise refusal(f"the batch cannot be changed from {old} to {new}: {reason}")
        if wanted != batched:
            before, last = last, self.infer(wanted, folder)
            fault = check_other_sizes(self.net, self.operators, before.seen, last.seen)
            if fault or last.failure:
                raise refusal(f"the fixed sizes cannot be changed: {fault or last.explanation}")
        for value, example in last.seen.items():
            if value.const is None and value not in wanted:
                shape = _declared(value.shape, last.known[value], first.seen.get(value), example)
                if shape is not None:
                    self.declare(value, shape, example)

    def _is_due_to(self, wanted: Shapes, failed: Inference, folder: Path) -> bool:
        """Return whether the failure comes from the sizes, and is not one that the source has."""
        if failed.failed_node is None or not self.can_judge(wanted):
            return False
        return self.infer({}, folder).failed_node is not failed.failed_node

    def can_judge(self, inputs: Shapes) -> bool:
        """Return whether `infer` needs no guess for these inputs."""
        return True


def in_runtime(function: Callable[..., T], *args: object) -> T:
    """Call `function` in the runtime's process, under the task's limits. A crash is a LoadError."""
    try:
        return isolated(function, *args)
    except (KilledError, MemoryLimitError, TimeLimitError) as error:
        message = f"the runtime {error} while it inferred shapes"
        raise ZooportError(message, kind=ErrorKind.FIXED_SIZES) from None
    except CrashError as error:
        raise LoadError(f"it {error}") from None


def _keeping_fixed(value: Value, shape: Shape, but_axis: int | None = None) -> Shape:
    """Return `shape` with the sizes that are fixed in the source, except on one axis."""
    if value.shape is None:
        return shape
    pairs = enumerate(zip(value.shape, shape, strict=True))
    return tuple(old if is_fixed(old) and axis != but_axis else new for axis, (old, new) in pairs)


def _declared(old: Shape | None, known: Shape, before: Shape | None, after: Shape) -> Shape | None:
    """Return the shape to declare. A size that may vary keeps its declaration unless it changed."""
    if None not in known:
        return known
    if old is None or before is None or not len(old) == len(before) == len(after):
        return old
    shape: list[Dim] = []
    for declared, certain, was, now in zip(old, known, before, after, strict=True):
        if certain is not None:
            shape.append(certain)
        elif declared is None or now is None:
            shape.append(None)
        else:
            shape.append(declared if was == now else now)
    return tuple(shape)
