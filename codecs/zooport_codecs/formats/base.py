"""The interface that every format implements."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from zooport_codecs.formats.source import Source
from zooport_codecs.graph import Net, Node, Tensor
from zooport_codecs.graph.composite import outer_nodes

HEAD_BYTES = 4096
BATCH = "batch"  # the name of the inputs' leading axis, in formats whose sizes have no names

# A tensor stands for its carriers' bytes, which are streamed. `packing.packed` closes the gaps.
Piece: TypeAlias = bytes | memoryview | Tensor
# The content of each file, by its path relative to the main file's folder.
Files: TypeAlias = dict[str, Iterable[Piece]]


def size_of(pieces: Iterable[Piece]) -> int:
    """Return the number of bytes that the pieces take in a file."""
    return sum(len(piece) if isinstance(piece, bytes) else piece.nbytes for piece in pieces)


@dataclass(frozen=True)
class EncodeOptions:
    external_data: bool = False  # put weights in a file of their own even when they would fit
    functions: bool = False  # write composites as functions rather than inline
    label: str = ""  # differs between versions; for the names of side files, where these are free
    data_file: str = ""  # the name for external weights, if it is not free


class Format(ABC):
    """Reads and writes one format. Every run imports it, so heavy imports go inside the methods.

    Bad input raises ModelError with the cause; the caller adds the main file's name.
    """

    name: str
    suffixes: tuple[str, ...] = ()  # in lower case
    constant_ops: frozenset[str] = frozenset()  # left out of node counts
    implied_dimensions: tuple[str, ...] = ()  # that all its nets have, though no file names them
    # Whether a file that `decode` refuses is passed over, or stored under `--files`, and does not
    # fail the run. True where such files are common in zoos and many are of kinds we cannot read.
    is_optional: bool = False

    def has_suffix(self, name: str) -> bool:
        return name.lower().endswith(self.suffixes)

    @abstractmethod
    def recognises(self, name: str, head: bytes) -> bool:
        """Return whether a file that starts with `head` (up to HEAD_BYTES) is a main file."""

    def expects(self, name: str, head: bytes) -> bool:
        """Return whether an unrecognised file must fail as ours, and not be passed over."""
        return self.has_suffix(name)

    def has_parts(self, name: str, head: bytes) -> bool:
        """Return whether `parts` must be asked about this main file, which costs a task."""
        return type(self).parts is not Format.parts

    def parts(self, source: Source) -> Iterable[str]:
        """Return the files beside this main file that would otherwise be taken for models."""
        return ()

    @abstractmethod
    def decode(self, source: Source, version: str | None = None) -> Net:
        """Read the net, but not its weights. `version` is the user's `--source-version`."""

    @abstractmethod
    def encode(self, net: Net, name: str, options: EncodeOptions) -> Files:
        """Return the main file `name` and its side files. This may change `net`."""

    def side_files(self, net: Net, name: str) -> Iterable[str]:
        """Return the paths besides `name` that `encode` gives and another model might too."""
        return ()

    @abstractmethod
    def version(self, net: Net) -> str:
        """Return the version as `--target` writes it, or "" if the format has none."""

    def dimension_names(self, net: Net) -> list[str]:
        """Return the names that `--dim` can fix, with those in formulas such as `past+seq`."""
        ports = (*net.graph.inputs, *net.graph.outputs)
        dims = {dim for value in ports for dim in value.shape or () if isinstance(dim, str)}
        for formula in [dim for dim in dims if re.search(r"[+*/(]| - ", dim)]:
            dims.update(re.findall(r"[A-Za-z_]\w*\b(?!\()", formula))
        return sorted(dims.union(self.implied_dimensions) - {"", "?"})

    def facts(self, net: Net) -> dict[str, list[dict[str, Any]]]:
        """Return further tables for `zooport show`, by title."""
        return {}

    def operators(self, net: Net) -> Iterator[Node]:
        """Yield the nodes that count: nested ones too, a composite as one, and no constants."""
        for graph in (net.graph, *net.others):
            yield from (node for node in outer_nodes(graph) if node.op not in self.constant_ops)
