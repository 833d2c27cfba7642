"""Running a net and its quantised copies on the samples, in a process that may crash."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from zooport.dialects.onnx.ports import input_ports
from zooport.dialects.onnx.runtime import OnnxProgram
from zooport.dialects.onnx.staging import stage
from zooport.dialects.runtime import LoadError, RunError
from zooport.isolation import CrashError, MemoryLimitError, TimeLimitError, isolated
from zooport.options import ModelOptions
from zooport.quantize import runs
from zooport.quantize.metrics import Metrics
from zooport.quantize.samples import Split, bad_samples, save_batches
from zooport.quantize.statistics import Calibration, Observer
from zooport.verify.inputs.recipes import NoInputError
from zooport.verify.onnx import seeding
from zooport.verify.onnx.inputs import candidates
from zooport_codecs.errors import ErrorKind, ModelError, ZooportError
from zooport_codecs.graph import Net
from zooport_codecs.graph.clone import clone

T = TypeVar("T")

_MADE_UP_BATCHES = 16


def unmeasurable(why: str) -> ModelError:
    """Return the error for a model whose results cannot be compared."""
    message = f"the error of quantising cannot be measured: {why}"
    return ModelError(message, kind=ErrorKind.UNMEASURABLE)


class Evaluator:
    """An evaluator runs nets on the samples, and compares their outputs with the source's.

    It keeps the samples and those outputs in `folder`.
    Its methods change the nets that they are given.
    """

    def __init__(
        self,
        source: Net,
        options: ModelOptions,
        folder: Path,
        limits: Mapping[str, Any],
        warnings: list[str],
    ) -> None:
        self._options = options
        self._folder = folder
        self._limits = limits
        self._random_nodes = seeding.unseeded(source)
        self._source = self._stage(clone(source), "source")
        if options.samples:
            batches = save_batches(options.samples, input_ports(source), options, folder, warnings)
        else:
            batches = self._make_up_batches(source)
        self.samples = Split.of(batches)
        self._input_names = [port.name for port in input_ports(source)]
        self._call_source(runs.record_outputs, self._source, self.samples.held_back)

    def calibrate(self, net: Net, observers: Mapping[Observer, int]) -> Calibration:
        """Return statistics of the float `net`. `observers` gives the rows to keep of each."""
        if not observers:
            return {}
        values = {value.name: value for value in net.graph.values()}
        names = dict.fromkeys(observer.name for observer in observers)
        net.graph.outputs = [values[name] for name in names]
        program = self._stage(net, "trial")
        batches = self.samples.calibration
        return self._call_source(runs.calibrate, program, batches, observers, self._folder)

    def measure(self, net: Net) -> Metrics:
        """Return how far `net` is from the source on the held-back samples."""
        metrics = self._call(
            runs.measure_outputs, self._stage(net, "trial"), self.samples.held_back
        )
        if metrics.is_blank:
            raise unmeasurable("the source's outputs are empty, zero or NaN on the samples")
        return metrics

    def totals(self, net: Net, batches: Sequence[Path]) -> list[float]:
        """Return the sum over `batches` of each output of `net`, which are single numbers."""
        program = replace(self._stage(net, "trial"), optimised=False, is_tuned=False)
        return self._call(runs.sum_outputs, program, batches)

    def probe(self, net: Net, batches: Sequence[Path], groups: int) -> list[float]:
        """Return the error that each group of layers causes in the sensitivity probe `net`."""
        return self._call(runs.probe, self._stage(net, "trial"), batches, groups)

    def cpu_seconds(self, net: Net) -> list[float]:
        """Return the time that the source and `net` take for one batch."""
        programs = [self._source, self._stage(net, "trial")]
        return self._call(runs.cpu_seconds, programs, self.samples.held_back[0])

    def _make_up_batches(self, source: Net) -> list[Path]:
        paths = [self._folder / f"batch-{index}.pickle" for index in range(_MADE_UP_BATCHES)]
        try:
            sets = candidates(source, self._options)
            self._call_source(runs.make_up_batches, self._source, sets, paths)
        except NoInputError as error:
            raise unmeasurable(f"no input could be made up ({error}); give --samples") from None
        return paths

    def _stage(self, net: Net, name: str) -> OnnxProgram:
        """Return the program that runs `net` as users will, but with the source's random numbers.

        Every program sees the batches in the same order, so one session can serve them all.
        """
        seeding.seed_alike(self._random_nodes, net)
        program = stage(net, self._folder / f"{name}.onnx")
        return replace(program, optimised=True, is_tuned=True, is_random=False)

    def _call_source(self, function: Callable[..., T], *args: Any) -> T:
        """Call a function that runs the float net, whose failures are not the quantiser's."""
        try:
            return self._isolated(function, *args)
        except LoadError as error:
            raise unmeasurable(f"the runtime cannot load the source: {error}") from None
        except RunError as error:
            if self._options.samples:
                names = ", ".join(map(repr, self._input_names))
                problem = f"the model does not run on {names}: {error}"
                raise bad_samples(self._options.samples, problem) from None
            why = f"the source does not run on made-up inputs ({error}); give --samples"
            raise unmeasurable(why) from None

    def _call(self, function: Callable[..., T], *args: Any) -> T:
        """Call a function that runs a quantised net."""
        try:
            return self._isolated(function, *args)
        except (LoadError, RunError) as error:
            message = f"the runtime refuses the quantised model: {error}"
            raise ModelError(message, kind=ErrorKind.MISMATCH) from None

    def _isolated(self, function: Callable[..., T], *args: Any) -> T:
        try:
            return isolated(function, *args, **self._limits)
        except CrashError as error:  # no ModelError, since another machine may well succeed
            kinds = {TimeLimitError: ErrorKind.TIMEOUT, MemoryLimitError: ErrorKind.OUT_OF_MEMORY}
            kind = kinds.get(type(error), ErrorKind.CRASH)
            raise ZooportError(f"while quantising, the runtime {error}", kind=kind) from None
