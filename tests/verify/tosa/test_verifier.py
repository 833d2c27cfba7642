import sys

import numpy as np
import pytest

from tests.support.tosa_models import Block, padded_conv
from tests.support.tosa_runs import migrate, needs_reference
from zooport.dialects.tosa.runtime import VARIABLE
from zooport.options import InputSpec, ModelOptions
from zooport.passes.tosa import PASSES
from zooport.verify import VerifyContext
from zooport.verify.tosa import TosaVerifier
from zooport_codecs.formats import read_net


def check(path, change=lambda net: None, timeout=60, **options):
    net = read_net(path)
    change(net)
    context = VerifyContext(
        lambda: read_net(path), lambda: path, ModelOptions(**options), path.parent, 1 << 30, timeout
    )
    return TosaVerifier(context).check(net)


def unary(op, type="INT32", shape=(64,), name="x"):
    block = Block("1.0")
    return block.returns(block.op(op, [block.input(type, shape, name)], type, shape))


def becomes(op):
    return lambda net: setattr(net.graph.nodes[0], "op", op)


@needs_reference
@pytest.mark.parametrize("change", [PASSES.apply, lambda net: migrate(net, "1.1")])
def test_a_sound_change_passes(tmp_path, change):
    verdict = check(padded_conv("1.0").write(tmp_path), change)
    assert (verdict.outcome, verdict.max_error, verdict.facts) == ("passed", 0, {"runs": 2})


@needs_reference
@pytest.mark.parametrize(
    "type", ["BOOL", "INT4", "INT16", "INT48", "FP16", "BF16", "FP8E4M3", "FP8E5M2"]
)
def test_every_type_can_be_fed_and_read(tmp_path, type):
    assert check(unary("IDENTITY", type, name="a, b/../c").write(tmp_path)).outcome == "passed"


@needs_reference
def test_padding_on_the_wrong_side_is_a_mismatch(tmp_path):
    def fold_wrongly(net):
        PASSES.apply(net)
        net.graph.nodes[0].attrs["pad"] = [2, 0, 1, 1]

    verdict = check(padded_conv("1.0").write(tmp_path), fold_wrongly)
    assert (verdict.outcome, verdict.reason) == ("mismatch", "the outputs differ")


@needs_reference
def test_a_result_that_does_not_run_is_a_mismatch(tmp_path):
    verdict = check(unary("ABS").write(tmp_path), becomes("ADD"))
    assert (verdict.outcome, verdict.reason) == ("mismatch", "the result does not run")


@needs_reference
def test_a_renamed_input_is_a_mismatch(tmp_path):
    verdict = check(unary("ABS").write(tmp_path), lambda n: setattr(n.graph.inputs[0], "name", "y"))
    assert (verdict.outcome, verdict.reason) == ("mismatch", "the interface changed")


@needs_reference
def test_milder_inputs_are_tried_when_the_source_refuses_wild_ones(tmp_path):
    block = Block("1.0")
    x = block.input("INT32", [64])
    path = block.returns(block.op("LOGICAL_LEFT_SHIFT", [x, x], "INT32", [64])).write(tmp_path)
    assert check(path).outcome == "passed"
    assert check(path, becomes("ADD")).outcome == "mismatch"


@needs_reference
def test_the_users_inputs_are_used(tmp_path):
    path, change = unary("ABS").write(tmp_path), becomes("IDENTITY")
    np.savez(tmp_path / "data.npz", x=np.arange(64))
    assert check(path, change).outcome == "mismatch"
    assert check(path, change, verify_inputs={"x": InputSpec(range=(0, 9))}).outcome == "passed"
    assert check(path, change, verify_data=str(tmp_path / "data.npz")).outcome == "passed"


@needs_reference
@pytest.mark.parametrize(
    ("block", "reason"),
    [
        (unary("EXP"), "the runtime cannot run the source"),
        (unary("ABS", shape=[-1]), "no valid input could be made"),
        (unary("ABS", shape=[1 << 20] * 2), "no valid input could be made"),
        (unary("ABS").returns(), "the model has no outputs"),
    ],
)
def test_a_source_that_cannot_be_run_is_skipped(tmp_path, block, reason):
    verdict = check(block.write(tmp_path))
    assert (verdict.outcome, verdict.reason) == ("skipped", reason)


@needs_reference
def test_an_endless_loop_is_stopped(tmp_path):
    """The reference model gives up on one loop soon enough, so this has one inside another."""
    block, inner, same = Block("1.0"), Block("1.0", "inner"), Block("1.0", "same")
    same.returns(same.op("IDENTITY", [same.input("BOOL", [])], "BOOL", []))
    for outer, x, body in (
        (block, block.const(np.array(True)), "inner"),
        (inner, inner.input("BOOL", []), "same"),
    ):
        outer.returns(outer.op("WHILE_LOOP", [x], "BOOL", [], cond_graph="same", body_graph=body))
    verdict = check(block.write(tmp_path, inner, same), timeout=0.2)
    assert (verdict.outcome, verdict.reason) == ("skipped", "the runtime hit a limit")


def test_a_source_before_1_0_is_skipped(tmp_path):
    verdict = check(padded_conv("0.25").write(tmp_path), lambda net: migrate(net, "1.0"))
    assert verdict.outcome == "skipped"
    assert verdict.detail == "the reference model runs TOSA 1.0 and later, not 0.23..0.25"


@pytest.mark.parametrize(
    ("python", "detail"),
    [
        ("", f"set {VARIABLE}"),
        ("missing", "cannot be run"),
        (sys.executable, "not have tosa-tools"),
    ],
    ids=["unset", "missing", "without"],
)
def test_without_a_reference_model_it_is_skipped(tmp_path, monkeypatch, python, detail):
    monkeypatch.setenv(VARIABLE, python)
    verdict = check(padded_conv("1.0").write(tmp_path))
    assert (verdict.outcome, verdict.reason) == (
        "skipped",
        "the TOSA reference model is not set up",
    )
    assert detail in verdict.detail
