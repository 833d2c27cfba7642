"""Subgraphs and state."""

import numpy as np
import pytest

from tests.support.tflite_cases import (
    TANH,
    VALID,
    Model,
    Q,
    State,
    X,
    assert_agrees,
    op_counts,
    pooled,
    session,
    translate,
)
from tests.support.tflite_models import quant, weights
from zooport_codecs.errors import ModelError

VECTOR, COUNT = X((3,)), X((), "int32")


def handle(m, name="memory"):
    return m.add("VAR_HANDLE", out="resource", sharedName=name)


def add_to_memory(m, x):
    total = m.add("ADD", m.add("READ_VARIABLE", handle(m), out="float32", shape=[3]), x, shape=[3])
    m.add("ASSIGN_VARIABLE", handle(m), total, out=[])
    return total


def start_with(m, initial):
    m.subgraph("start")
    m.add("ASSIGN_VARIABLE", handle(m), initial, out=[])


def counting_loop(m, x, limit):
    """Add a WHILE and its condition. The caller adds the body, as subgraph 2."""
    options = {"condSubgraphIndex": 1, "bodySubgraphIndex": 2}
    m.returns(*m.add("WHILE", 0, limit, x, out=["int32", "int32", x.dtype], q=x.q, **options))
    m.subgraph("condition")
    count, most, _ = map(m.take, (COUNT, COUNT, x))
    m.returns(m.add("LESS", count, most, out="bool"))
    m.subgraph("body")
    count, most, carried = map(m.take, (COUNT, COUNT, x))
    return m.add("ADD", count, 1), most, carried


@pytest.mark.parametrize("rounds", [0, 4])
def test_while(rounds):
    m = Model()
    count, most, x = counting_loop(m, VECTOR, X((), "int32", value=rounds))
    m.returns(count, most, m.add("MUL", x, weights(3), shape=[3]))
    assert_agrees(m)


def test_while_with_a_growing_value():
    m = Model()
    count, most, x = counting_loop(m, X(((2, 3),)), 2)
    m.returns(count, most, m.add("CONCATENATION", x, x, shape=[-1]))
    assert_agrees(m)


def test_while_with_a_quantised_value():
    m, q = Model(), (0.05, -9)
    count, most, x = counting_loop(m, X((3,), "int8", q=q), 2)
    m.returns(count, most, m.add("ADD", x, Q(np.int8([1, 2, 3]), 0.1), shape=[3], q=q))
    assert_agrees(m)


def test_variables_pass_through_a_branch_in_a_loop():
    m = Model()
    m.add("CALL_ONCE", out=[], initSubgraphIndex=5)
    count, most, x = counting_loop(m, VECTOR, 3)
    is_second = m.add("EQUAL", count, 2, out="bool")
    branches = {"thenSubgraphIndex": 3, "elseSubgraphIndex": 4}
    m.returns(count, most, m.add("IF", is_second, x, out="float32", shape=[3], **branches))
    m.subgraph("then")
    m.returns(add_to_memory(m, VECTOR))
    m.subgraph("else")
    m.returns(m.add("NEG", VECTOR, shape=[3]))
    start_with(m, weights(3))
    assert_agrees(m, calls=3)


@pytest.mark.parametrize("condition", [False, True])
def test_if_on_an_image(condition):
    m, image = Model(), X((1, 3, 4, 2))
    branches = {"thenSubgraphIndex": 1, "elseSubgraphIndex": 2}
    flag = X((1,), "bool", value=[condition])
    m.returns(m.add("IF", flag, pooled(m, image), out="float32", **branches))
    m.subgraph("then")
    m.returns(m.add("ADD", image, weights(2), shape=image.shape))
    m.subgraph("else")
    m.returns(m.take(image))
    assert_agrees(m)


def call(m, index, *operands):
    options = {
        "name": "test.scale",
        "decompositionSubgraphIndex": index,
        "compositeAttributes": [0],
    }
    return m.add("STABLEHLO_COMPOSITE", *operands, shape=[3], **options)


def test_a_composite_is_inlined_for_each_call():
    m = Model()
    m.returns(call(m, 1, call(m, 1, VECTOR, weights(3)), weights(3, seed=1)))
    m.subgraph("scale")
    m.returns(m.add("MUL", VECTOR, VECTOR, shape=[3]))
    proto, _ = assert_agrees(m)
    assert op_counts(proto)["Mul"] == 2


