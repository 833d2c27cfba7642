"""This package writes one self-contained HTML page about a run."""

from __future__ import annotations

from zooport.report import history
from zooport.report.content import content
from zooport.report.page import render
from zooport_codecs.storage import Location
from zooport_codecs.store import Store


def write_report(store: Store, page: str, run: str | None = None) -> str:
    """Write the page to a path or URL, about the latest run by default. Return the run's id."""
    if run is None or run == "last":
        run = history.latest(store.folder)
    result = history.read(store.folder, run)
    html = render(content(result, history.before(store.folder, result)))
    beside_store = _bucket(page) == _bucket(store.location.url)
    folder, name = Location.of(page, store.location.options if beside_store else None).split()
    folder.open().write(name, html.encode())
    return result.id


def _bucket(url: str) -> list[str]:
    """Return the protocol and the bucket or host. The store's credentials go to no other."""
    return url.split("/")[:3]
