"""Verification of ONNX nets in ONNX Runtime. `docs/verification.md` describes the method."""

from zooport.verify.onnx.verifier import OnnxVerifier

__all__ = ["OnnxVerifier"]