def test_a_subgraph_that_calls_itself_is_refused():
    m = Model()
    m.returns(call(m, 1, VECTOR))
    m.subgraph("again")
    m.returns(call(m, 1, VECTOR))
    with pytest.raises(ModelError, match="a subgraph calls itself"):
        translate(m)


@pytest.mark.parametrize("is_computed", [False, True])
def test_state_is_an_input_with_a_default_and_an_output(is_computed):
    m = Model()
    m.add("CALL_ONCE", out=[], initSubgraphIndex=1)
    m.returns(add_to_memory(m, VECTOR))
    m.subgraph("start")
    initial = m.add("FILL", [3], 2.0, out="float32", shape=[3]) if is_computed else [2.0] * 3
    m.add("ASSIGN_VARIABLE", handle(m), initial, out=[])
    proto, journal = assert_agrees(m, calls=3)
    assert journal.correspondence.state == [("memory", "memory_next")]
    total, state = session(proto).run(None, {proto.graph.input[0].name: np.float32([1, 2, 3])})
    assert total.tolist() == state.tolist() == [3, 4, 5]


def test_state_without_names_is_still_paired_by_name():
    m = Model()
    x = m.take(X((2, 4)))
    for _ in range(2):
        x = m.add("RNN", x, weights(4, 4), weights(4, 4), weights(4), State((2, 4)))
    m.returns(x)
    for tensor in m.graph.tensors:
        tensor.name = ""
    _, journal = assert_agrees(m, calls=2)
    assert journal.correspondence.state == [("state", "state_next"), ("state_2", "state_2_next")]


def test_a_variable_that_is_only_read_is_a_constant():
    m = Model()
    m.add("CALL_ONCE", out=[], initSubgraphIndex=1)
    m.returns(m.add("MUL", VECTOR, m.add("READ_VARIABLE", handle(m), out="float32", shape=[3])))
    start_with(m, weights(3))
    proto, _ = assert_agrees(m, calls=2)
    assert (len(proto.graph.input), len(proto.graph.output)) == (1, 1)


def test_a_streaming_convolution_keeps_its_state_without_transposes():
    m, q, remembered = Model(), (0.05, 5), [1, 2, 1, 4]
    m.add("CALL_ONCE", out=[], initSubgraphIndex=1)
    past = m.add("READ_VARIABLE", handle(m), out="int8", q=q, shape=remembered)
    both = m.add("CONCATENATION", past, X((1, 1, 1, 4), "int8", q=q), axis=1, q=q)
    m.add("ASSIGN_VARIABLE", handle(m), m.add("SLICE", both, [0, 1, 0, 0], remembered, q=q), out=[])
    kernel, bias = (
        Q(np.int8(200 * weights(2, 3, 1, 4).clip(-0.6, 0.6)), 0.002),
        Q(np.int32([1, 2]), 1e-4),
    )
    m.returns(m.add("CONV_2D", both, kernel, bias, strideW=1, strideH=1, padding=VALID, q=q))
    m.subgraph("start")
    initial = m.add("QUANTIZE", weights(*remembered), out="int8", q=q, shape=remembered)
    m.add("ASSIGN_VARIABLE", handle(m), initial, out=[])
    proto, _ = assert_agrees(m, calls=4)
    assert op_counts(proto)["Transpose"] == 0


@pytest.mark.parametrize("is_projected", [False, True])
def test_an_integer_lstm_warns_and_stays_close(is_projected):
    m, rng, q = Model(), np.random.default_rng(0), (1 / 128, 0)
    matrices = [Q(rng.integers(-127, 127, (4, n), np.int8), 0.004) for n in [3] * 4 + [4] * 5]
    projection = matrices[8] if is_projected else None
    biases = [Q(rng.integers(-999, 999, 4, np.int32), 0.004 * 0.02) for _ in range(4)]
    state = State((1, 4), "int8", q), State((1, 4), "int16", (2**-11, 0))
    x = X((1, 6, 3), "int8", q=(0.02, 3))
    operands = [x, *matrices[:8], None, None, None, *biases, projection, None, *state, *[None] * 4]
    m.returns(m.add("UNIDIRECTIONAL_SEQUENCE_LSTM", *operands, act=TANH, cellClip=10.0, q=q))
    inner = quant(1 / 1024) if is_projected else quant(*q)  # so narrow that it clips
    m.graph.operators[-1].intermediates = [
        m.tensor([0], "int8", quantization=inner) for _ in range(5)
    ]
    _, journal = assert_agrees(m, steps=2, calls=3)
    assert any("integer LSTM" in warning for warning in journal.warnings)
