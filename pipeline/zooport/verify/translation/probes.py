"""Staging a net with inner values as further outputs, and with some of them fed from outside."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from zooport.dialects.runtime import Program
from zooport.verify.harness import Entry, Harness
from zooport.verify.runs import FED
from zooport_codecs.graph import Graph, Net, Shape, Value
from zooport_codecs.graph.clone import clone


class Probe(NamedTuple):
    """A staged copy of a net, with the names of its ports."""

    programs: dict[str, Program]  # by kernels
    outputs: dict[Value, str]  # the port that gives each output and each watched value
    inputs: dict[Value, str]  # the port from which the readers of each fed value now read


def graph_of(entry: Entry) -> Graph:
    graph = entry.output_values[0].graph
    assert graph is not None
    return graph


def probe(
    harness: Harness,
    net: Net,
    entry: Entry,
    folder: Path,
    watched: Iterable[Value],
    fed: Mapping[Value, tuple[str, int]] | None = None,
) -> Probe:
    """Stage a copy of `net`. `fed` gives the type and rank of each value to feed."""
    fed = fed or {}
    original, probed = graph_of(entry), clone(net)
    place = [net.graph, *net.others].index(original)
    graph = [probed.graph, *probed.others][place]
    twins = dict(zip(original.values(), graph.values(), strict=True))
    extra = [value for value in dict.fromkeys(watched) if value not in entry.output_values]
    stand_ins = []
    for number, (value, (dtype, rank)) in enumerate(fed.items()):
        shape: Shape = (None,) * rank
        if harness.trusts_declarations:
            dtype = value.dtype or dtype
            if value.shape is not None and len(value.shape) == rank:
                shape = value.shape
        stand_ins.append(Value(f"{number}{FED}", dtype, shape, quant=copy.copy(value.quant)))
        twins[value].redirect(stand_ins[-1])
    harness.add_ends(probed, graph, entry.name, stand_ins, [twins[value] for value in extra])

    path, programs = harness.stage(probed, folder)
    [ends] = (other for other in harness.entries(probed, path) if other.name == entry.name)
    outputs = zip([*entry.output_values, *extra], ends.outputs, strict=True)
    inputs = zip(fed, ends.inputs[len(entry.inputs) :], strict=True)
    return Probe(
        programs,
        {value: port.name for value, port in outputs},
        {value: port.name for value, port in inputs},
    )
