import itertools
import re
from pathlib import Path

import numpy as np
import pytest

from tests.support.nets import through_document
from tests.support.openvino_models import Ir, branching, infer, needs_openvino, normal, read
from zooport.dialects.openvino.runtime import load_openvino
from zooport.migrations.openvino import MIGRATOR, opsets
from zooport.migrations.openvino.steps import STEPS
from zooport.options import ModelOptions
from zooport.rewrite import Journal
from zooport_codecs.errors import ModelError
from zooport_codecs.formats import read_net, write_net

pytestmark = needs_openvino

IMAGE = (1, 2, 7, 7)
POOL = {
    "strides": "2, 2",
    "pads_begin": "1, 0",
    "pads_end": "0, 1",
    "kernel": "2, 3",
    "rounding_type": "ceil",
}


def f32(values):
    return np.asarray(values, np.float32)


def single(op, inputs, outputs=(("f32", IMAGE),), version="opset1", **attrs):
    """One layer. A tuple is the shape of an input of the model; anything else is a constant."""
    ir = Ir()
    ports = [
        ir.input(f"x{i}", x) if isinstance(x, tuple) else ir.const(x) for i, x in enumerate(inputs)
    ]
    return ir.output(*ir.multi(op, ports, outputs, version, "it", **attrs))


def interpolate(shape=IMAGE, axes=(2, 3), mode="linear", **attrs):
    sizes = [11, 4, 5][: len(axes)]
    return single("Interpolate", [shape, sizes], axes=",".join(map(str, axes)), mode=mode, **attrs)


NMS = [(2, 12, 4), (2, 3, 12), 5, f32(0.4), f32(0.1)]
PRIORS = np.sort(abs(normal(1, 2, 6, 2, 2)) / 3, axis=3).reshape(1, 2, 24)
CASES = {
    "AvgPool": single("AvgPool", [IMAGE], **POOL, **{"exclude-pad": "false"}),
    "BatchNormInference": single(
        "BatchNormInference",
        [f32([2, 3]), f32([4, 5]), IMAGE, f32([6, 7]), f32([8, 9])],
        epsilon=0.1,
    ),
    "Broadcast": single("Broadcast", [(2,), [2, 3], [0]], mode="explicit"),
    "DetectionOutput": single(
        "DetectionOutput",
        [(1, 24), (1, 18), PRIORS],
        num_classes=3,
        background_label_id=0,
        top_k=5,
        keep_top_k=5,
        code_type="caffe.PriorBoxParameter.CENTER_SIZE",
        share_location="true",
        nms_threshold=0.5,
        confidence_threshold=0.1,
        normalized="true",
    ),
    "Gather": single("Gather", [IMAGE, [3, 0], 2]),
    "GatherND": single("GatherND", [(2, 3), [[2], [0]]], version="opset5", batch_dims=1),
    "Gelu": single("Gelu", [IMAGE], version="opset2"),
    "Interpolate": interpolate(mode="cubic"),
    "MaxPool": single("MaxPool", [IMAGE], **POOL),
    "NonMaxSuppression": single(
        "NonMaxSuppression",
        NMS,
        [("i64", (12, 3))],
        box_encoding="center",
        sort_result_descending="false",
    ),
    "OneHot": single("OneHot", [[1, -1, 0], 3, f32(2), f32(-1)], axis=-1),
    "Pad": single("Pad", [IMAGE, [0, 0, 1, 2], [0, 0, 2, 0]], pad_mode="reflect"),
    "PriorBox": single(
        "PriorBox",
        [[2, 2], [20, 20]],
        min_size=4,
        max_size=8,
        aspect_ratio=2,
        flip="true",
        step=10,
        offset=0.5,
        variance="0.1",
        scale_all_sizes="true",
    ),
    "Range": single("Range", [f32(1), f32(4), f32(0.5)]),
    "ROIAlign": single(
        "ROIAlign",
        [IMAGE, f32([[1, 1, 5, 4]]), [0]],
        version="opset3",
        pooled_h=2,
        pooled_w=2,
        sampling_ratio=2,
        spatial_scale=1,
        mode="avg",
    ),
    "ScatterElementsUpdate": single(
        "ScatterElementsUpdate", [(4,), [2, 0], (2,), 0], version="opset3"
    ),
    "ScatterNDUpdate": single("ScatterNDUpdate", [(4,), [[2], [0]], (2,)], version="opset4"),
    "ShapeOf": single("ShapeOf", [IMAGE], [("i64", [4])]),
    "SoftMax": single("SoftMax", [IMAGE], axis=2),
    "Squeeze": single("Squeeze", [IMAGE, [0, 1]]),
    "TopK": single(
        "TopK",
        [IMAGE, 3],
        [("f32", IMAGE), ("i64", IMAGE)],
        axis=3,
        mode="min",
        sort="index",
        index_element_type="i64",
    ),
}


@pytest.fixture
def migrate(tmp_path):
    def migrate(ir, opset):
        net, journal = read_net(ir.write(tmp_path)), Journal()
        MIGRATOR.migrate(net, f"opset{opset}", ModelOptions(), journal)
        write_net(through_document(net), tmp_path / "out.xml")
        return net, journal

    return migrate


def check_outputs(tmp_path, *feeds):
    before, after = (infer(tmp_path / name, *feeds) for name in ("model.xml", "out.xml"))
    for want, got in zip(before, after, strict=True):
        assert want.size
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize(("op", "opset"), list(STEPS))
def test_each_step_keeps_the_outputs(op, opset, migrate, tmp_path):
    [name] = [name for name in CASES if name.lower() == op]
    _, journal = migrate(CASES[name], opset)
    assert any(step.endswith(f"-> {opset}") for step in journal.steps)
    [node] = [n for n in read(tmp_path / "out.xml").get_ops() if n.friendly_name == "it"]
    assert node.type_info.version_id == f"opset{opset}"
    check_outputs(tmp_path)


