"""Metadata such as labels and vocabularies, which our own tables do not carry over."""

from __future__ import annotations

from zooport.dialects.runtime import brief
from zooport.rewrite import Journal
from zooport_codecs.graph import Net

_OPENVINO_SECTIONS = ("model_info", "framework")  # the rest of `rt_info` describes the converter


def warn_of_lost_metadata(net: Net, journal: Journal) -> None:
    """Warn if `net` has metadata that an application may read."""
    names_in = {"onnx": _in_onnx, "openvino": _in_openvino, "tflite": _in_tflite}[net.format]
    if names := names_in(net):
        journal.warnings.append(
            f"the translation lacks the source's metadata: {brief(', '.join(names))}"
        )


def _in_onnx(net: Net) -> list[str]:
    return [repr(entry.get("key", "")) for entry in net.extras.get("metadata_props", ())]


def _in_tflite(net: Net) -> list[str]:
    names = []
    if any(entry.get("name") == "TFLITE_METADATA" for entry in net.extras.get("metadata", ())):
        names.append("TFLITE_METADATA")
    if "zip" in net.extras:
        names.append("its associated files")
    if "trailer" in net.extras:
        names.append("the bytes that follow it")
    return names


def _in_openvino(net: Net) -> list[str]:
    names = []
    for element in net.graph.extras.get("xml", ()):  # each is a list: its tag, then its content
        if isinstance(element, list) and element[0] == "rt_info":
            tags = [child[0] for child in element[1:] if isinstance(child, list)]
            names += [f"rt_info/{tag}" for tag in tags if tag in _OPENVINO_SECTIONS]
    return names
