"""Seeding random operators, so that source and result draw the same numbers."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from zooport.dialects.onnx.staging import random_nodes
from zooport_codecs.graph import Net, Node
from zooport_codecs.graph.clone import clone

# Ways to tell that two nodes are the same one, the surest first.
_IDENTITIES: tuple[Callable[[Node], Hashable], ...] = (
    lambda node: (node.op, node.name, node.output.name),
    lambda node: node.name and (node.op, node.name),
    lambda node: (node.op, node.output.name),
    lambda node: node.op,
)


def unseeded(net: Net) -> list[Node]:
    """Return the random nodes that have no seed."""
    return [node for node in random_nodes(net) if "seed" not in node.attrs]


def seeded(net: Net) -> Net:
    """Return a copy of `net` in which each random node has a seed of its own."""
    copy = clone(net)
    seed_alike(unseeded(net), copy)
    return copy


def seed_alike(originals: list[Node], net: Net) -> list[Node]:
    """Give each random node of `net` the seed of its original, and return the originals left.

    Originals get different seeds, so that merging two of them shows.
    """
    free, waiting = dict(enumerate(originals, start=1)), unseeded(net)
    for identity in _IDENTITIES:
        seeds: dict[Hashable, list[int]] = {}
        for seed, original in reversed(free.items()):
            seeds.setdefault(identity(original), []).append(seed)
        for node in waiting:
            if (key := identity(node)) and seeds.get(key):
                seed = seeds[key].pop()
                del free[seed]
                node.attrs["seed"] = seed if node.op == "Dropout" else float(seed)
        waiting = [node for node in waiting if "seed" not in node.attrs]
    return list(free.values())
