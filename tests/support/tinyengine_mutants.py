"""Damage that leaves a document well formed, and so reaches the code behind the parser."""

import copy
import random

ODD = [None, True, 0, -1, 2**70, 0.5, float("nan"), "", "x", [], [[]], [1, "a"], {}, {"a": []}]


def _places(data):
    for key in list(data) if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from _places(data[key])


def mutants(document, count, seed=0):
    """Copies of plain data, each with one item dropped, made odd, or swapped for another."""
    rng = random.Random(seed)
    for _ in range(count):
        mutant = copy.deepcopy(document)
        (parent, key), (other, other_key) = rng.sample(list(_places(mutant)), 2)
        if rng.random() < 0.2:
            del parent[key]
        else:
            parent[key] = copy.deepcopy(rng.choice([rng.choice(ODD), other[other_key]]))
        yield mutant
