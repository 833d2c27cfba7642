"""Putting a transformed net into the store."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from zooport.run.origins import count_nodes
from zooport.run.tasks import Context, Means
from zooport.stages.leg import Result
from zooport_codecs import __version__
from zooport_codecs.document.header import Header, sha256
from zooport_codecs.document.write import write_body
from zooport_codecs.formats import get_format
from zooport_codecs.graph import Tensor
from zooport_codecs.store import Store, leases
from zooport_codecs.store.array_writer import ArrayWriter


class Draft(NamedTuple):
    """A document that is ready to be published."""

    header: Header
    body: bytes
    written_bytes: int


def draft(
    store: Store, name: str, result: Result, header: Header, context: Context, means: Means
) -> Draft:
    """Write the net's arrays, and add to `header`, its past, what this run has done to it."""
    net, tensors = result.net, set[Tensor]()
    writer = ArrayWriter(store.folder, means.threads, recheck=context.force)
    body = write_body(net, writer.write, tensors)
    if writer.written_bytes:
        # Without the lease, a collector may have removed chunks that we are about to vouch for.
        leases.require(store.folder, context.lease)
        writer.commit()
    format = get_format(net.format)
    header = replace(
        header,
        format=net.format,
        format_version=format.version(net),
        nodes=count_nodes(net),
        tensor_bytes=sum(tensor.nbytes for tensor in tensors),
        stored_bytes=writer.stored_bytes + len(body),
        side_files=sorted(format.side_files(net, PurePosixPath(name).name)),
        rules=dict(sorted((Counter(header.rules) + result.journal.rules).items())),
        dropped_rules=header.dropped_rules | result.dropped_rules,
        steps=[*header.steps, *result.journal.steps],
        warnings=[*header.warnings, *result.journal.warnings],
        details=header.details | result.journal.details,
        verification=_verification(header, result),
        converter=__version__,
        run=context.run,
        time=context.started,
        restores=None,
        graph_digest=sha256(body),
    )
    return Draft(header, body, writer.written_bytes)


def _verification(past: Header, result: Result) -> dict[str, Any]:
    """Checking one more change to a stored net says nothing about the earlier ones."""
    old, new = past.verification, result.verification
    if not (past.rules or past.steps):
        return new
    if not result.journal.changed:
        return old
    if past.is_unverified:
        return {**new, "earlier": old.get("earlier", old["outcome"])}
    if new["outcome"] != "passed":
        return new
    worse = max(old, new, key=lambda verdict: verdict.get("max_error", 0))
    return old if "budget" in old and "budget" not in new else worse
