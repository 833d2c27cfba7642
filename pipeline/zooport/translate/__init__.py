"""Translating a net from one format to another, with ONNX as the hub."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from zooport.rewrite.journal import Correspondence
from zooport.stages.stage import StageContext
from zooport.translate.table import Table
from zooport.verify import Verdict, VerifyContext
from zooport_codecs.graph import Net


class Translator(ABC):
    """Translates one format to another. It is found as `SOURCE.TARGET` in `zooport.translators`."""

    table: Table[Any] | None = None  # if it has one, the manual lists its operators

    @abstractmethod
    def translate(self, net: Net, context: StageContext) -> Net:
        """Return a new net that computes what `net` does, with the same interface.

        Weights stay lazy. `context.journal.correspondence` is filled in for `verify`. A net that
        cannot be translated raises ModelError, which lists every obstacle.
        """

    def verify(self, source: VerifyContext, net: Net, correspondence: Correspondence) -> Verdict:
        """Run the source in its runtime and its translation `net` in another, and compare."""
        from zooport.verify.translation import compare_across

        return compare_across(source, net, correspondence)
