"""The source of an ONNX check, and running instrumented copies of it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from zooport.dialects.onnx.staging import stage
from zooport.verify.harness import Harness
from zooport.verify.onnx import seeding, subgraphs
from zooport_codecs.graph import Net

T = TypeVar("T")


class Source:
    """The original net, with its random nodes and the precision that each value is computed in."""

    def __init__(self, net: Net, harness: Harness, work: Path) -> None:
        self.net = net
        self.work = work
        self.random = seeding.unseeded(net)
        self.precisions = subgraphs.precisions(net)
        self._harness = harness

    def copy(self) -> Net:
        """Return the source with its random operators seeded."""
        return seeding.seeded(self.net)

    def run(self, function: Callable[..., T], net: Net, *args: Any, **keywords: Any) -> T:
        """Call one of the functions of `runs` on `net`, which this changes."""
        program = stage(net, self.work / "variant.onnx")
        return self._harness.call(function, program, *args, **keywords)
