"""Running the ONNX verifier on a pair of models."""

import tempfile
from pathlib import Path

import onnx

from zooport.options import ModelOptions
from zooport.verify import VerifyContext
from zooport.verify.onnx import OnnxVerifier
from zooport_codecs.formats import read_net


def saved(model, folder):
    """The path of `model`, which is written to a new folder in `folder` if it is a proto."""
    if isinstance(model, Path):
        return model
    path = Path(tempfile.mkdtemp(dir=folder), "model.onnx")
    onnx.save(model, path)
    return path


def verifier_for(source, folder, memory=2 << 30, timeout=120, **options):
    path, scratch = saved(source, folder), Path(tempfile.mkdtemp(dir=folder))
    settings = ModelOptions(**options)
    return OnnxVerifier(
        VerifyContext(lambda: read_net(path), lambda: path, settings, scratch, memory, timeout)
    )


def check(source, result, folder, **options):
    return verifier_for(source, folder, **options).check(read_net(saved(result, folder)))
