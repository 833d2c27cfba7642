"""Branches, loops and state."""

import importlib

import numpy as np
import pytest

from tests.support.openvino_cases import assert_model_agrees
from tests.support.openvino_models import needs_openvino
from tests.support.tflite_cases import X, given
from zooport.dialects.openvino.runtime import load_openvino

pytestmark = needs_openvino


@pytest.fixture
def ov():
    return load_openvino()


@pytest.fixture
def ops(ov):
    return importlib.import_module("openvino.opset13")


def test_a_branch_takes_its_own_inputs(ov, ops):
    flag, x, y = ops.parameter([], bool), ops.parameter([3]), ops.parameter([3])
    first, second, other = (ops.parameter([3]) for _ in range(3))
    then_body = ov.Model([ops.subtract(first, second), ops.relu(first)], [first, second])
    else_body = ov.Model([ops.negative(other), ops.abs(other)], [other])
    branch = ops.if_op(flag.output(0))
    branch.set_then_body(then_body)
    branch.set_else_body(else_body)
    branch.set_input(x.output(0), second, None)
    branch.set_input(y.output(0), first, other)
    outputs = [branch.set_output(then_body.results[i], else_body.results[1 - i]) for i in (1, 0)]
    for value in (True, False):
        assert_model_agrees(
            ov.Model(outputs, [flag, x, y]), [given(value, "bool"), X((3,)), X((3,))]
        )


@pytest.mark.parametrize("order", [(0, 1, 1, -1), (-1, -1, 1, 0), (0, 2, 2, -1)])
def test_a_tensor_iterator_slices_carries_and_joins(ov, ops, order):
    size = order[2]
    x, start, part, total = (ops.parameter([2, n, 3]) for n in (6, size, size, size))
    added = ops.tanh(ops.add(part, total))
    body = ov.Model([added, ops.negative(added)], [part, total])
    loop = ops.tensor_iterator()
    loop.set_body(body)
    loop.set_sliced_input(part, x.output(0), *order, 1)
    loop.set_merged_input(total, start.output(0), body.results[0].output(0))
    outputs = [
        loop.get_concatenated_slices(body.results[0].output(0), *order, 1),
        *(loop.get_iter_value(result.output(0), -1) for result in body.results),
    ]
    assert_model_agrees(ov.Model(outputs, [x, start]), [X((2, 6, 3)), X((2, size, 3))])


@pytest.mark.parametrize("trips", [2, -1])
def test_a_loop_ends_by_its_count_or_its_condition(ov, ops, trips):
    count, x = ops.parameter([1], np.int32), ops.parameter([1, 2])
    counter, rows, step = ops.parameter([], np.int32), ops.parameter([-1, 2]), ops.parameter([1, 2])
    row = ops.multiply(step, ops.convert(counter, np.float32))
    grown = ops.concat([rows, row], 0)
    body = ov.Model([ops.less(counter, np.int32(3)), grown, row], [counter, rows, step])
    loop = ops.loop(count, ops.constant(np.array([True])))
    loop.set_function(body)
    loop.set_special_body_ports([0, 0])
    loop.set_merged_input(rows, x.output(0), body.results[1].output(0))
    loop.set_invariant_input(step, x.output(0))
    outputs = [
        loop.get_iter_value(body.results[1].output(0), -1),
        loop.get_concatenated_slices(body.results[2].output(0), 0, 1, 1, -1, 0),
    ]
    assert_model_agrees(ov.Model(outputs, [count, x]), [given([trips]), X((1, 2))])


@pytest.mark.parametrize("start", ["constant", "computed", "empty"])
def test_a_variable_becomes_an_input_and_an_output(ov, ops, start):
    x = ops.parameter([2, 3], name="x")
    sizes = ops.multiply(ops.shape_of(x), np.array([1, 0]))
    initial = {
        "constant": ops.constant(np.ones((2, 3), np.float32)),
        "computed": ops.negative(ops.abs(x)),
        "empty": ops.broadcast(np.float32(0), sizes),
    }[start]
    grows = start == "empty"
    before = ops.read_value(initial, "memory", np.float32, ov.PartialShape([2, -1 if grows else 3]))
    after = ops.concat([before, x], 1) if grows else ops.add(before, x)
    model = ov.Model([ops.result(ops.tanh(after))], [ops.assign(after, "memory")], [x])
    _, journal = assert_model_agrees(model, [X((2, 3))], calls=3)
    assert journal.correspondence.state == [("memory", "memory_next")]
