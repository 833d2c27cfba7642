"""The interface of every format's runtime, through which one verifier compares any two formats."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from zooport_codecs.graph import Shape

_MAX_MESSAGE = 400


class LoadError(Exception):
    """The runtime refuses the model."""


class RunError(Exception):
    """The runtime refuses the inputs, or fails on them."""


@dataclass(frozen=True)
class Port:
    """An input or an output of a model. Its name is unique among the inputs, or the outputs."""

    name: str
    dtype: str | None
    shape: Shape | None
    aliases: tuple[str, ...] = ()  # other names by which callers know it
    has_default: bool = False
    # ONNX's sequences, maps and optionals, outermost first. `dtype` and `shape` are the tensors'.
    containers: tuple[str, ...] = ()
    # OpenVINO's least and greatest size of each axis, and its letter for each.
    bounds: tuple[tuple[int, int | None], ...] = ()
    layout: tuple[str, ...] = ()
    # TFLite's scales and zero points, if the elements are codes that stand for real numbers.
    quantisation: tuple[tuple[float, ...], tuple[int, ...]] | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.aliases

    @property
    def type(self) -> str:
        return " of ".join([*self.containers, self.dtype or "unknown"])


class Runtime(Protocol):
    """A model that is loaded in its format's runtime. Its state lasts from one run to the next.

    Native code can crash, so a runtime is made and used only inside `zooport.isolation`. Each
    format has one, in `dialects/FORMAT/runtime.py`, whose constructor raises LoadError.
    """

    @property
    def inputs(self) -> Sequence[Port]: ...

    @property
    def outputs(self) -> Sequence[Port]: ...

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """Return the outputs by name, or raise RunError. Tensors are NumPy arrays."""


class Program(Protocol):
    """A model on the disk and the settings to load it with. It pickles, unlike a runtime."""

    def open(self, entry: str | None = None) -> Runtime:
        """Load the model. `entry` names one of several entry points, which share their state."""


def is_fixed(dim: object) -> bool:
    """Return whether one dimension of a shape is a known number."""
    return isinstance(dim, int) and dim >= 0


def distinct(names: Sequence[str]) -> list[str]:
    """Return `names`, with its position added to each one that is empty or repeated."""
    counts = Counter(names)
    return [
        name if name and counts[name] == 1 else f"{name}#{position}"
        for position, name in enumerate(names)
    ]


def brief(message: object) -> str:
    """Return the start of a runtime's message, on one line."""
    text = " ".join(str(message).split())
    return text if len(text) <= _MAX_MESSAGE else text[:_MAX_MESSAGE] + "..."