@pytest.mark.parametrize(
    ("place", "mode", "align", "pads"),
    list(
        itertools.product(
            [
                (IMAGE, (2, 3)),
                (IMAGE, (3, 2)),
                (IMAGE, (3,)),
                ((1, 2, 7), (2,)),
                ((1, 1, 3, 4, 5), (2, 3, 4)),
            ],
            ["nearest", "linear"],
            ["true", "false"],
            [0, 1],
        )
    ),
)
def test_interpolate_1(place, mode, align, pads, migrate, tmp_path):
    padding = ",".join(["0"] * (len(place[0]) - 1) + [str(pads)])
    migrate(
        interpolate(*place, mode, align_corners=align, pads_begin=padding, pads_end=padding), 14
    )
    check_outputs(tmp_path)


def test_interpolate_4_keeps_the_input_that_counts(migrate, tmp_path):
    inputs = [IMAGE, [1, 1], f32([2, 0.5]), [2, 3]]
    ir = single(
        "Interpolate", inputs, version="opset4", mode="cubic", shape_calculation_mode="scales"
    )
    net, _ = migrate(ir, 11)
    assert [value.const.numpy().tolist() for value in net.graph.declared] == [[2, 0.5], [2, 3]]
    check_outputs(tmp_path)


@pytest.mark.parametrize(
    ("opset", "shape", "text"), [(4, (30, 3), "[30, 3]"), (9, (None, 3), "[?, 3]")]
)
def test_a_change_of_shape_is_reported(opset, shape, text, migrate, tmp_path):
    ir = Ir()
    inputs = [ir.input(f"x{x}", x) if isinstance(x, tuple) else ir.const(x) for x in NMS]
    boxes = ir.op("NonMaxSuppression", *inputs, type="i64", shape=(12, 3), name="it")
    net, journal = migrate(ir.output(boxes, ir.op("Abs", boxes)), opset)
    assert [value.shape for value in net.graph.outputs] == [shape, (None, None)]
    assert journal.warnings == [
        f"NonMaxSuppression node 'it' now declares the shape {text}, not [12, 3]"
    ]
    rows = read(tmp_path / "out.xml").output(0).partial_shape[0]
    assert rows.max_length == 30 and rows.is_static == (opset == 4)


def test_bucketize_leaves_its_extension(migrate, tmp_path):
    ir = single(
        "Bucketize", [(3,), f32([0, 1])], [("i32", [3])], "extension", with_right_bound="false"
    )
    assert migrate(ir, 14)[1].steps == ["Bucketize extension -> 3"]
    [buckets] = infer(tmp_path / "out.xml", f32([-1, 0, 5]))
    np.testing.assert_array_equal(buckets, np.int32([0, 1, 2]), strict=True)


def test_bodies_are_migrated(migrate, tmp_path):
    _, journal = migrate(branching(lambda body, x: body.op("SoftMax", x, axis=1)), 14)
    assert journal.steps == ["SoftMax 1 -> 8"]
    check_outputs(tmp_path, np.array(True), normal(1, 2, 4, 4))


def test_a_tag_selects_the_newest_definition_in_its_set(migrate):
    top_k = single("TopK", [IMAGE, 3], version="opset8")
    assert migrate(top_k, 14)[1].steps == ["TopK 3 -> 11"]
    assert migrate(top_k, 4)[0].graph.nodes[0].version == "opset3"
    assert not migrate(single("TopK", [IMAGE], version="extension"), 14)[1].changed


@pytest.mark.parametrize(
    ("ir", "opset", "reason"),
    [
        (single("MVN", [IMAGE], version="opset2"), 14, "there is no step from MVN-2 to MVN-6"),
        (single("TopK", [IMAGE], version="opset11"), 8, "no step from TopK-11 down to TopK-3"),
        (single("Swish", [IMAGE], version="opset4"), 3, "that set has no such operator"),
        (single("Reverse", [IMAGE]), 14, "that set has no such operator"),
        (single("New", [IMAGE], version="opset40"), 14, "newer than any that zooport knows"),
        (single("GatherND", [IMAGE], version="opset5", batch_dims=2), 8, "flattens its batch axes"),
        (single("Bucketize", [IMAGE], version="extension"), 14, "whether it yields i32 or i64"),
        (interpolate(mode="area"), 14, "its mode 'area' has no successor"),
        (interpolate((1,) * 6), 14, "above rank 5"),
        (interpolate(()), 14, "not within a known rank"),
    ],
)
def test_an_operator_without_a_step_fails_by_name(ir, opset, reason, migrate):
    with pytest.raises(ModelError, match=f"node 'it' cannot go to opset{opset}: .*{reason}"):
        migrate(ir, opset)


def test_the_table_of_definitions_is_the_runtimes():
    folder = Path(load_openvino().__file__).parent / "include" / "openvino" / "opsets"
    if not folder.is_dir():
        pytest.skip("this build of openvino has no headers")
    sets = [
        dict(re.findall(r"_REG\((\w+), ov::op::v(\d+)", (folder / f"opset{n}_tbl.hpp").read_text()))
        for n in range(1, opsets.NEWEST + 1)
    ]
    # The runtime no longer has LSTMSequence-1.
    for op in set().union(*sets) - {"LSTMSequence"}:
        classes = [each.get(op) for each in sets]
        theirs = [version and classes.index(version) + 1 for version in classes]
        assert [opsets.selected(op, n + 1) for n in range(len(sets))] == theirs, op
