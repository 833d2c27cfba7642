"""Seeding random operators, so that source and result draw the same numbers."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from zooport_codecs.graph import Net, Node

_RANDOM = frozenset(
    {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
    | {"Bernoulli", "Multinomial"}
)
# Ways to tell that two nodes are the same one, the surest first.
_IDENTITIES: tuple[Callable[[Node], Hashable], ...] = (
    lambda node: (node.op, node.name, node.output.name),
    lambda node: node.name and (node.op, node.name),
    lambda node: (node.op, node.output.name),
    lambda node: node.op,
)


def random_nodes(net: Net) -> list[Node]:
    return [
        node
        for graph in net.walk()
        for node in graph.nodes
        if node.domain in ("", "ai.onnx")
        if node.op in _RANDOM or (node.op == "Dropout" and node.input(2) is not None)
    ]


def unseeded(net: Net) -> list[Node]:
    return [node for node in random_nodes(net) if "seed" not in node.attrs]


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
                del free[seed := seeds[key].pop()]
                node.attrs["seed"] = seed if node.op == "Dropout" else float(seed)
        waiting = [node for node in waiting if "seed" not in node.attrs]
    return list(free.values())
