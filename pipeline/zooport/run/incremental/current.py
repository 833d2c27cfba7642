"""This module reads what `decide` needs to know of a stored version."""

from __future__ import annotations

from zooport.run.incremental.decide import Current
from zooport_codecs.errors import DamageError, NotFoundError
from zooport_codecs.store import Store, Version


def read_current(store: Store, version: Version, check_body: bool = False) -> Current | None:
    """Return the version with its header, or None if it has been removed since the listing."""
    header = None
    try:
        header = store.header(version)
        if check_body:
            store.document(version)
    except DamageError:
        return Current(version, header, is_damaged=True)
    except NotFoundError:
        return None
    return Current(version, header)
