import pytest

from tests.support.nets import document_text
from zooport_codecs.errors import ModelError
from zooport_codecs.graph import Graph, Net, Node, Value, fuse, inline_composites
from zooport_codecs.graph.clone import clone
from zooport_codecs.graph.composite import can_fuse
from zooport_codecs.graph.names import make_names_unique


def build(*lines, outputs="y"):
    """A graph from lines such as "y = Add a x", in which `x` is the input."""
    graph, values = Graph("g"), {}
    for line in lines:
        result, _, op, *inputs = line.split()
        operands = [values.setdefault(name, Value(name)) for name in inputs]
        graph.add(Node(op, operands, [values.setdefault(result, Value(result))]))
    graph.inputs = [values["x"]] if "x" in values else []
    graph.outputs = [values[name] for name in outputs]
    return graph, values


def order(graph):
    return "".join(node.output.name for node in graph.nodes)


def test_a_valid_order_is_kept_and_an_invalid_one_mended():
    assert order(build("b = F x", "a = F x", "y = G a b")[0]) == "bay"
    assert order(build("y = G a b", "b = F a", "a = F x")[0]) == "aby"


def test_a_cycle_is_named():
    with pytest.raises(ModelError, match="cycle through F node 'a'"):
        order(build("a = F y", "y = G a")[0])


def test_a_long_chain_in_reverse_needs_no_recursion():
    lines = [f"v{i + 1} = F v{i}" for i in reversed(range(20_000))]
    graph, _ = build(*lines, "v0 = F x", outputs=["v20000"])
    assert graph.nodes[-1].output.name == "v20000"


def test_links_follow_edits():
    graph, values = build("a = F x", "y = G a a")
    values["a"].redirect(values["x"])
    assert values["a"].consumers == []
    assert [node.op for node in values["x"].consumers] == ["F", "G"]
    graph.remove(values["a"].producer)
    assert list(values["x"].uses) == [(values["y"].producer, 0), (values["y"].producer, 1)]


def test_a_nested_graph_counts_as_a_reader_until_its_node_goes():
    graph, values = build("y = F x")
    late, branch = Value("late"), Graph("branch")
    branch.outputs = [branch.add(Node("G", [late], [Value("y")])).output]
    holder = graph.add(Node("If", [], [Value("h")], {"then": branch}))
    graph.add(Node("F", [values["x"]], [late]))
    assert order(graph) == "ylateh"
    make_names_unique(graph)
    assert (values["y"].name, branch.outputs[0].name) == ("y", "y_2")
    graph.remove(holder)
    assert not late.is_used


def test_fusing_then_inlining_changes_nothing():
    graph, values = build("a = F x", "b = G a", "c = H b x", "y = K a c")
    net = Net("test", graph)
    before = document_text(net)
    composite = fuse([values[name].producer for name in "abc"], "fused")
    assert [node.op for node in graph.nodes] == ["fused", "K"]
    assert (composite.inputs, composite.outputs) == ([values["x"]], [values["a"], values["c"]])
    copy = clone(net)
    inline_composites(copy)
    assert document_text(copy) == before
    assert len(graph.nodes) == 2


def test_a_group_that_a_path_leaves_and_re_enters_cannot_fuse():
    graph, values = build("a = F x", "b = G a", "y = H a b")
    assert len(graph.nodes) == 3
    assert not can_fuse([values["a"].producer, values["y"].producer])
    assert can_fuse([values["b"].producer, values["y"].producer])
