"""Putting a transformed net into the store."""

from __future__ import annotations

from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from zooport.run.tasks import Context, Means
from zooport.run.transform import Transformed
from zooport_codecs import __version__
from zooport_codecs.document.header import Header, sha256
from zooport_codecs.document.write import write_body
from zooport_codecs.formats import get_format
from zooport_codecs.graph import Net, Tensor
from zooport_codecs.store import Store, leases
from zooport_codecs.store.array_writer import ArrayWriter


class Draft(NamedTuple):
    """A document that is ready to be published."""

    header: Header
    body: bytes
    written_bytes: int


def count_nodes(net: Net) -> int:
    return sum(1 for _ in get_format(net.format).operators(net))


def draft(
    store: Store, name: str, result: Transformed, header: Header, context: Context, means: Means
) -> Draft:
    """Write the net's arrays, and complete `header` with what follows from the net and the run."""
    net, tensors = result.net, set[Tensor]()
    writer = ArrayWriter(store.folder, means.threads, means.scratch, recheck=context.force)
    body = write_body(net, writer.write, tensors)
    if writer.written_bytes:
        # Without the lease, a collector may have removed chunks that we are about to vouch for.
        leases.require(store.folder, context.lease)
        writer.commit()
    format = get_format(net.format)
    header = replace(
        header,
        format_version=format.version(net),
        nodes=count_nodes(net),
        tensor_bytes=sum(tensor.nbytes for tensor in tensors),
        stored_bytes=writer.stored_bytes + len(body),
        side_files=sorted(format.side_files(net, PurePosixPath(name).name)),
        steps=result.journal.steps,
        warnings=[*header.warnings, *result.journal.warnings],
        details=header.details | result.journal.details,
        verification=result.verification,
        converter=__version__,
        run=context.run,
        time=context.started,
        restores=None,
        graph_digest=sha256(body),
    )
    return Draft(header, body, writer.written_bytes)
