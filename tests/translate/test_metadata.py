"""A translation says so if it leaves out metadata that an application may read."""

import zipfile

from onnx.helper import set_model_props

from tests.support.onnx_models import parse
from tests.support.onnx_to_tflite import translate
from tests.support.openvino_models import Ir
from tests.support.tflite_cases import context_in
from tests.support.tflite_models import write_sample
from zooport.translate import openvino_to_onnx, tflite_to_onnx
from zooport_codecs.formats import read_net

LACKS = "the translation lacks the source's metadata: "


def lost(translator, path):
    context = context_in(path.parent / "scratch")
    translator.translate(read_net(path), context)
    warnings = context.journal.warnings
    return [text.removeprefix(LACKS) for text in warnings if text.startswith(LACKS)]


def test_the_properties_of_an_onnx_model():
    model = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    assert translate(model)[1].warnings == []
    set_model_props(model, {"labels": "cat dog"})
    assert translate(model)[1].warnings == [f"{LACKS}'labels'"]


def test_the_files_that_are_packed_into_a_tflite_model(tmp_path):
    path = write_sample(tmp_path)
    assert "associated files" not in str(lost(tflite_to_onnx.TRANSLATOR, path))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    assert "associated files" in str(lost(tflite_to_onnx.TRANSLATOR, path))


def test_the_model_info_of_an_ir(tmp_path):
    ir = Ir()
    path = ir.output(ir.op("ReLU", ir.input("x", (2,)))).write(tmp_path)
    assert lost(openvino_to_onnx.TRANSLATOR, path) == []
    section = '<rt_info><model_info><labels value="cat dog"/></model_info></rt_info>'
    path.write_text(path.read_text().replace("</net>", f"{section}</net>"))
    assert lost(openvino_to_onnx.TRANSLATOR, path) == ["rt_info/model_info"]
