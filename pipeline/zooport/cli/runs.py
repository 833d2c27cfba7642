"""These commands fan out over a zoo."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from zooport.cli.flags import (
    SOME_FAILED,
    Config,
    complete_model,
    example,
    flags,
    given,
    print_result,
)

if TYPE_CHECKING:
    from zooport.results import RunResult

_SELECTING = "include exclude prefix"
_RUNNING = "workers scheduler timeout memory force dry_run json metrics"
_LOCATION = click.Path(readable=False)


def _finish(result: RunResult, config: Config, options: dict[str, Any]) -> None:
    """Print the result, and exit with the status that its failures call for."""
    from zooport.config import Settings
    from zooport.terminal.summary import summary

    from_file = Settings.load(config).options
    print_result(result, summary(result), options["json"] or from_file.json)
    failures = result.failed
    if (options.get("fail_on") or from_file.fail_on) == "new":
        failures = [model for model in failures if not model.known_failure]
    if failures:
        sys.exit(SOME_FAILED)


@click.command(
    epilog=example(
        "zooport convert zoo s3://models/store --target onnx=21",
        "zooport convert --config job.yaml",
    )
)
@click.argument("source", type=_LOCATION, required=False)
@click.argument("store", type=_LOCATION, required=False)
@flags(
    "passes skip_rule target source_version to dim weights weights_budget "
    "quantize samples error_budget verify "
    f"{_SELECTING} files bundle label adopt retry_failed fail_on {_RUNNING} "
    "source_options store_options"
)
def convert(source: str | None, store: str | None, config: Config, **options: Any) -> None:
    """Convert the new and changed models of SOURCE into STORE.

    SOURCE is a folder, a file, a glob or another store. STORE is made if it does not exist. Both
    can be left to a config's `sources` and `store`.

    In a SOURCE, * stays within a folder. In a GLOB, it also matches /. Flags that take a GLOB,
    a NAME or a pair can be repeated.
    """
    from zooport import api

    result = api.convert(source, store, config=config, progress=True, **given(options))
    _finish(result, config, options)


@click.command(epilog=example("zooport migrate store --target onnx=21 --target tosa=1.0 --dry-run"))
@click.argument("store", type=_LOCATION)
@flags(f"target source_version verify {_SELECTING} retry_failed fail_on {_RUNNING} store_options")
def migrate(store: str, config: Config, **options: Any) -> None:
    """Take stored models to another version of their format.

    Each gets a new version in STORE, which `rollback` can undo. The sources are not needed.
    """
    from zooport import api

    _finish(api.migrate(store, config=config, progress=True, **given(options)), config, options)


@click.command(
    epilog=example(
        "zooport export store out --tag prod",
        "zooport export store out a.onnx@3",
        "zooport export store /models --tag prod --layout serving --delete",
    )
)
@click.argument("store", type=_LOCATION)
@click.argument("dest", type=_LOCATION)
@click.argument("models", metavar="[MODEL]...", nargs=-1, shell_complete=complete_model)
@flags(
    f"tag layout delete external_data functions {_SELECTING} {_RUNNING} store_options dest_options"
)
def export(store: str, dest: str, models: tuple[str, ...], config: Config, **options: Any) -> None:
    """Write models to DEST in their own formats.

    MODEL is a name, a glob, NAME@VERSION or NAME@TAG; all models by default. What DEST already has
    is skipped.
    """
    from zooport import api

    result = api.export(store, dest, models, config=config, progress=True, **given(options))
    _finish(result, config, options)


COMMANDS = [convert, migrate, export]
