"""ONNX to OpenVINO IR, by OpenVINO's own converter in a process of its own."""

from __future__ import annotations

import tempfile
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from zooport.dialects.openvino.runtime import load_openvino
from zooport.dialects.runtime import brief
from zooport.isolation import CrashError, Sandbox
from zooport.rewrite.journal import Correspondence
from zooport.stages.stage import Resources, StageContext
from zooport.translate import Translator
from zooport.translate.builder import FIX_SIZES, REMEDY
from zooport.translate.onnx_to_openvino.workarounds import apply_workarounds
from zooport.translate.ports import remove_defaults
from zooport.verify import Verdict, VerifyContext
from zooport.verify.reasons import Reason
from zooport_codecs.errors import ErrorKind, ModelError, ZooportError, missing_extra
from zooport_codecs.formats import read_net, write_net
from zooport_codecs.graph import Net

_LARGER_SIDES = (64, 128, 256)


class OnnxToOpenVino(Translator):
    def translate(self, net: Net, context: StageContext) -> Net:
        if find_spec("openvino") is None:
            raise missing_extra("translating to OpenVINO IR", "openvino", "openvino")
        remove_defaults(net, "OpenVINO IR", context.journal)
        apply_workarounds(net)
        remedy = REMEDY
        if _has_free_sizes(net):
            remedy += f". If free sizes are the cause, {FIX_SIZES}"

        context.resources.scratch.mkdir(parents=True, exist_ok=True)
        # The result's weights are read from this folder for as long as the scratch folder lasts.
        folder = Path(tempfile.mkdtemp(dir=context.resources.scratch))
        source, result = folder / "model.onnx", folder / "model.xml"
        written = write_net(net, source)
        refusal = _convert_in_new_process(source, result, context.resources)
        for path in written:
            path.unlink()
        if refusal:
            message = f"cannot be translated to OpenVINO IR; its converter says: {refusal}. "
            raise ModelError(message + remedy, kind=ErrorKind.TRANSLATION)
        return read_net(result)

    def verify(self, source: VerifyContext, net: Net, correspondence: Correspondence) -> Verdict:
        """Try larger images if the result refuses the small ones that are made up at first.

        ONNX Runtime pools an image that has shrunk below the pool's window, which the standard
        does not define, and OpenVINO refuses it.
        """
        verdict = super().verify(source, net, correspondence)
        images = [(p.name, p.shape) for p in net.graph.inputs if p.shape and len(p.shape) == 4]
        free = [f"{name}[{i}]" for name, shape in images for i in (1, 2, 3) if shape[i] is None]
        if verdict.reason != Reason.RESULT_DOES_NOT_RUN or not free:
            return verdict
        for side in _LARGER_SIDES:
            sizes = dict.fromkeys(free, side) | dict(source.options.verify_dims)
            larger = replace(source, options=replace(source.options, verify_dims=sizes))
            again = super().verify(larger, net, correspondence)
            if again.outcome == "passed":
                return replace(again, facts=again.facts | {"image_side": side})
            if again.outcome == "mismatch" and again.reason != verdict.reason:
                return again
        return verdict


def _has_free_sizes(net: Net) -> bool:
    shapes = [port.shape for port in net.graph.inputs]
    return any(shape is None or not all(isinstance(n, int) for n in shape) for shape in shapes)


def _convert_in_new_process(source: Path, result: Path, resources: Resources) -> str:
    """Call `_convert` in a new process.

    OpenVINO numbers layers with a global counter, so only then does equal input give an equal IR.
    """
    with closing(Sandbox()) as sandbox:
        try:
            return sandbox.call(
                _convert, source, result, timeout=resources.timeout / 2, memory=resources.memory
            )
        except CrashError as error:  # not a ModelError, so that the next run tries again
            message = f"OpenVINO's converter {error}"
            raise ZooportError(message, kind=ErrorKind.TRANSLATION) from None


def _convert(source: Path, result: Path) -> str:
    """Write the IR, or return why the converter refuses."""
    openvino = load_openvino()
    try:
        openvino.save_model(openvino.convert_model(source), result, compress_to_fp16=False)
    except Exception as error:  # its errors have no base class of their own
        # The summary lists every operator. What comes before it is a trace for each node.
        text = str(error).rpartition("Summary:")[2].replace(str(source), "the model")
        lines = [line.strip(" -.") for line in text.splitlines()]
        return "; ".join(brief(line) for line in lines if line) or type(error).__name__
    return ""


TRANSLATOR = OnnxToOpenVino()
