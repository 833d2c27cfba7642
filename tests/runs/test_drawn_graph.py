"""The task graph in docs/architecture.md is the one that a real run builds."""

import re

import onnx

import zooport
from tests.support.shared import ROOT
from tests.support.zoos import convnet, save_convnet
from zooport.run.execute import graph as graphs
from zooport.run.model import parts


def mermaid(graph):
    """Return a flowchart with a box for each key and an arrow for each dependency."""
    ids = {key: f"t{number}" for number, key in enumerate(graph.nodes)}
    lines = ["flowchart LR"]
    for key, node in graph.nodes.items():
        stage = key[0].rpartition("-")[0]
        label = " ".join([stage, *map(str, key[1:])])
        batch = graph.finals.get(key, [])
        if len(batch) > 1:
            label += f" (a batch of {len(batch)})"
        needs = " & ".join(ids[other] for other in graph.nodes if other in node.dependencies)
        box = f'{ids[key]}["{label}"]'
        lines.append(f"    {needs} --> {box}" if needs else f"    {box}")
    return "\n".join(lines) + "\n"


def test_the_manual_draws_the_graph_of_a_real_job(tmp_path, monkeypatch, in_process):
    zoo = tmp_path / "zoo"
    for name in "abcdefgh":
        save_convnet(zoo / f"{name}.onnx")
    save_convnet(zoo / "repo" / "model.onnx")
    (zoo / "repo" / "config.json").write_text("{}")
    large = convnet()
    large.doc_string = "x" * 100_000
    onnx.save(large, zoo / "large.onnx")
    monkeypatch.setattr(parts, "LARGE_BYTES", 100_000)
    monkeypatch.setattr(parts, "PART_BYTES", 60_000)

    built, build_graph = [], graphs.build_graph

    def record(*args):
        built.append(build_graph(*args))
        return built[-1]

    monkeypatch.setattr(graphs, "build_graph", record)
    assert zooport.convert(zoo, tmp_path / "store", bundle="repo", passes="none").ok

    page = (ROOT / "docs" / "architecture.md").read_text()
    drawing = mermaid(built[-1])
    assert re.findall(r"```mermaid\n(.*?)```", page, re.S) == [drawing], f"it is now:\n{drawing}"
