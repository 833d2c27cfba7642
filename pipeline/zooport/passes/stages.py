"""Finding the sets of rules that a model's options call for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from zooport.options import ModelOptions
from zooport_codecs.plugins import plugins

if TYPE_CHECKING:
    from zooport.passes import PassSet

STAGES = ("dims", "default", "weights", "kernels")  # migrations come after the first


class RuleInfo(NamedTuple):
    format: str
    stage: str
    name: str
    summary: str


def _points(format: str, stage: str) -> list[str]:
    return [name for name in plugins("passes") if name.split(".")[:2] == [format, stage]]


def has_stage(format: str, stage: str) -> bool:
    return bool(_points(format, stage))


def modules(format: str, stage: str) -> list[str]:
    return [plugins("passes")[name].module for name in _points(format, stage)]


def is_enabled(stage: str, options: ModelOptions) -> bool:
    return {
        "dims": bool(options.dim or options.input_shapes),
        "default": options.passes != "none",
        "weights": options.weights is not None,
        "kernels": options.passes == "kernels",
    }[stage]


def pass_sets(format: str, stage: str) -> list[PassSet]:
    return [plugins("passes")[name].load() for name in _points(format, stage)]


def rules_of(format: str, stages: Iterable[str] = STAGES) -> Iterator[RuleInfo]:
    for stage in stages:
        rules = [rule for pass_set in pass_sets(format, stage) for rule in pass_set.rules]
        summaries = {rule.name: rule.summary for rule in reversed(rules)}
        for name in dict.fromkeys(rule.name for rule in rules):
            yield RuleInfo(format, stage, name, summaries[name])


def all_rules() -> Iterator[RuleInfo]:
    """Those of the default stage first, since each set is imported only when it is reached."""
    for stage in sorted(STAGES, key="default".__ne__):
        for format in plugins("formats"):
            yield from rules_of(format, [stage])
