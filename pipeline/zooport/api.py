"""`convert`, `migrate`, `export` and `check`, for Python and for the command line alike.

`options` are the keys of a config file, and win over those in `config`. A model that fails is in
the result's `failed`; what stops the whole run raises ZooportError.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from zooport.config import Settings
from zooport.options import SourceSpec
from zooport.results import RunResult
from zooport.run.session import Session
from zooport.terminal.progress import Progress, on_stderr
from zooport_codecs.errors import UsageError
from zooport_codecs.storage import Location
from zooport_codecs.storage.location import PathOrUrl
from zooport_codecs.store import Store, layout

if TYPE_CHECKING:
    from distributed import Client

    from zooport_codecs.store.check import CheckResult


def convert(
    source: PathOrUrl | None = None,
    store: PathOrUrl | None = None,
    *,
    config: PathOrUrl | None = None,
    client: Client | None = None,
    progress: bool = False,
    **options: Any,
) -> RunResult:
    """Convert the models of `source` that are new or have changed into `store`.

    Either may be left to the config, as `sources` and `store`.
    """
    from zooport.run.convert import convert as run_conversion

    settings = Settings.load(config, options)
    sources = settings.options.sources if source is None else [SourceSpec(url=os.fspath(source))]
    store = settings.options.store if store is None else store
    if not sources or store is None:
        raise UsageError("convert needs SOURCE and STORE, or a config with `sources` and `store`")
    with _session("convert", store, settings, client, progress) as session:
        run_conversion(session, sources)
    return session.result


def migrate(
    store: PathOrUrl,
    *,
    config: PathOrUrl | None = None,
    client: Client | None = None,
    progress: bool = False,
    **options: Any,
) -> RunResult:
    """Publish a version of each stored model at the `target` version of its format."""
    from zooport.run.migrate import migrate as run_migration

    with _session("migrate", store, Settings.load(config, options), client, progress) as session:
        layout.require_store(session.store.folder)
        run_migration(session)
    return session.result


def export(
    store: PathOrUrl,
    dest: PathOrUrl,
    models: str | Sequence[str] = (),
    *,
    config: PathOrUrl | None = None,
    client: Client | None = None,
    progress: bool = False,
    **options: Any,
) -> RunResult:
    """Write `models` (names, globs or `MODEL@VERSION`; all by default) in their own formats."""
    from zooport.run.export import Exporter

    with _session("export", store, Settings.load(config, options), client, progress) as session:
        layout.require_store(session.store.folder)
        exporter = Exporter(Location.of(dest, session.options.dest_options), session)
        exporter.run([models] if isinstance(models, str) else models)
    return session.result


def check(
    store: PathOrUrl,
    *,
    read_data: bool = False,
    run: bool = False,
    config: PathOrUrl | None = None,
    client: Client | None = None,
    **options: Any,
) -> CheckResult:
    """Find what is missing or damaged in `store`.

    With `read_data`, also re-hash every array. With `run`, also load and run the current and the
    tagged versions, or only those of `tag`, in the runtimes that are installed.
    """
    from zooport.run.check import check as run_check

    with _session("check", store, Settings.load(config, options), client, False) as session:
        layout.require_store(session.store.folder)
        return run_check(session, read_data, run)


def _session(
    command: str, store: PathOrUrl, settings: Settings, client: Client | None, progress: bool
) -> Session:
    location = Location.of(store, settings.options.store_options)
    shown = on_stderr(command, settings.options.dry_run) if progress else Progress()
    return Session(command, Store(location), settings, client, shown)
