"""A model's three files: the graph, the params and the scales."""

from __future__ import annotations

from zooport_codecs.formats.base import Files
from zooport_codecs.formats.source import Source, contained
from zooport_codecs.formats.tinyengine import json_layout, ops, pairing
from zooport_codecs.formats.tinyengine.repickle import write_params
from zooport_codecs.formats.tinyengine.training import add_quantisation, params_of
from zooport_codecs.formats.tinyengine.unpickle import Params
from zooport_codecs.graph import Graph, Net, inline_composites

MAX_WARNINGS = 10


def read_model(source: Source) -> Net:
    records, layout = json_layout.load(source.main)
    ops.check_ops(records)
    declared = ops.parameters(records)
    name, params = pairing.find_params(source, declared)
    net = Net("tinyengine", ops.decode_ops(records, params.arrays), extras=layout)
    net.extras["params"] = {"file": name, "protocol": params.protocol, "numpy": params.core}
    source.warnings += _disagreements(net.graph, name)
    if scales := pairing.find_scales(source, declared):
        net.extras["scales"] = scales
        add_quantisation(net)
    return net


def _disagreements(graph: Graph, file: str) -> list[str]:
    """Return a warning for each way in which the params in `file` contradict the graph."""
    found = [
        f"{value.name!r} is {value.dtype}{list(value.shape or ())} in the graph, "
        f"but {array.dtype}{list(array.shape)} in {file}; both are kept"
        for value in graph.declared
        if (array := value.const) and (value.dtype, value.shape) != (array.dtype, array.shape)
    ]
    if len(found) > MAX_WARNINGS:
        found[MAX_WARNINGS:] = [f"{len(found) - MAX_WARNINGS} more params disagree with the graph"]
    if missing := [value.name for value in graph.inputs if value.name not in pairing.GRAPH_INPUTS]:
        found.append(f"{file} lacks {pairing.first_few(missing)}, now among the graph's inputs")
    return found


def write_model(net: Net, name: str) -> Files:
    inline_composites(net)
    about = net.extras["params"]
    params = Params(params_of(net), about["protocol"], about["numpy"])
    files: Files = {
        name: [json_layout.dump(ops.encode_ops(net.graph), net.extras)],
        contained(about["file"]): write_params(params),
    }
    if scales := net.extras.get("scales"):
        files[contained(scales["file"])] = [json_layout.dump(scales["values"], scales)]
    return files
