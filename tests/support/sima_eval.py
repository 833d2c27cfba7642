"""A SiMa document in NumPy, for the float operators that the passes touch."""

import numpy as np


def _activate(x, kind, attrs):
    return np.maximum(x, 0) if kind == "relu" else x.clip(attrs["min"], attrs["max"])


def _then(x, activation):
    return _activate(x, activation["activation"], activation) if activation else x


def _operate(ir, operands, arrays):
    attrs = ir["attrs"]
    assert attrs["op"] == ir["op"]
    match ir["op"], operands:
        case "conv_add_activation", [x]:  # with a 1x1 kernel
            return _then(x @ arrays[attrs["weights"]["data"]][0, 0, :, 0], attrs["activ"])
        case "add_activation", [a, b]:
            return _then(a + b, attrs["activation"])
        case "relu" | "clip", [x]:
            return _activate(x, ir["op"], attrs)
        case "tuple", parts:
            return tuple(parts)
        case "concat", [parts]:
            return np.concatenate(parts, attrs["axis"])
        case "tuple_concat", parts:
            assert len(parts) == len(attrs["tuple"]["input_types"])
            return np.concatenate(parts, attrs["concat"]["axis"])
    raise NotImplementedError(ir["op"])


def run(net, arrays, inputs):
    """Follows `execution_order` and frees what `prune_dict` says; only the output may be left."""
    nodes = {node["name"]: node for node in net["nodes"]}
    assert sorted(nodes) == sorted(net["execution_order"]) == sorted(net["prune_dict"])
    values = dict(zip(net["parameters"], inputs, strict=True))
    for name in net["execution_order"]:
        ir, operands = nodes[name]["ir"], [values[key] for key in nodes[name]["inputs"]]
        assert len(operands) == len(nodes[name]["parameters"])
        if ir["node_type"] == "subgraph":
            values[name] = run(ir, arrays, operands)
        elif ir["op"] != "placeholder":
            values[name] = _operate(ir, operands, arrays)
        for key in net["prune_dict"][name]:
            del values[key]
    assert list(values) == [net["output"]]
    return values[net["output"]]
