"""Migrating TOSA nets, running them in the reference model, and what they should compute."""

import os

import numpy as np
import pytest

from zooport.dialects.tosa import runtime
from zooport.migrations.tosa import MIGRATOR
from zooport.options import ModelOptions
from zooport.rewrite import Journal
from zooport_codecs.formats import read_net, write_net
from zooport_codecs.graph.clone import clone

NO_REFERENCE = f"{runtime.VARIABLE} does not name a Python with tosa-tools"
needs_reference = pytest.mark.skipif(not os.environ.get(runtime.VARIABLE), reason=NO_REFERENCE)


def migrate(net, target, source_version=None):
    journal = Journal()
    options = ModelOptions(source_version={"tosa": source_version} if source_version else {})
    MIGRATOR.migrate(net, target, options, journal)
    return journal


def migrated(path, target, version=None):
    """The net in the file that migrating `path` gives."""
    net = read_net(path, version)
    migrate(net, target)
    return read_net(write_net(net, path.parent / f"to-{target}" / path.name)[0])


def run(net, folder, *inputs):
    """The outputs of `net`, at 1.0 or later. Without a reference model the test ends as skipped."""
    if not os.environ.get(runtime.VARIABLE):
        pytest.skip(NO_REFERENCE)
    net = clone(net)
    if net.extras["layouts"] != ["1.1"]:
        migrate(net, "1.0")
    (path,) = write_net(net, folder / "run.tosa")
    ins, outs = ([*map(runtime.port, ends)] for ends in (net.graph.inputs, net.graph.outputs))
    model = runtime.TosaRuntime(runtime.executable(), path, ins, outs, folder, 60, 1 << 30)
    results = model.run({port.name: array for port, array in zip(ins, inputs, strict=True)})
    return [results[port.name] for port in outs]


def ops(net):
    return [node.op for node in net.graph.nodes]


def operands(node):
    """The numbers in the node's constant inputs."""
    return [value.const.numpy().tolist() for value in node.inputs if value.const]


def conv2d(x, weight, bias, pad=(0, 0, 0, 0), stride=(1, 1)):
    """Of operands without zero points. A window that does not fit is left out."""
    x = np.pad(x, [(0, 0), pad[:2], pad[2:], (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(x, weight.shape[1:3], (1, 2))
    return np.einsum("nyxcij,oijc->nyxo", windows[:, :: stride[0], :: stride[1]], weight) + bias


def transpose_conv2d(x, weight, bias, shape, cut, stride, dilation=(1, 1)):
    """As up to 0.30: `cut` rows and columns go from the top and the left."""
    result = np.zeros(shape, np.int64) + bias
    for row, column, i, j in np.ndindex(*x.shape[1:3], *weight.shape[1:3]):
        y = row * stride[0] - cut[0] + i * dilation[0]
        z = column * stride[1] - cut[1] + j * dilation[1]
        if 0 <= y < shape[1] and 0 <= z < shape[2]:
            result[:, y, z] += x[:, row, column] @ weight[:, i, j].T
    return result


def resize(x, size, stride, offset, mode):
    """As up to 0.30: element i samples the input at i * stride + offset."""
    x = x.astype(np.float64)
    for axis in (0, 1):
        place = np.arange(size[axis]) * stride[axis] + offset[axis]
        floor = np.floor(place).astype(int)
        share = np.expand_dims(place - floor, (0, 2 - axis, 3))
        share = share >= 0.5 if mode == "NEAREST" else share
        low, high = (x.take(floor + step, 1 + axis, mode="clip") for step in (0, 1))
        x = low * (1 - share) + high * share
    return x
