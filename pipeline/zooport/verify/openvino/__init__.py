"""Running an OpenVINO model before and after a change, on the CPU in float32."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any, TypeVar

from zooport.isolation import CrashError, isolated
from zooport.verify import Verdict, Verifier
from zooport.verify.compare import compare
from zooport.verify.data import given_inputs
from zooport.verify.openvino import inputs, runtime
from zooport.verify.openvino.runtime import Interface, Port
from zooport.verify.random_inputs import NoInputError
from zooport.verify.reasons import Reason
from zooport.verify.verdicts import LIMITS, over_limit, overall
from zooport_codecs.errors import missing_extra
from zooport_codecs.formats import write_net
from zooport_codecs.graph import Array, Net

T = TypeVar("T")

_REFUSALS = (CrashError, RuntimeError, TypeError, ValueError)


@dataclass(frozen=True)
class _Baseline:
    interface: Interface
    feeds: list[list[Array]]
    outputs: list[list[Array]]  # for each feed


class OpenVinoVerifier(Verifier):
    def check(self, net: Net) -> Verdict:
        baseline = self._baseline
        if isinstance(baseline, Verdict):
            return baseline
        files = write_net(net, self.context.scratch / "changed.xml")
        try:
            if change := _change(baseline.interface, self._call(runtime.describe, str(files[0]))):
                return Verdict("mismatch", Reason.INTERFACE_CHANGED, change)
            results = self._call(runtime.run, str(files[0]), [[feed] for feed in baseline.feeds])
        except LIMITS as error:
            return over_limit(error)
        except _REFUSALS as error:
            return Verdict("mismatch", Reason.RESULT_DOES_NOT_RUN, _explain(error))
        finally:
            for file in files:
                file.unlink()
        return replace(_judge(baseline, results), facts={"runs": len(results)})

    def _call(self, function: Callable[..., T], *args: Any) -> T:
        return isolated(function, *args, timeout=self.context.timeout, memory=self.context.memory)

    @cached_property
    def _baseline(self) -> _Baseline | Verdict:
        if find_spec("openvino") is None:
            advice = missing_extra("verifying an OpenVINO model", "openvino", "openvino")
            return Verdict("skipped", Reason.NOT_INSTALLED, str(advice))
        options, path = self.context.options, str(self.context.path())
        values = self.context.net().graph.inputs
        try:
            interface = self._call(runtime.describe, path)
            names = (name for port in interface.inputs for name in (*port.names, port.layer))
            if isinstance(data := given_inputs(options, names), Verdict):
                return data
            runs = inputs.feeds(list(zip(interface.inputs, values, strict=True)), options, data)
            results = self._call(runtime.run, path, runs)
        except NoInputError as error:
            return error.verdict
        except LIMITS as error:
            return over_limit(error)
        except _REFUSALS as error:
            return Verdict("skipped", Reason.SOURCE_DOES_NOT_RUN, _explain(error))
        done = [(run[at], out) for run, (at, out) in zip(runs, results, strict=True) if at >= 0]
        return _Baseline(interface, [feed for feed, _ in done], [out for _, out in done])


def _judge(baseline: _Baseline, results: list[tuple[int, list[Array]]]) -> Verdict:
    labels = [port.label for port in baseline.interface.outputs]
    return overall(
        compare([*zip(labels, want, strict=True)], [*zip(labels, got, strict=True)])
        if place >= 0
        else Verdict("mismatch", Reason.RESULT_DOES_NOT_RUN, "it refuses one set of inputs")
        for want, (place, got) in zip(baseline.outputs, results, strict=True)
    )


def _change(before: Interface, after: Interface) -> str:
    """How code that calls the source would fail on the result, if it would."""
    for side, olds, news in zip(("input", "output"), before, after, strict=True):
        if len(olds) != len(news):
            return f"{len(olds)} {side}s became {len(news)}"
        for old, new in zip(olds, news, strict=True):
            if not set(old.names) <= set(new.names):
                return f"the {side} named {list(old.names)} is now named {list(new.names)}"
            # What an output is declared to be may loosen; what it is shows when it is compared.
            if old.type != new.type or (side == "input" and _show(old) != _show(new)):
                return f"the {side} {old.label!r} was {_show(old)} and is {_show(new)}"
    return ""


def _show(port: Port) -> str:
    sizes = [str(low) if low == high else f"{low}..{high or ''}" for low, high in port.bounds or ()]
    layout = "" if port.layout == "[...]" else f" in the layout {port.layout}"
    return f"{port.type}[{'...' if port.bounds is None else ', '.join(sizes)}]{layout}"


def _explain(error: Exception) -> str:
    if isinstance(error, CrashError):
        return f"the process {error}"
    lines = [line for line in str(error).splitlines() if not line.startswith("Exception from")]
    return " ".join(" ".join(lines).split())[:400]
