"""Helpers for tests of any format."""

import copy
import random

from zooport_codecs.document.read import read_body
from zooport_codecs.document.write import write_body
from zooport_codecs.graph import ArrayTensor

_ODD = [None, True, 0, -1, 2**70, 0.5, float("nan"), "", "x", [], [[]], [1, "a"], {}, {"a": []}]


def through_document(net):
    """`net` after a trip through the YAML document, with its arrays kept in memory."""
    arrays = {}

    def store(tensors):
        for tensor in tensors:
            flat = tensor.read(0, tensor.size)
            arrays[tensor.digest()] = ArrayTensor(flat.reshape(tensor.shape), tensor.dtype)
        return [tensor.digest() for tensor in tensors]

    return read_body(write_body(net, store), lambda address, dtype, shape: arrays[address])


def document_text(net):
    return write_body(net, lambda tensors: [tensor.digest() for tensor in tensors]).decode()


def mutations(data, count, seed=0):
    """Damaged copies of `data`: cut short, with bytes changed, or with a run dropped or doubled."""
    rng = random.Random(seed)
    for _ in range(count):
        mutant, at = bytearray(data), rng.randrange(len(data))
        kind = rng.randrange(5)
        if kind == 0:
            del mutant[at:]
        elif kind == 1:
            del mutant[at : at + rng.randint(1, 16)]
        elif kind == 2:
            mutant[at:at] = mutant[at : at + rng.randint(1, 16)]
        elif kind == 3:
            mutant[at : at + 4] = rng.choice([b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", bytes(4)])
        else:
            for _ in range(rng.randint(1, 4)):
                mutant[rng.randrange(len(mutant))] = rng.randrange(256)
        yield bytes(mutant)


def _places(data):
    for key in list(data) if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from _places(data[key])


def mutants(document, count, seed=0):
    """Copies of plain data, each with one item dropped, made odd, or swapped for another.

    The text stays well formed, so this damage reaches the code behind the parser.
    """
    rng = random.Random(seed)
    for _ in range(count):
        mutant = copy.deepcopy(document)
        (parent, key), (other, other_key) = rng.sample(list(_places(mutant)), 2)
        if rng.random() < 0.2:
            del parent[key]
        else:
            parent[key] = copy.deepcopy(rng.choice([rng.choice(_ODD), other[other_key]]))
        yield mutant
