"""These commands look after a store."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

import zooport
from zooport.cli.flags import (
    FAILED,
    example,
    flags,
    given,
    json_flag,
    models_argument,
    on_store,
    print_result,
    store_argument,
)
from zooport.cli.moves import named
from zooport.terminal.text import counted, safe, size

if TYPE_CHECKING:
    from zooport import CheckResult, GcResult
    from zooport_codecs.store import Store


@click.command(epilog=example("zooport rm store old/model.onnx"))
@on_store
@models_argument(required=True)
@click.option("--force", is_flag=True, help="Remove tagged versions too, and untag them.")
@json_flag
def rm(store: Store, models: tuple[str, ...], force: bool, as_json: bool) -> None:
    """Remove every version of MODEL, or just MODEL@VERSION.

    MODEL is a whole name, not a glob. The weights stay until `gc` frees them.
    """
    from zooport.catalog.removing import remove

    result = remove(store, models, force)
    lines = (f"Removed {named(model.name, model.version)}" for model in result.models)
    print_result(result, lines, as_json)


@click.command(epilog=example("zooport check store --read-data", "zooport check store --run"))
@store_argument
@click.option("--read-data", is_flag=True, help="Also read and re-hash every array.")
@click.option("--run", is_flag=True, help="Also load and run the current and tagged versions.")
@click.option("--tag", metavar="NAME", help="With --run, run only the versions with this tag.")
@flags("workers scheduler timeout memory store_options")
@json_flag
def check(store: str, as_json: bool, **options: Any) -> None:
    """Find missing or damaged graphs, arrays and chunks; exit 1 if there are any."""
    if options["tag"] and not options["run"]:
        raise click.UsageError("--tag goes with --run")
    result = zooport.check(store, **given(options))
    print_result(result, _check_lines(result, options["run"]), as_json)
    if not result.ok:
        sys.exit(FAILED)


def _check_lines(result: CheckResult, has_run: bool) -> Iterator[str]:
    kinds = {"DAMAGED": result.problems, "FAILED": result.failed, "not run": result.not_run}
    for word, problems in kinds.items():
        for problem in problems:
            yield f"{word}: {safe(problem.message)}"
            yield from (f"  affects {safe(model)}" for model in problem.models)
    verdict = "no damage"
    if result.problems:
        count = counted(len(result.problems), "problem")
        verdict = f"{count}; `convert --force` repairs current versions"
    checked = f"{counted(result.versions, 'version')} and {counted(result.arrays, 'array')}"
    yield f"Checked {checked}: {verdict}"
    if has_run:
        others = f"{len(result.failed):,} failed, {len(result.not_run):,} could not be tried"
        yield f"Ran {counted(result.ran, 'net')}; {others}"


@click.command(epilog=example("zooport gc store --keep-last 3 --keep-days 30"))
@store_argument
@click.option(
    "--keep-last", type=click.IntRange(1), metavar="N", help="Keep a model's last N versions."
)
@click.option(
    "--keep-days",
    type=click.FloatRange(0),
    metavar="DAYS",
    help="Keep what was current or tagged in the last DAYS.",
)
@click.option("--dry-run", is_flag=True, help="Say what would be removed.")
@click.option(
    "--forget",
    multiple=True,
    metavar="PROCESS",
    help="Stop waiting for a process that gc has named, and that will never run again.",
)
@flags("store_options")
@json_flag
def gc(store: str, as_json: bool, **options: Any) -> None:
    """Remove old versions, and the weights that no version uses.

    Without --keep-last or --keep-days, every version stays. With them, a version stays if either
    keeps it, if it is current or tagged, or if a tag had it before its last move.
    """
    result = zooport.gc(store, **given(options))
    print_result(result, _gc_lines(result), as_json)


def _gc_lines(result: GcResult) -> Iterator[str]:
    from zooport_codecs.store.intents import advice

    if result.dry_run:
        yield from (f"would remove {named(model.name, model.version)}" for model in result.models)
    for holder in map(safe, result.traces):
        yield f"requests of the process {holder} may still land; {advice(holder)}"
    what = f"{counted(len(result.models), 'version')} and {counted(result.arrays, 'array')}"
    yield f"{'Would remove' if result.dry_run else 'Removed'} {what}, {size(result.bytes)}"


COMMANDS = [rm, check, gc]
