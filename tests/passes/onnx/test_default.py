"""The default passes as a whole, against models and results that others made."""

import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.support.onnx_models import assert_same_outputs, recorded_runs, run, to_model
from tests.support.shared import ZOO, needs_zoo, zoo_files
from zooport.dialects.onnx.dialect import OnnxDialect
from zooport.passes.onnx.default import PASSES
from zooport_codecs.formats import read_net
from zooport_codecs.formats.onnx.decode import from_proto


def optimised_file(path):
    net = read_net(path)
    PASSES.apply(net)
    return to_model(net)


@pytest.mark.parametrize("path", zoo_files("onnx-traps/*.onnx"))
def test_traps_keep_their_outputs(path):
    model = optimised_file(path)
    onnx.checker.check_model(model, full_check=True)
    for feeds, expected in recorded_runs(path):
        assert_same_outputs(run(model, feeds), expected)


@needs_zoo
def test_traps_keep_what_outputs_cannot_show():
    traps = ZOO / "onnx-traps"
    assert optimised_file(traps / "constantofshape_tile_large.onnx").ByteSize() < 10_000
    quantised = optimised_file(traps / "qdq_int8_weights.onnx").graph.initializer
    assert (
        max(quantised, key=lambda tensor: np.prod(tensor.dims)).data_type == onnx.TensorProto.INT8
    )
    source = onnx.load(traps / "metadata_at_every_level.onnx")
    result = optimised_file(traps / "metadata_at_every_level.onnx")
    assert (result.metadata_props, result.doc_string) == (source.metadata_props, source.doc_string)
    for field in ("input", "output", "node", "metadata_props", "doc_string"):
        assert getattr(result.graph, field) == getattr(source.graph, field)


@pytest.fixture(scope="module")
def backend_cases():
    """ONNX's own cases whose inputs and outputs are all tensors: name, model, inputs, outputs."""
    from onnx.backend.test.case.node import collect_testcases

    def arrays(data):
        found = [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in data]
        plain = all(isinstance(x, np.ndarray | np.generic) for x in found)
        return [np.asarray(x) for x in found] if plain else None

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [
            (case.name, case.model, *map(arrays, case.data_sets[0])) for case in collect_testcases()
        ]
    return [case for case in cases if case[2] is not None and case[3] is not None]


def with_constant_inputs(model, inputs):
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for value, array in zip(model.graph.input, inputs, strict=False):
        copy.graph.initializer.append(numpy_helper.from_array(array, value.name))
    del copy.graph.input[:]
    return copy


def agrees(actual, expected):
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return False
    if actual.dtype.kind in "iubO":
        return np.array_equal(actual, expected)
    tolerance = 1e-3 if actual.itemsize > 2 else 2e-2
    pair = (array.astype(np.complex128) for array in (actual, expected))
    return np.allclose(*pair, rtol=tolerance, atol=tolerance / 10, equal_nan=True)


@pytest.mark.slow
def test_inference_and_folding_agree_with_the_backend_cases(backend_cases):
    wrong, shapes, folded = [], 0, 0
    for name, model, inputs, outputs in backend_cases:
        for source in (model, with_constant_inputs(model, inputs)):
            net = from_proto(source)
            dialect = OnnxDialect(net)
            for value, expected in zip(net.graph.outputs, outputs, strict=False):
                facts = dialect.facts(value)
                shapes += facts.static_shape is not None
                folded += facts.const is not None
                sizes = facts.shape or expected.shape
                if (
                    facts.dtype != value.dtype
                    or len(sizes) != expected.ndim
                    or any(
                        isinstance(a, int) and a != b
                        for a, b in zip(sizes, expected.shape, strict=True)
                    )
                    or (
                        facts.const
                        and facts.dtype != "string"
                        and not agrees(facts.const.numpy(), expected)
                    )
                ):
                    wrong.append(name)
    assert not wrong
    assert shapes > 3000 and folded > 700


@pytest.mark.slow
def test_backend_cases_keep_their_outputs(backend_cases):
    wrong, compared = [], 0
    for name, model, inputs, _ in backend_cases:
        given = {value.name: array for value, array in zip(model.graph.input, inputs, strict=False)}
        for source, feeds in ((model, given), (with_constant_inputs(model, inputs), {})):
            net = from_proto(source)
            if not PASSES.apply(net).changed:
                continue
            result = to_model(net)
            onnx.checker.check_model(result)
            try:
                expected = run(source, feeds)
            except Exception:  # the runtime lacks the opset, the operator or the type
                continue
            compared += 1
            try:
                actual = run(result, feeds)
                assert all(agrees(actual[key], array) for key, array in expected.items())
            except Exception as error:
                wrong.append(f"{name}: {error}")
    assert not wrong
    assert compared > 500
