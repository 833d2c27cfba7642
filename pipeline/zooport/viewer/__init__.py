"""This package shows a stored net in Netron."""

from __future__ import annotations

import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Thread

from zooport.catalog.model import member_of
from zooport.terminal.text import safe
from zooport.viewer.drawing import Drawing
from zooport.viewer.server import Server
from zooport_codecs.document.header import Header
from zooport_codecs.errors import UsageError, import_extra
from zooport_codecs.formats.bundle import BUNDLE
from zooport_codecs.store import Store, Version


def open_server(store: Store, version: Version, port: int = 0, member: str | None = None) -> Server:
    """Return a server that is listening, and will answer once `serve_forever` is called."""
    netron = import_extra("netron", "view", "zooport view")
    header, net, _ = store.load(version)
    if net.format == BUNDLE and member is None:
        member = _only_net(version, header)
    if member is not None:
        header, net = member_of(version.model, header, net, member)
    if not any(graph.nodes for graph in net.walk()):
        raise UsageError(f"{version.model} has no nodes to draw; `zooport show` lists its tensors")
    drawing = Drawing(f"{version} {member}" if member else str(version), header, net)
    try:
        return Server(port, Path(netron.__path__[0]), drawing)
    except OSError as error:
        raise UsageError(f"cannot listen on port {port}: {error.strerror}") from None


def _only_net(version: Version, bundle: Header) -> str | None:
    """Return the path of the bundle's member that has nodes. Raise if there are several."""
    paths = [path for path in bundle.members if bundle.member(path).nodes]
    if len(paths) > 1:
        raise UsageError(f"{version.model} has several nets; give --member {' or '.join(paths)}")
    return paths[0] if paths else None


def serve(
    store: Store,
    version: Version,
    port: int,
    member: str | None = None,
    *,
    browse: bool,
    announce: Callable[[str], object],
) -> None:
    """Show the net until Ctrl-C."""
    with open_server(store, version, port, member) as server, suppress(KeyboardInterrupt):
        announce(f"{safe(version)} is at {server.url} (Ctrl-C stops it)")
        if browse:  # a text-mode browser would not return before it has been answered
            Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve_forever()
