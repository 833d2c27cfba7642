"""What every format's runtime offers, so that one verifier can compare any two formats."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from zooport_codecs.graph import Array, Shape


class LoadError(Exception):
    """The runtime refuses the model."""


class RunError(Exception):
    """The runtime refuses the inputs, or fails on them."""


@dataclass(frozen=True)
class Port:
    """An input or an output of a model."""

    name: str
    dtype: str | None
    shape: Shape | None


class Runtime(Protocol):
    """A model that is loaded in its format's runtime.

    Native code can crash, so a runtime is made and used only inside `zooport.isolation`. Each
    format has one, in `dialects/FORMAT/runtime.py`, whose constructor raises LoadError.
    """

    @property
    def inputs(self) -> Sequence[Port]: ...

    @property
    def outputs(self) -> Sequence[Port]: ...

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        """Return the outputs by name and in order, or raise RunError."""
