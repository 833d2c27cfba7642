"""What happens to the runtime's process is no evidence against a rule or a model, at first."""

import signal
from types import SimpleNamespace

import pytest

from tests.support.onnx_models import parse
from tests.support.onnx_verify import saved
from zooport.isolation import TimeLimitError, isolated
from zooport.options import ModelOptions
from zooport.stages.order import stages_for
from zooport.stages.run import run_stages
from zooport.stages.stage import Resources
from zooport.stages.stopwatch import Stopwatch
from zooport.verify import harness, runs
from zooport.verify.reasons import TRANSIENT
from zooport_codecs.errors import ErrorKind, ModelError, ZooportError
from zooport_codecs.formats import read_net


@pytest.fixture
def convert(tmp_path, monkeypatch):
    """Optimise a model. The first calls of `function` end as `fates` say: None lets one through."""
    model = parse("g (float[N,8] x) => (float[N,8] y) { a = Identity(x) y = Sin(a) }")
    path = saved(model, tmp_path)

    def convert(function, fates, verify="auto"):
        fates = iter(fates)

        def call(called, *args, **limits):
            is_watched = getattr(called, "func", called) is function  # it may be a partial
            fate = next(fates, None) if is_watched else None
            if isinstance(fate, Exception):
                raise fate
            if fate is not None:
                return isolated(signal.raise_signal, fate)
            return isolated(called, *args, **limits)

        monkeypatch.setattr(harness, "isolated", call)
        options = ModelOptions(verify=verify)
        original = SimpleNamespace(net=lambda: read_net(path), path=lambda: path)
        resources = Resources(tmp_path / verify, 2 << 30, 1, 600)
        stages = stages_for("onnx", options)
        return run_stages(original, original.net(), stages, options, resources, Stopwatch())

    return convert


SIDES = pytest.mark.parametrize("function", [runs.try_source, runs.judge], ids=["source", "result"])


@SIDES
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSEGV])
def test_one_crash_leaves_no_trace(convert, function, fate):
    result = convert(function, [fate])
    assert (result.verdict.outcome, result.dropped_rules) == ("passed", {})


def test_a_crash_that_repeats_on_the_result_drops_the_rule(convert):
    result = convert(runs.judge, [signal.SIGSEGV] * 2)
    assert "SIGSEGV" in "".join(result.dropped_rules.values())


@SIDES
@pytest.mark.parametrize("fate", [signal.SIGKILL, TimeLimitError("took too long")], ids=str)
def test_a_kill_or_a_limit_is_never_a_mismatch_or_a_known_failure(convert, function, fate):
    result = convert(function, [fate] * 2)
    assert result.verdict.reason in TRANSIENT and not result.dropped_rules
    with pytest.raises(ZooportError) as caught:
        convert(function, [fate] * 2, verify="require")
    assert not isinstance(caught.value, ModelError)  # which the cache would remember


def test_a_limit_does_not_clear_a_rule_after_a_mismatch(convert):
    fates = [signal.SIGSEGV, signal.SIGSEGV, TimeLimitError("took too long")]
    with pytest.raises(ZooportError) as caught:
        convert(runs.judge, fates, verify="require")
    assert caught.value.kind == ErrorKind.UNVERIFIED and not isinstance(caught.value, ModelError)
    assert "found a fault" in str(caught.value)
