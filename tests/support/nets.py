"""Helpers for tests of any format."""

import random

from zooport_codecs.document.read import read_body
from zooport_codecs.document.write import write_body
from zooport_codecs.graph import ArrayTensor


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
        copy, at = bytearray(data), rng.randrange(len(data))
        kind = rng.randrange(5)
        if kind == 0:
            del copy[at:]
        elif kind == 1:
            del copy[at : at + rng.randint(1, 16)]
        elif kind == 2:
            copy[at:at] = copy[at : at + rng.randint(1, 16)]
        elif kind == 3:
            copy[at : at + 4] = rng.choice([b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", bytes(4)])
        else:
            for _ in range(rng.randint(1, 4)):
                copy[rng.randrange(len(copy))] = rng.randrange(256)
        yield bytes(copy)
