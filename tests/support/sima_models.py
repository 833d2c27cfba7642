"""SiMa nets written with PyYAML, NumPy and zipfile alone. None comes from SiMa's own tools."""

import io
import zipfile
from pathlib import Path

import numpy as np
import yaml

SHAPE = [1, 2, 2, 20]
TYPE = {"scalar": "float32", "shape": SHAPE}


def node(name, op, inputs=(), attrs=None, /, **ir):
    return {
        "name": name,
        "parameters": [f"{op}_in{index}" for index in range(len(inputs))],
        "inputs": list(inputs),
        "ir": {
            "node_type": "operator",
            "op": op,
            "attrs": attrs and {"op": op, **attrs},
            "calib": None,
            "quant": None,
            "quant_config": None,
            "backend": "NONE",
            "metadata": {"relay_ir_name": name},
            **ir,
        },
        "status": "relay",
        "layer_stats": None,
    }


def placeholder(name):
    return node(name, "placeholder", [], {"type": TYPE})


def conv(name, x, weights="np_arr_0", activ=None):
    shape = {"stride": [1, 1], "weight_shape": [1, 1, 20, 1, 20], "input_type": "float32"}
    attrs = {"weights": {"data": weights}, "conv": shape, "bias": None, "add": None}
    return node(name, "conv_add_activation", [x], {**attrs, "activ": activ})


def add(name, a, b):
    shapes = {"scalar_type": "float32", "lhs_input_shape": SHAPE, "rhs_input_shape": SHAPE}
    return node(name, "add_activation", [a, b], {"add": shapes, "activation": None})


def relu(name, x):
    return node(name, "relu", [x], {"scalar_type": "float32", "input_shape": SHAPE})


def clip(name, x):
    attrs = {"min": -0.5, "max": 6.0, "shape": SHAPE, "scalar_type": "float32"}
    return node(name, "clip", [x], attrs)


def tuple_of(name, *parts):
    return node(name, "tuple", parts, {"input_types": [TYPE] * len(parts)})


def concat(name, parts):
    attrs = {"scalar_type": "float32", "axis": 3, "input_types": [TYPE, TYPE]}
    return node(name, "concat", [parts], attrs)


def subgraph(name, inputs, inner, backend="MLA"):
    ir = {"node_type": "subgraph", **inner, "is_subgraph": True, "_backend": backend}
    return {**node(name, "subgraph", inputs), "ir": ir}


def prune_dict(nodes):
    last = {name: reader["name"] for reader in nodes for name in reader["inputs"]}
    return {n["name"]: [name for name in last if last[name] == n["name"]] for n in nodes}


def net(*nodes, name="net", **fields):
    return {
        "name": name,
        "nodes": list(nodes),
        "parameters": [n["name"] for n in nodes if n["ir"].get("op") == "placeholder"],
        "output": nodes[-1]["name"],
        "status": "relay",
        "execution_order": [n["name"] for n in nodes],
        "prune_dict": prune_dict(nodes),
        "float_node_list": [],
        "is_subgraph": False,
        "_backend": "NONE",
        "_target": "gen1",
        **fields,
    }


def weights(count=1):
    rng = np.random.default_rng(0)
    return {f"np_arr_{n}": rng.normal(size=[1, 1, 20, 1, 20]).astype("f4") for n in range(count)}


def sample():
    """A net on which every rule fires, two of them in a subgraph."""
    inner = net(
        placeholder("MLA_0/x"),
        conv("MLA_0/conv", "MLA_0/x"),
        relu("MLA_0/relu", "MLA_0/conv"),
        add("MLA_0/add", "MLA_0/relu", "MLA_0/x"),
        clip("MLA_0/clip", "MLA_0/add"),
        name="MLA_0",
    )
    nodes = placeholder("x"), subgraph("MLA_0", ["x"], inner), tuple_of("pair", "MLA_0", "x")
    return net(*nodes, concat("y", "pair"))


def envelope(record, label="Network", version="1", commit_id=None):
    title = f"This YAML document contains a serialized {label}"
    return [title, f"Format version {version}", {"commit_id": commit_id}, record]


def npz(arrays, save=np.savez):
    save(file := io.BytesIO(), **arrays)
    return file.getvalue()


def text(document, **options):
    return yaml.dump(document, Dumper=yaml.CSafeDumper, **{"sort_keys": False, **options}).encode()


def zipped(members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return file.getvalue()


def write(path, document, arrays=None, method=zipfile.ZIP_STORED):
    """An archive, or a loose pair if `path` ends in .yaml. Bytes are written as they are."""
    path.parent.mkdir(parents=True, exist_ok=True)
    document = envelope(document) if isinstance(document, dict) else document
    graph = document if isinstance(document, bytes) else text(document)
    data = arrays if isinstance(arrays, bytes) else npz(weights() if arrays is None else arrays)
    if path.suffix == ".yaml":
        path.write_bytes(graph)
        path.with_suffix(".npz").write_bytes(data)
    else:
        path.write_bytes(zipped({f"{path.name}.yaml": graph, f"{path.name}.npz": data}, method))
    return path


def load(path):
    """The document, and each array as its type, shape and bytes."""
    if path.suffix == ".yaml":
        graph, data = path.read_bytes(), path.with_suffix(".npz").read_bytes()
    else:
        with zipfile.ZipFile(path) as archive:
            graph, data = (archive.read(f"{path.name}.{kind}") for kind in ("yaml", "npz"))
    with np.load(io.BytesIO(data)) as file:
        arrays = {name: (a.dtype.str, a.shape, a.tobytes()) for name, a in file.items()}
    return yaml.load(graph, yaml.CSafeLoader), arrays


def write_sample(folder):
    return write(Path(folder) / "tiny.sima", sample())
