"""TOSA, from any version to any later one, a step at a time."""

from __future__ import annotations

from itertools import pairwise

from zooport.migrations import Migrator
from zooport.migrations.tosa import operands, to_0_25, to_0_90, zero_points
from zooport.migrations.tosa.step import Step
from zooport.options import ModelOptions
from zooport.rewrite import Journal
from zooport_codecs.errors import ModelError
from zooport_codecs.formats.tosa import order, versions
from zooport_codecs.formats.tosa.versions import RANK, describe
from zooport_codecs.graph import Net, inline_composites

STEPS = (*to_0_25.STEPS, zero_points.TO_0_30, *to_0_90.STEPS, operands.TO_1_0, Step("1.1"))


class TosaMigrator(Migrator):
    def check_target(self, target: str) -> None:
        versions.named(target)

    def migrate(self, net: Net, target: str, options: ModelOptions, journal: Journal) -> None:
        goals = versions.named(target)
        is_stored = versions.is_stored(net.extras.get("version", {}))
        if is_stored and net.extras["layouts"][0] in goals:
            return
        layouts = net.extras["layouts"] if is_stored else _narrowed(net, options)
        goal = next((name for name in reversed(goals) if name in layouts), goals[-1])
        if RANK[goal] < RANK[layouts[0]]:
            raise ModelError(
                f"it is TOSA {describe(layouts)}, which cannot be migrated back to {target}"
            )

        # Candidates agree on the meaning, so steps among them only tidy up, and go unreported.
        steps = [step for step in STEPS if RANK[layouts[0]] < RANK[step.version] <= RANK[goal]]
        _run(steps, net, journal)
        path = [describe(layouts), *(step.version for step in steps if step.version not in layouts)]
        versions.stamp(net, goal)
        net.extras.pop("identifier", None)
        if len(path) == 1:
            path = [f"{path[0]} (not stored)", net.extras["layouts"][0]]
        journal.steps += [f"{old} -> {new}" for old, new in pairwise(path)]


def _narrowed(net: Net, options: ModelOptions) -> list[str]:
    layouts: list[str] = net.extras["layouts"]
    if (wanted := options.source_version.get("tosa")) is None:
        return layouts
    if agreed := [name for name in layouts if name in versions.named(wanted)]:
        return agreed
    raise ModelError(f"it is not TOSA {wanted}; it fits {describe(layouts)}")


def _run(steps: list[Step], net: Net, journal: Journal) -> None:
    inline_composites(net)
    contents = {graph: (graph.nodes, graph.declared) for graph in net.walk()}
    for step in steps:
        step.apply(net, journal)
    for graph, before in contents.items():
        if (graph.nodes, graph.declared) != before:
            order.forget(graph)


MIGRATOR = TosaMigrator()
