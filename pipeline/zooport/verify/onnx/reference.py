"""The source of a check: the inputs that it accepts, and what it gives for them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from zooport.isolation import CrashError, MemoryLimitError, TimeLimitError, isolated
from zooport.verify import Verdict, VerifyContext
from zooport.verify.data import given_inputs
from zooport.verify.onnx import runtime, seeding, subgraphs
from zooport.verify.onnx.inputs import Inputs
from zooport.verify.onnx.runtime import Case, LoadError, RunError
from zooport.verify.onnx.staging import Program, is_narrow, stage
from zooport.verify.reasons import Reason
from zooport_codecs.graph import Net, inline_composites
from zooport_codecs.graph.clone import clone

T = TypeVar("T")

FAILURES = (LoadError, RunError, CrashError)
_SKIP_REASONS: dict[type[Exception], str] = {
    LoadError: Reason.SOURCE_DOES_NOT_LOAD,
    RunError: Reason.SOURCE_REFUSES_INPUTS,
    MemoryLimitError: Reason.OUT_OF_MEMORY,
    TimeLimitError: Reason.TOO_SLOW,
    CrashError: Reason.SOURCE_CRASHES,
}


def describe(error: Exception) -> str:
    return f"the runtime {error}" if isinstance(error, CrashError) else str(error)


class Reference:
    def __init__(self, context: VerifyContext) -> None:
        self.context = context
        self.work = context.scratch / "check"  # for the files that one check needs
        self.net = context.net()
        inline_composites(self.net)
        self.random = seeding.unseeded(self.net)
        self.precisions = subgraphs.precisions(self.net)

    def copy(self) -> Net:
        """The source, with its random operators seeded."""
        net = clone(self.net)
        seeding.seed_alike(self.random, net)
        return net

    def call(self, function: Callable[..., T], *args: Any) -> T:
        return isolated(function, *args, timeout=self.context.timeout, memory=self.context.memory)

    def stage(self, net: Net) -> Program:
        """Use `net` up. The program lasts until the next is staged."""
        return stage(net, self.work / "model.onnx")

    def run(self, function: Callable[..., T], net: Net, *args: Any) -> T:
        """Call one of the functions of `runtime` on `net`, which this uses up."""
        return self.call(function, self.stage(net), *args)

    def optimiser_refusal(self, program: Program) -> str:
        try:
            return self.call(runtime.optimiser_refusal, program)
        except (MemoryLimitError, TimeLimitError):  # our limits, which the user may not have
            return ""
        except CrashError as error:
            return describe(error)

    @cached_property
    def can_be_optimised(self) -> bool:
        return not self.optimiser_refusal(Program(self.context.path()))

    @cached_property
    def cases(self) -> list[Case] | Verdict:
        """The sets of inputs that the source accepts, or the reason why there are none."""
        graph = self.net.graph
        data = given_inputs(self.context.options, (value.name for value in graph.inputs))
        if isinstance(data, Verdict):
            return data
        sets = Inputs(self.net, self.context.options, data).candidates()
        paths = [self.context.scratch / f"outputs-{index}.pickle" for index in range(len(sets))]
        failure = None
        try:
            if seeding.random_nodes(self.net) or any(
                map(is_narrow, (*graph.inputs, *graph.outputs))
            ):
                self.run(runtime.try_source, self.copy(), sets, paths)
            else:  # the file itself, so that a fault in our reading of it shows too
                self.call(runtime.try_source, Program(self.context.path()), sets, paths)
        except FAILURES as error:  # the sets that were done by then still count
            failure = Verdict("skipped", _SKIP_REASONS[type(error)], describe(error))
        cases = [
            Case(candidates[runtime.load(choice)], path)
            for candidates, path in zip(sets, paths, strict=True)
            if (choice := path.with_suffix(".feed")).exists()
        ]
        return failure if failure and not cases else cases
