"""Writes the operators of every translator's table into the manual: `make operators`."""

from __future__ import annotations

import sys
import textwrap
from pathlib import Path

from zooport_codecs.plugins import plugins

MARK = "<!-- `make operators` writes all that follows. -->\n"
_NAMES = {"onnx": "ONNX", "openvino": "OpenVINO IR", "tflite": "TFLite"}


def with_operator_lists(page: str) -> str:
    """Return `page` with the current lists in the place of all that follows its mark."""
    sections = [page[: page.index(MARK)] + MARK]
    for pair, point in sorted(plugins("translators").items()):
        if table := point.load().table:
            source, target = (_NAMES.get(name, name) for name in pair.split("."))
            names = textwrap.fill(", ".join(f"`{op}`" for op in sorted(table.entries)), 120)
            sections.append(f"### {len(table.entries)} from {source} to {target}\n\n{names}\n")
    return "\n".join(sections)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(with_operator_lists(path.read_text()))
