"""This module turns the result of the stages into a graph document and its arrays."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from zooport.run.model.source import count_nodes
from zooport.run.task import RunContext
from zooport.stages.leg import Result
from zooport.stages.stage import Resources
from zooport_codecs import __version__
from zooport_codecs.document.header import Header, sha256
from zooport_codecs.document.write import Outline, outline_body
from zooport_codecs.formats import get_format
from zooport_codecs.graph import Tensor
from zooport_codecs.store import Store, leases
from zooport_codecs.store.array_writer import ArrayWriter


class Document(NamedTuple):
    """Holds the two parts of a version's YAML file."""

    header: Header
    body: bytes


@dataclass(frozen=True)
class Weights:
    """Describes arrays that are complete in the store."""

    addresses: list[str]  # one for each tensor, in order
    stored_bytes: dict[str, int]  # by address
    written_bytes: int  # of those that the store lacked


@dataclass(frozen=True)
class Draft:
    """Holds a graph document that lacks only the addresses of its arrays."""

    header: Header
    outline: Outline

    def document(self, weights: Weights) -> Document:
        body = self.outline.filled(weights.addresses)
        stored_bytes = sum(weights.stored_bytes.values()) + len(body)
        return Document(
            replace(self.header, stored_bytes=stored_bytes, graph_digest=sha256(body)), body
        )


def draft_document(
    name: str, result: Result, initial: Header, run: RunContext
) -> tuple[Draft, list[Tensor]]:
    """Return the draft for the model `name`, and the tensors that it needs as arrays."""
    net, journal = result.net, result.journal
    every_tensor: set[Tensor] = set()  # filled with the small ones that stay in the document too
    outline, arrays = outline_body(net, every_tensor)
    format = get_format(net.format)
    source_format = initial.source_format  # a source in a store may be a translation already
    if not source_format and net.format != initial.format:
        source_format = initial.format
    header = replace(
        initial,
        format=net.format,
        source_format=source_format,
        format_version=format.version(net),
        nodes=count_nodes(net),
        tensor_bytes=sum(tensor.nbytes for tensor in every_tensor),
        side_files=sorted(format.side_files(net, PurePosixPath(name).name)),
        rules=dict(sorted((Counter(initial.rules) + journal.rules).items())),
        dropped_rules=initial.dropped_rules | result.dropped_rules,
        steps=[*initial.steps, *journal.steps],
        warnings=[*initial.warnings, *journal.warnings],
        details=initial.details | journal.details,
        verification=_verification(initial, result),
        converter=__version__,
        run=run.id,
        time=run.started,
        restores=None,
    )
    return Draft(header, outline), arrays


def write_weights(
    store: Store, tensors: Sequence[Tensor], run: RunContext, resources: Resources
) -> Weights:
    """Write the arrays that the store lacks, and mark them as complete."""
    writer = ArrayWriter(store.folder, resources.threads, recheck=run.force)
    addresses = writer.write(tensors)
    if writer.written_bytes:
        # Without the lease, a collector may have removed chunks that we are about to vouch for.
        leases.require(store.folder, run.lease)
        writer.commit()
    return Weights(addresses, writer.sizes, writer.written_bytes)


def _verification(initial: Header, result: Result) -> dict[str, Any]:
    """Return the verdict on all changes. Checking one more says nothing about the earlier ones."""
    old, new = initial.verification, result.verification
    if not (initial.rules or initial.steps):
        return new
    if not result.journal.changed:
        return old
    if initial.is_unverified:
        return {**new, "earlier": old.get("earlier", old["outcome"])}
    if new["outcome"] != "passed":
        return new
    if "budget" in old and "budget" not in new:
        return old
    return max(old, new, key=lambda verdict: verdict.get("max_error", 0))
