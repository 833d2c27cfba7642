from dataclasses import replace

import numpy as np
import pytest

from tests.support.openvino_models import Ir, branching, needs_openvino, normal, sample
from tests.support.shared import zoo_files
from zooport.dialects.openvino import runtime
from zooport.migrations.openvino import MIGRATOR
from zooport.options import InputSpec, ModelOptions
from zooport.passes.openvino import PASSES
from zooport.rewrite import Journal
from zooport.verify import VerifyContext, openvino
from zooport.verify.inputs.guesses import Inputs
from zooport.verify.openvino import OpenVinoHarness, OpenVinoVerifier
from zooport_codecs.formats import read_net
from zooport_codecs.graph import ArrayTensor

pytestmark = needs_openvino


@pytest.fixture
def check(tmp_path):
    def check(ir, change=lambda net: None, **options):
        path = ir.write(tmp_path / "source") if isinstance(ir, Ir) else ir
        context = VerifyContext(
            lambda: read_net(path), lambda: path, ModelOptions(**options), tmp_path, 2 << 30, 120
        )
        net = read_net(path)
        change(net)
        return OpenVinoVerifier(context).check(net)

    return check


def everything(net):
    for target in ("11", "opset14"):
        MIGRATOR.migrate(net, target, ModelOptions(), Journal())
    PASSES.apply(net)


def test_sound_changes_pass(check):
    verdict = check(sample(), everything)
    assert (verdict.outcome, verdict.facts) == ("passed", {"runs": 2})


@pytest.mark.slow
@pytest.mark.parametrize("path", zoo_files("openvino/[!g]*.xml") + zoo_files("openvino/ge*.xml"))
def test_real_files_keep_their_outputs(path, check):
    runs = path.stem not in ("add_u1_const", "bge_tokenizer")
    assert check(path, everything).outcome == ("passed" if runs else "skipped")


def nudge(net):
    factor = net.graph.declared[-1]
    factor.const = ArrayTensor(factor.const.numpy() * np.float32([1, 1.002, 1, 1])[:, None, None])


def relabel(net):
    net.extras["version"] = 11


def narrow(net):
    net.graph.inputs[0].shape = (1, 16, 10, 11)


def spoil(net):
    net.graph.nodes[-1].op = "NoSuchOp"


@pytest.mark.parametrize(
    ("change", "reason", "detail"),
    [
        (nudge, "the outputs differ", "'pooled'"),
        (relabel, "the interface changed", "the input named ['image'] is now named"),
        (narrow, "the interface changed", "[1, 16, 10, 10] and is float32[1, 16, 10, 11]"),
        (spoil, "the result does not run", "NoSuchOp"),
    ],
)
def test_planted_faults_are_caught(change, reason, detail, check):
    verdict = check(sample(), change)
    assert (verdict.outcome, verdict.reason) == ("mismatch", reason)
    assert detail in verdict.detail


@pytest.mark.parametrize("branch", ["then_body", "else_body"])
def test_both_branches_are_taken(branch, check):
    def change(net):
        net.graph.nodes[0].attrs[branch].nodes[0].op = "Tanh"

    assert check(branching(), change).reason == "the outputs differ"


def test_a_source_that_cannot_run_is_skipped(check):
    ir = Ir()
    verdict = check(ir.output(ir.op("Mine", ir.input("x", [1]), version="extension")))
    assert (verdict.outcome, verdict.reason) == ("skipped", "the runtime cannot run the source")
    assert "Mine" in verdict.detail


def test_without_the_extra_it_says_how_to_install_it(check, monkeypatch):
    monkeypatch.setattr(openvino, "find_spec", lambda name: None)
    verdict = check(sample())
    assert verdict.outcome == "skipped" and "pip install '.[openvino]'" in verdict.detail


def test_random_operators_are_seeded(check):
    ir = Ir()
    limits = ir.const([9]), ir.const(0, np.float32), ir.const(1, np.float32)
    seeds = {"output_type": "f32", "global_seed": 0, "op_seed": 0}
    ir.output(ir.op("RandomUniform", *limits, type="f32", version="opset8", **seeds))
    assert check(ir).outcome == "passed"


@pytest.mark.parametrize("type", ["bf16", "string", "u8", "boolean"])
def test_inputs_of_any_type(type, check):
    ir = Ir()
    assert check(ir.output(ir.input("x", ["?", "2..5"], type))).outcome == "passed"


def test_given_data_is_used(check, tmp_path):
    def unclamp(net):
        net.graph.nodes[0].attrs["max"] = "9999"

    ir = Ir()
    ir.output(ir.op("Clamp", ir.input("x", [2]), min=-1000, max=1000))
    np.savez(tmp_path / "x.npz", x=np.float32([0, 2000]))
    np.savez(tmp_path / "y.npz", y=np.float32([0, 2000]))
    assert check(ir, unclamp).outcome == "passed"
    assert check(ir, unclamp, verify_data=str(tmp_path / "x.npz")).outcome == "mismatch"
    assert check(ir, unclamp, verify_inputs={"x": InputSpec(value=2000)}).outcome == "mismatch"
    assert "none of the model's inputs" in check(ir, verify_data=str(tmp_path / "y.npz")).reason


def test_the_source_is_resized_to_the_sizes_that_were_asked_for(check):
    def resize(net):
        for value in net.graph.values():
            value.shape = (3, 4)

    ir = Ir()
    ir.output(ir.op("Tanh", ir.input("x", [1, 4])))
    assert check(ir, resize, dim={"batch": 3}).outcome == "passed"
    assert check(ir, resize).reason == "the interface changed"


def first_feed(ir, tmp_path, layout=(), **options):
    path = ir.write(tmp_path)
    [port], [value] = runtime.describe(path)[0], read_net(path).graph.inputs
    evidence = {port.name: OpenVinoHarness.lookups.evidence(value)}
    inputs = Inputs([replace(port, layout=layout)], evidence, ModelOptions(**options))
    return inputs.candidates()[0][0].make()[port.name]


def test_sizes_and_ranges_follow_the_options(tmp_path):
    ir = Ir()
    ir.output(ir.input("x", ["?", 3, "1..8", "?"], names="pixels"))
    assert first_feed(ir, tmp_path).shape == (1, 3, 8, 64)
    dims = {"batch": 4, "H": 5, "pixels[3]": 6, "C": 9}
    assert first_feed(ir, tmp_path, tuple("NCHW"), verify_dims=dims).shape == (4, 3, 5, 6)
    feed = first_feed(ir, tmp_path, verify_inputs={"pixels": InputSpec((2, 3, 2, 2), (5, 6))})
    assert feed.shape == (2, 3, 2, 2) and 5 <= feed.min() < feed.max() < 6


def test_indices_cover_their_table_and_no_more(tmp_path):
    ir = Ir()
    ids = ir.convert(ir.input("ids", [200], "i64"), "i32")
    ir.output(ir.op("Gather", ir.const(normal(7, 2)), ids, ir.const(0), version="opset8"))
    assert set(first_feed(ir, tmp_path).tolist()) == set(range(7))


def test_telemetry_is_off_before_the_import(monkeypatch):
    seen = {}
    for name in ("CI", "OPENVINO_TELEMETRY_OPTOUT"):
        monkeypatch.setenv(name, "")
    monkeypatch.setattr(
        runtime.importlib, "import_module", lambda name: seen.update(runtime.os.environ)
    )
    runtime.load_openvino()
    assert (seen["CI"], seen["OPENVINO_TELEMETRY_OPTOUT"]) == ("true", "1")
