"""Models that we did not write: ONNX's backend cases, and the shared traps."""

import warnings
from collections import Counter
from contextlib import suppress

import numpy as np
import onnx
import onnx.version_converter
import pytest
from onnx import numpy_helper

from tests.support.onnx_migration import migrate, migrated, opset_of
from tests.support.onnx_models import assert_same_outputs, recorded_runs, run, to_model
from tests.support.shared import zoo_files
from zooport_codecs.errors import ModelError
from zooport_codecs.formats import read_net
from zooport_codecs.graph.dtypes import NATIVE

# The runtime cannot run the Scan in the first without the shapes that older opsets do not infer.
# The second is random.
LEFT_OUT = ("test_linear_attention", "test_bernoulli")


@pytest.mark.parametrize("path", zoo_files("onnx-traps/*.onnx"))
def test_traps_keep_their_outputs(path):
    is_random = "random" in path.name
    for target in (17, 21) if is_random else (17, 21, 23):
        net = read_net(str(path))
        migrate(net, target)
        result = to_model(net)
        onnx.checker.check_model(result, full_check=True)
        for feeds, expected in recorded_runs(path):
            actual = run(result, feeds)
            if not is_random:
                assert_same_outputs({name: actual[name] for name in expected}, expected)


def plain(item):
    if isinstance(item, onnx.TensorProto):
        return numpy_helper.to_array(item)
    return np.asarray(item) if isinstance(item, np.generic) else item


def outcome(model, case):
    inputs, outputs = case.data_sets[0]
    feeds = {info.name: plain(x) for info, x in zip(model.graph.input, inputs, strict=True)}
    try:
        actual = run(model, feeds)
    except Exception as error:
        return "no kernel" if "NOT_IMPLEMENTED" in str(error) else f"fails: {error}"
    for got, want in zip(actual.values(), map(plain, outputs), strict=True):
        if isinstance(want, np.ndarray) and want.dtype.name in NATIVE:
            limit = 1e-2 if want.dtype == np.float16 else 1e-3
            if got.shape != want.shape or not np.allclose(got, want, limit, limit, True):
                return "wrong"
    return "right"


@pytest.fixture(scope="module")
def backend_cases():
    """The cases that the runtime does not get wrong unconverted, each with whether it runs."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    usable = []
    for case in cases:
        standard = any(not entry.domain and entry.version > 7 for entry in case.model.opset_import)
        if not standard or "expanded" in case.name or case.name.startswith(LEFT_OUT):
            continue
        if (before := outcome(case.model, case)) != "wrong":
            usable.append((case, before == "right"))
    return usable


def down_and_up_again(model, convert, refusal):
    """Yield `model` at lower and lower opsets until it is refused, then the lowest at opset 28."""
    lowest = None
    with suppress(refusal):
        for target in (n for n in (22, 17, 12, 7) if n < opset_of(model)):
            lowest = convert(model, target)
            yield lowest
    if lowest is not None:
        yield convert(lowest, 28)


@pytest.mark.slow
def test_backend_cases_keep_their_outputs_down_and_up_again(backend_cases):
    counts = Counter()
    for case, runs in backend_cases:
        for result in down_and_up_again(case.model, migrated, ModelError):
            found = outcome(result, case)
            assert found != "wrong" and (found in ("right", "no kernel") or not runs), case.name
            counts[found] += 1
    print(f"zooport, {len(backend_cases)} cases: {counts['right']} right, {counts['wrong']} wrong")
    assert counts["right"] > 2500


@pytest.mark.slow
def test_onnxs_own_converter_gets_some_backend_cases_wrong(backend_cases):
    """This is why zooport does not use it."""
    counts, convert = Counter(), onnx.version_converter.convert_version
    for case, _ in backend_cases:
        with suppress(Exception):  # it has no error class of its own
            for result in down_and_up_again(case.model, convert, Exception):
                counts[outcome(result, case)] += 1
    print(f"onnx.version_converter: {counts['right']} right, {counts['wrong']} wrong")
    assert counts["wrong"]
