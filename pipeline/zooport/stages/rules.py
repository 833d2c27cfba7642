"""Listing the rules that the stages apply."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from zooport.stages.order import OPTIMISE, STAGES
from zooport.stages.stage import Passes, Stage
from zooport_codecs.plugins import plugins


class RuleInfo(NamedTuple):
    format: str
    stage: str
    name: str
    summary: str


def rules_of(format: str, stages: Iterable[Stage] = STAGES) -> Iterator[RuleInfo]:
    """Yield each rule that `stages` have for `format`. Rules that share a name count as one."""
    for stage in stages:
        if not isinstance(stage, Passes):
            continue
        summaries: dict[str, str] = {}
        for pass_set in stage.pass_sets(format):
            for rule in pass_set.rules:
                summaries.setdefault(rule.name, rule.summary)
        for name, summary in summaries.items():
            yield RuleInfo(format, stage.name, name, summary)


def all_rules() -> Iterator[RuleInfo]:
    """Yield every rule. The default ones come first, since each set is imported on demand."""
    others = [stage for stage in STAGES if stage is not OPTIMISE]
    for stage in (OPTIMISE, *others):
        for format in plugins("formats"):
            yield from rules_of(format, [stage])
