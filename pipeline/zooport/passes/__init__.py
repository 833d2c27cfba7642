"""The rules of each format, in sets that run in stages.

An entry point in `zooport.passes` is named `FORMAT.STAGE`, or `FORMAT.STAGE.ANYTHING` for a
further set, which runs after ours.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from zooport.options import ModelOptions
from zooport.rewrite import Dialect, Journal, Rewriter, Rule, Sweep
from zooport_codecs.graph import Net


@dataclass(frozen=True)
class PassSet:
    """A set of rules for one format.

    By default the rules run together until nothing changes. A `drive` function replaces that.
    """

    rules: Sequence[Rule | Sweep]
    dialect: Callable[[Net], Dialect] = Dialect
    drive: Callable[[Rewriter[Any]], object] | None = None

    def apply(
        self, net: Net, options: ModelOptions | None = None, journal: Journal | None = None
    ) -> Journal:
        rewriter = Rewriter(self.dialect(net), options, journal)
        before = rewriter.journal.rules.total()
        if self.drive is None:
            rewriter.run(self.rules)
        else:
            self.drive(rewriter)
        if rewriter.journal.rules.total() > before:
            rewriter.dialect.finish()
        return rewriter.journal
