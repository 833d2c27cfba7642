"""Migrating TOSA nets from any version to any later one, a version at a time."""

from __future__ import annotations

from itertools import pairwise

from zooport.migrations import Migrator
from zooport.migrations.tosa import operands, regions, removals, to_0_25, to_0_90, zero_points
from zooport.migrations.tosa.site import STEPS, Site
from zooport.options import ModelOptions
from zooport.rewrite import Journal
from zooport.rewrite.editor import Declined
from zooport_codecs.errors import ModelError
from zooport_codecs.formats.tosa import order, versions
from zooport_codecs.formats.tosa.versions import PUBLISHED, RANK, describe
from zooport_codecs.graph import Net, inline_composites

__all__ = ["MIGRATOR", "to_0_90", "zero_points"]  # importing a module registers its steps

# Edits of the whole net, which come before and after the steps that lead to a version.
_BEFORE_STEPS = {
    "0.22-inline": [to_0_25.forget_files],
    "0.60": [regions.gather_blocks],
    "1.0": [regions.separate_blocks, removals.make_signed],
}
_AFTER_STEPS = {"1.0": [operands.own_tables]}


class TosaMigrator(Migrator):
    def check_target(self, target: str) -> None:
        versions.named(target)

    def migrate(self, net: Net, target: str, options: ModelOptions, journal: Journal) -> None:
        goals = versions.named(target)
        is_stored = versions.is_stored(net.extras.get("version", {}))
        if is_stored and net.extras["layouts"][0] in goals:
            return
        layouts = net.extras["layouts"] if is_stored else _candidate_versions(net, options)
        goal = next((name for name in reversed(goals) if name in layouts), goals[-1])
        if RANK[goal] < RANK[layouts[0]]:
            raise ModelError(
                f"it is TOSA {describe(layouts)}, which cannot be migrated back to {target}"
            )

        # A file without a stored version may fit several. They agree on its meaning, so the steps
        # among them only tidy up, and are not reported.
        ahead = [name for name in PUBLISHED if RANK[layouts[0]] < RANK[name] <= RANK[goal]]
        _run(ahead, net, journal)
        path = [describe(layouts), *(name for name in ahead if name not in layouts)]
        versions.stamp(net, goal)
        net.extras.pop("identifier", None)
        if len(path) == 1:
            path = [f"{path[0]} (not stored)", net.extras["layouts"][0]]
        journal.steps += [f"{old} -> {new}" for old, new in pairwise(path)]


def _candidate_versions(net: Net, options: ModelOptions) -> list[str]:
    """Return the versions that the file fits, narrowed to `source_version` if that is given."""
    layouts: list[str] = net.extras["layouts"]
    if (wanted := options.source_version.get("tosa")) is None:
        return layouts
    if agreed := [name for name in layouts if name in versions.named(wanted)]:
        return agreed
    raise ModelError(f"it is not TOSA {wanted}; it fits {describe(layouts)}")


def _run(ahead: list[str], net: Net, journal: Journal) -> None:
    inline_composites(net)
    contents = {graph: (graph.nodes, graph.declared) for graph in net.walk()}
    for version in ahead:
        try:
            _reach(version, net, journal)
        except (Declined, ModelError) as error:
            raise ModelError(f"cannot be migrated to TOSA {version}: {error}") from None
    for graph, before in contents.items():
        if (graph.nodes, graph.declared) != before:
            order.forget(graph)


def _reach(version: str, net: Net, journal: Journal) -> None:
    """Run the steps of `version` in the order of their definition, each over the whole net."""
    for edit in _BEFORE_STEPS.get(version, ()):
        edit(net, journal)
    for ops, step in STEPS.at(version):
        for node in [node for graph in net.walk() for node in graph.nodes if node.op in ops]:
            label = node.label
            try:
                step(Site(node))
            except (Declined, ModelError) as error:
                raise Declined(f"{label}: {error}") from None
    for edit in _AFTER_STEPS.get(version, ()):
        edit(net, journal)


MIGRATOR = TosaMigrator()
