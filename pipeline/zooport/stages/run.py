"""Applying the stages to one net, and making sure that it still computes the same.

Translations divide the stages into *legs*: runs of stages in one format. A leg is verified in that
format's runtime, and a translation across two runtimes, so a mismatch always points at what caused
it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Protocol

from zooport.options import ModelOptions
from zooport.rewrite import Journal
from zooport.stages.leg import Leg, Result
from zooport.stages.order import FIX_SIZES
from zooport.stages.stage import Resources, Stage, StageContext, Translation
from zooport.stages.stopwatch import Stopwatch
from zooport.verify import Verdict, VerifyContext
from zooport.verify.reasons import TRANSIENT, Reason
from zooport_codecs.errors import ErrorKind, ModelError, ZooportError
from zooport_codecs.formats import get_format, write_net
from zooport_codecs.graph import Net
from zooport_codecs.graph.clone import clone
from zooport_codecs.plugins import plugins


class Original(Protocol):
    """A model as it was before some stages."""

    def net(self) -> Net:
        """Return a fresh copy."""

    def path(self) -> Path:
        """Return its main file on the local disk."""


@dataclass(frozen=True)
class _Intermediate:
    """The model between two stages, which is written to a file only if a runtime needs one."""

    net: Callable[[], Net]
    path: Callable[[], Path]

    @classmethod
    def of(cls, net: Net, folder: Path) -> _Intermediate:
        path = folder / f"model{get_format(net.format).suffixes[0]}"

        @cache
        def written() -> Path:
            write_net(clone(net), path)
            return path

        return cls(partial(clone, net), written)


def run_stages(
    original: Original,
    net: Net,
    stages: Sequence[Stage],
    options: ModelOptions,
    resources: Resources,
    stopwatch: Stopwatch,
) -> Result:
    """Apply `stages` to `net`, a copy of `original`. Raise if the result cannot be trusted."""
    results: list[Result] = []
    for index, (own_stages, translation) in enumerate(_legs(stages)):
        for_leg = replace(resources, scratch=resources.scratch / f"leg-{index}")
        own_options = options if FIX_SIZES in own_stages else _without_fixing(options)
        context = _verify_context(original, own_options, for_leg)
        results.append(Leg(net.format, own_stages, context, for_leg, stopwatch).run(net))
        if translation is not None:
            net = results[-1].net
            if results[-1].journal.changed:
                original = _Intermediate.of(net, for_leg.scratch / "result")
            for_step = replace(resources, scratch=for_leg.scratch / "translation")
            results.append(_translate(original, net, translation, options, for_step, stopwatch))
            original = _Intermediate.of(results[-1].net, for_step.scratch / "result")
            net = original.net()
    result = _joined(results)
    if options.verify == "require":
        _require_pass(result.verdict)
    return result


def repeat_stages(
    net: Net, stages: Sequence[Stage], options: ModelOptions, resources: Resources
) -> Net:
    """Build a result again without verifying it. `options` skip the rules that were dropped."""
    context = StageContext(options, Journal(), resources)
    for stage in stages:
        net = stage.apply(net, context)
    return net


def _legs(stages: Sequence[Stage]) -> Iterator[tuple[list[Stage], Translation | None]]:
    """Yield the stages of each format, with the translation that follows them."""
    own: list[Stage] = []
    for stage in stages:
        if isinstance(stage, Translation):
            yield own, stage
            own = []
        else:
            own.append(stage)
    yield own, None


def _without_fixing(options: ModelOptions) -> ModelOptions:
    """Return the options for a leg whose sizes an earlier leg has already fixed."""
    verify_dims = options.verify_dims | options.dim
    return replace(options, dim={}, input_shapes={}, verify_dims=verify_dims)


def _verify_context(
    original: Original, options: ModelOptions, resources: Resources
) -> VerifyContext:
    scratch = resources.scratch / "verify"
    if options.verify != "off":
        scratch.mkdir(parents=True)
    return VerifyContext(
        original.net, original.path, options, scratch, resources.memory, resources.runtime_timeout
    )


def _translate(
    original: Original,
    net: Net,
    stage: Translation,
    options: ModelOptions,
    resources: Resources,
    stopwatch: Stopwatch,
) -> Result:
    journal = Journal()
    with stopwatch(stage.timer):
        translated = stage.apply(clone(net), StageContext(options, journal, resources))
    if options.verify == "off":
        return Result(translated, journal)
    with stopwatch("verify"):
        translator = plugins("translators")[f"{net.format}.{stage.target}"].load()
        context = _verify_context(original, options, resources)
        verdict: Verdict = translator.verify(context, clone(translated), journal.correspondence)
    if verdict.outcome == "mismatch":
        message = f"its translation to {stage.target} failed verification: {verdict.explanation}"
        raise ModelError(message, kind=ErrorKind.MISMATCH)
    if verdict.outcome == "passed":  # the key keeps these facts apart from those of the legs
        facts = {"max_error": verdict.max_error, **verdict.facts}
        verdict = replace(verdict, facts={f"to_{stage.target}": facts})
    return Result(translated, journal, verdict=verdict)


def _joined(results: Sequence[Result]) -> Result:
    """Return the last net, with the journals and verdicts of all `results` merged."""
    if len(results) == 1:
        return results[0]
    journal, dropped_rules = Journal(), {}
    for result in results:
        journal.extend(result.journal)
        dropped_rules.update(result.dropped_rules)
    verdicts = [result.verdict for result in results if result.verdict is not None]
    return Result(results[-1].net, journal, dropped_rules, _weakest(verdicts))


def _weakest(verdicts: Sequence[Verdict]) -> Verdict | None:
    """Return the verdict of a skipped check if there is one, or else a pass with all the facts."""
    of_changes = [verdict for verdict in verdicts if verdict.reason != Reason.NOTHING_CHANGED]
    if not of_changes:
        return None
    if skipped := [verdict for verdict in of_changes if verdict.outcome != "passed"]:
        # A transient reason takes priority, so that the next run tries the model again.
        return next((verdict for verdict in skipped if verdict.reason in TRANSIENT), skipped[0])
    facts: dict[str, Any] = {}
    for verdict in of_changes:
        facts |= verdict.facts
    # The error of a lossy stage is relative, and so cannot be compared with the others.
    lossy = [verdict for verdict in of_changes if "budget" in verdict.facts]
    worst = max(lossy or of_changes, key=lambda verdict: verdict.max_error or 0.0)
    return replace(worst, facts=facts | worst.facts)


def _require_pass(verdict: Verdict | None) -> None:
    if verdict is None or verdict.outcome == "passed" or verdict.reason == Reason.NOTHING_CHANGED:
        return
    # Only a ModelError is remembered as a known failure.
    error = ZooportError if verdict.reason in TRANSIENT else ModelError
    needs_memory = verdict.reason == Reason.OUT_OF_MEMORY
    kind = ErrorKind.OUT_OF_MEMORY if needs_memory else ErrorKind.UNVERIFIED
    raise error(f"verification is required, but {verdict.explanation}", kind=kind)
