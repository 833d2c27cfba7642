"""The kinds of stage. Each takes a net and returns one, and imports its code only when it runs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from zooport.options import ModelOptions
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.plugins import plugins

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from zooport.passes import PassSet
    from zooport.rewrite import Journal
    from zooport_codecs.graph import Net


@dataclass(frozen=True)
class Resources:
    """The scratch folder, memory, threads and time that the work on one model may use."""

    scratch: Path  # a folder of its own, made when it is first needed and removed afterwards
    memory: int  # in bytes, for the task's process and its runtime's together
    threads: int
    timeout: float  # in seconds, for the whole model
    can_have_more_memory: bool = False  # on a retry, alone or on a larger worker

    @property
    def runtime_timeout(self) -> float:
        """The limit for one runtime call. It is below the task's, so a slow check is skipped."""
        return self.timeout / 4


@dataclass(frozen=True)
class StageContext:
    """The options, journal and resources that a stage receives with the net."""

    options: ModelOptions
    journal: Journal
    resources: Resources


@dataclass(frozen=True, kw_only=True)
class Stage(ABC):
    """One step in the conversion of a net."""

    name: str
    is_wanted: Callable[[ModelOptions], object]
    # The flag that requests the stage, and the option values that turn it off for a format that it
    # does not support.
    flag: str = ""
    unset: Mapping[str, Any] = field(default_factory=dict)
    timer: str = "passes"  # the key of its time in a model's `seconds`
    is_lossy: bool = False
    is_cheap_to_repeat: bool = True  # and gives the same net on every machine

    @abstractmethod
    def supports(self, format: str) -> bool:
        """Return whether the stage can work on a net of this format."""

    @abstractmethod
    def apply(self, net: Net, context: StageContext) -> Net:
        """Apply the stage and return the result, which may be `net` itself, modified."""


@dataclass(frozen=True, kw_only=True)
class Passes(Stage):
    """A stage that applies the sets of rules that are registered as `FORMAT.<name>`."""

    def supports(self, format: str) -> bool:
        return bool(self.entry_points(format))

    def apply(self, net: Net, context: StageContext) -> Net:
        for pass_set in self.pass_sets(net.format):
            pass_set.apply(net, context.options, context.journal)
        return net

    def entry_points(self, format: str) -> list[EntryPoint]:
        points = plugins("passes").items()
        return [point for name, point in points if name.split(".")[:2] == [format, self.name]]

    def pass_sets(self, format: str) -> list[PassSet]:
        return [point.load() for point in self.entry_points(format)]


@dataclass(frozen=True, kw_only=True)
class Migration(Stage):
    """A stage that migrates the net to each version that `--target` gives for its format."""

    def supports(self, format: str) -> bool:
        return format in plugins("migrations")

    def apply(self, net: Net, context: StageContext) -> Net:
        from zooport.rewrite import RuleError

        for target in context.options.target.get(net.format, ()):
            migrator = plugins("migrations")[net.format].load()
            try:
                migrator.migrate(net, target, context.options, context.journal)
            except RuleError as error:  # a migration cannot do without one of its steps
                message = f"cannot migrate to {target}: {error}"
                raise ModelError(message, kind=ErrorKind.MIGRATION) from None
            except ModelError as error:
                if error.kind == ErrorKind.BAD_FILE:
                    error.kind = ErrorKind.MIGRATION
                raise
        return net


@dataclass(frozen=True, kw_only=True)
class Quantization(Stage):
    """A stage that calibrates on samples and gives each layer as few bits as the budget allows."""

    def supports(self, format: str) -> bool:
        return format == "onnx"

    def apply(self, net: Net, context: StageContext) -> Net:
        from zooport.quantize.quantizer import quantize

        resources = context.resources
        limits = {"timeout": resources.timeout, "memory": resources.memory}
        resources.scratch.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=resources.scratch) as folder:
            return quantize(net, context.options, context.journal, Path(folder), limits)


@dataclass(frozen=True, kw_only=True)
class Translation(Stage):
    """A stage that translates the net into the format `target`."""

    target: str

    def supports(self, format: str) -> bool:
        return f"{format}.{self.target}" in plugins("translators")

    def apply(self, net: Net, context: StageContext) -> Net:
        translator = plugins("translators")[f"{net.format}.{self.target}"].load()
        translated: Net = translator.translate(net, context)
        context.journal.steps.append(f"{net.format} -> {self.target}")
        return translated
