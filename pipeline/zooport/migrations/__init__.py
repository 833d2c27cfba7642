"""Taking nets from one version of their format to another."""

from __future__ import annotations

from abc import ABC, abstractmethod

from zooport.options import ModelOptions
from zooport.rewrite import Journal
from zooport_codecs.graph import Net


class Migrator(ABC):
    """Migrates the nets of one format. It is found under that format in `zooport.migrations`."""

    @abstractmethod
    def check_target(self, target: str) -> None:
        """Raise UsageError, saying what is allowed, if `target` is no version of the format."""

    @abstractmethod
    def migrate(self, net: Net, target: str, options: ModelOptions, journal: Journal) -> None:
        """Change `net` in place and add a line for each step to `journal.steps`.

        A net that is at `target` already is left alone. One that cannot reach it raises ModelError
        with the node and the reason. Only the weights that a step needs are read.
        """
