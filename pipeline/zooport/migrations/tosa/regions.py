"""Moving the blocks of control flow into one region (0.60), and then each into its own (1.0)."""

from __future__ import annotations

from zooport.rewrite import Journal
from zooport_codecs.errors import ModelError
from zooport_codecs.graph import Graph, Net
from zooport_codecs.graph.names import Namer

BRANCHES = {"COND_IF": ("then", "else"), "WHILE_LOOP": ("cond", "body")}


def _set_region(graph: Graph, name: str) -> None:
    graph.extras.pop("region", None)
    if name != graph.name:
        graph.extras["region"] = name


def gather_blocks(net: Net, journal: Journal) -> None:
    """Put all blocks into one region, as 0.60 requires."""
    for graph in net.walk():
        _set_region(graph, "main")


def separate_blocks(net: Net, journal: Journal) -> None:
    """Give each block its own region, since from 1.0 control flow names regions, not blocks."""
    regions = {graph: graph.extras.get("region", graph.name) for graph in net.walk()}
    leaders = {region: graph for graph, region in reversed(regions.items())}
    net.extras.pop("entry_at", None)
    namer = Namer()
    for region in leaders:
        namer.claim(region)
    targets: dict[tuple[str, str], str] = {}
    for graph, region in regions.items():
        name = region if leaders[region] is graph else namer.claim(graph.name)
        targets.setdefault((region, graph.name), name)
        _set_region(graph, name)
    for graph, region in regions.items():
        for node in graph.nodes:
            roles = BRANCHES.get(node.op, ())
            names = [node.attrs.pop(f"{role}_branch", "") for role in roles]
            names_regions = all(name in leaders for name in names)
            for role, name in zip(roles, names, strict=True):
                if not names_regions and (region, name) not in targets:
                    raise ModelError(f"{node.label}: there is no block named {name!r}")
                node.attrs[f"{role}_graph"] = name if names_regions else targets[region, name]
