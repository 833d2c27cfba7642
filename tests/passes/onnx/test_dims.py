"""Fixing named dimensions and the shapes of inputs."""

import numpy as np
import onnx
import pytest

from tests.support.nets import document_text, through_document
from tests.support.onnx_models import assert_same_outputs, parse, run, to_model
from zooport.options import ModelOptions
from zooport.passes.onnx import default
from zooport.passes.onnx.dims import PASSES
from zooport.passes.onnx.dims.expressions import substitute
from zooport_codecs.errors import ModelError
from zooport_codecs.formats.onnx.decode import from_proto

FLATTEN = """g (float[batch,seq,4] x) => (float["batch*seq",4] y, float[rows,cols] z)
    <float[batch,seq,4] r> { r = Relu(x) y = Flatten<axis=2>(r) z = Flatten<axis=1>(r) }"""


def fixed(source, **options):
    net = from_proto(parse(source) if isinstance(source, str) else source)
    return net, PASSES.apply(net, ModelOptions(**options))


def shapes(net):
    return {value.name: value.shape for graph in net.walk() for value in graph.values()}


@pytest.mark.parametrize(
    ("dim", "expected"),
    [
        ("n", 6),
        ("batch size", 2),
        ("2*n + 1", 13),
        ("floor(n/4 - 1/2) + 1", 2),
        ("((n + 1)//2)", 3),
        ("Min(512, n**2)", 36),
        ("n*other", "6 * other"),
        ("n/4", "6 / 4"),
        ("n//0", "6 // 0"),
        ("n**n**n**n", "6 ** 6 ** 6 ** 6"),
        ("exit(n)", "exit(6)"),
        ("n_heads*2", "n_heads*2"),
        ("n +", "n +"),
        ("-" * 5000 + "n", "-" * 5000 + "n"),
    ],
    ids=lambda item: str(item)[:20],
)
def test_formulas(dim, expected):
    assert substitute(dim, {"n": 6, "batch size": 2}) == expected


def test_names_are_fixed_everywhere_and_outputs_get_the_sizes_that_follow():
    net, journal = fixed(FLATTEN, dim={"seq": 3, "batch": 2, "absent": 1})
    assert shapes(net) == {"x": (2, 3, 4), "r": (2, 3, 4), "y": (6, 4), "z": (2, 12)}
    assert journal.details == {"dim": {"batch": 2, "seq": 3}}
    result, feeds = to_model(through_document(net)), {"x": np.ones((2, 3, 4), np.float32)}
    onnx.checker.check_model(result, full_check=True)
    assert_same_outputs(run(result, feeds), run(parse(FLATTEN), feeds))


def test_the_other_names_stay_free():
    net, _ = fixed(FLATTEN, dim={"batch": 2})
    assert [value.shape for value in net.graph.outputs] == [("2 * seq", 4), (2, "cols")]


def test_a_model_without_the_name_is_untouched():
    net, journal = fixed(FLATTEN, dim={"absent": 1})
    assert not journal.changed and not journal.details
    assert document_text(net) == document_text(from_proto(parse(FLATTEN)))


def test_a_name_that_was_wrong_for_an_output_gives_way_to_the_true_size():
    net, _ = fixed("g (float[n] x) => (float[n] y) { y = Concat<axis=0>(x, x) }", dim={"n": 2})
    assert net.graph.outputs[0].shape == (4,)


def test_names_are_fixed_in_branches_sequences_and_denoted_types():
    source = parse("""g (seq(float[n]) s, float[n] x, bool c) => (float[n] y, float[n] x) {
        y = If(c) <then_branch = t () => (float[n] a) { a = Neg(x) },
                   else_branch = e () => (float[n] b) { b = Abs(x) }> }""")
    source.graph.input[1].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    text = str(to_model(fixed(source, dim={"n": 5})[0]))
    assert "dim_param" not in text and "DATA_BATCH" in text
    assert text.count("dim_value: 5") == 6


def test_the_default_passes_fold_what_became_constant():
    text = "g (float[n,4] x) => (int64 y) { y = Size(x) }"
    net, _ = fixed(text, dim={"n": 3})
    default.PASSES.apply(net)
    assert "Size" not in [node.op for node in net.graph.nodes]
    assert run(to_model(net), {"x": np.ones((3, 4), np.float32)})["y"] == 12


@pytest.mark.parametrize("declared", ["float[batch,?,4]", "float[-1,3,4]", "float[]"])
def test_a_whole_shape_is_fixed(declared):
    source = parse(f"g ({declared} x) => (float[] y) {{ y = Flatten(x) }}")
    source.graph.input[0].type.denotation = "IMAGE"
    net, journal = fixed(source, input_shapes={"x": (2, 3, 4)})
    assert journal.details == {"input_shapes": {"x": [2, 3, 4]}}
    assert shapes(from_proto(to_model(net))) == {"x": (2, 3, 4), "y": (2, 12)}


@pytest.mark.parametrize(
    ("shape", "dim"), [((2, 3, 5), {}), ((2, 3), {}), ((2, 3, 4), {"batch": 1})]
)
def test_a_shape_that_conflicts_is_an_error(shape, dim):
    with pytest.raises(ModelError, match=r"the input 'x' cannot be fixed to \[2, 3.*its shape is"):
        fixed(FLATTEN, input_shapes={"x": shape}, dim=dim)


def test_a_size_that_conflicts_with_a_default_is_an_error():
    source = parse("g (float[n] x) => (float[n] y) { y = Neg(x) }", x=np.ones(2, np.float32))
    with pytest.raises(ModelError, match=r"its default has the shape \[2\]"):
        fixed(source, dim={"n": 3})


def test_an_input_that_the_model_lacks_is_a_warning():
    _, journal = fixed(FLATTEN, input_shapes={"xx": (1,)})
    assert not journal.changed
    assert journal.warnings == ["input_shapes: the model has no input 'xx'; did you mean 'x'?"]
