"""This module translates the toy format to ONNX, from where zooport reaches the other formats."""

from __future__ import annotations

from zooport.isolation import isolated
from zooport.rewrite.journal import Correspondence
from zooport.stages.stage import StageContext
from zooport.translate import Translator
from zooport.verify import Verdict, VerifyContext
from zooport.verify.compare import compare
from zooport_codecs.formats import write_net
from zooport_codecs.graph import Array, Net
from zooport_mlp.verify import fixed_batch, run

ONNX_OPS = {"Dense": "MatMul", "Relu": "Relu"}


class MlpToOnnx(Translator):
    def translate(self, net: Net, context: StageContext) -> Net:
        for node in net.graph.nodes:
            node.op = ONNX_OPS[node.op]
        extras = {"ir_version": 8, "opset_import": [{"domain": "", "version": 17}]}
        return Net("onnx", net.graph, extras=extras)

    def verify(self, source: VerifyContext, net: Net, correspondence: Correspondence) -> Verdict:
        original, path = source.net(), source.scratch / "model.onnx"
        write_net(net, path)
        actual = isolated(_run_onnx, str(path), fixed_batch(original), timeout=source.timeout)
        return compare([("y", run(original))], [("y", actual)])


def _run_onnx(path: str, x: Array) -> Array:
    import onnxruntime

    (y,) = onnxruntime.InferenceSession(path).run(None, {"x": x})
    return y  # type: ignore[no-any-return]


TRANSLATOR = MlpToOnnx()
