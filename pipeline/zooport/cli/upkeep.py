"""The commands that look after a store."""

from __future__ import annotations

import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from zooport.cli.flags import (
    Config,
    Decorator,
    complete_model,
    example,
    flags,
    given,
    json_flag,
    on_store,
    prefix_flag,
    print_json,
    print_lines,
)
from zooport.terminal.text import counted, safe, size, table

if TYPE_CHECKING:
    from zooport_codecs.store import Store


def _models(required: bool = False) -> Decorator:
    metavar = "MODEL..." if required else "[MODEL]..."
    return click.argument(
        "models", metavar=metavar, nargs=-1, required=required, shell_complete=complete_model
    )


def _named(row: dict[str, Any], key: str = "version") -> str:
    return f"{safe(row['name'])}@{int(row[key][:8])}"


@click.command(epilog=example("zooport tag store prod", "zooport tag store prod resnet50.onnx@3"))
@on_store
@click.argument("name", required=False)
@_models()
@prefix_flag
@click.option("--delete", is_flag=True, help="Delete the tag, or take the models out of it.")
@json_flag
def tag(
    store: Store,
    name: str | None,
    models: tuple[str, ...],
    prefix: str,
    delete: bool,
    as_json: bool,
) -> None:
    """Name a set of versions, or list the tags.

    Without MODEL or --prefix, the tag becomes the whole store as it is now. With them, only those
    models move. No run ever moves a tag.
    """
    from zooport.catalog import upkeep

    if name is None:
        rows = [{"name": tag, "models": len(store.tags.read(tag))} for tag in store.tags.names()]
        lines = table(["tag", ">models"], [list(row.values()) for row in rows])
        if as_json:
            print_json({"tags": rows})
        else:
            print_lines(lines)
        return
    record = (upkeep.untag if delete else upkeep.tag)(store, name, models, prefix)
    count = counted(len(record["removed" if delete else "models"]), "model")
    line = f"Took {count} out of {name}" if delete else f"Tagged {count} as {name}"
    if as_json:
        print_json(record)
    else:
        click.echo(line)


@click.command(
    epilog=example("zooport rollback store a.onnx@3", "zooport rollback store --run last")
)
@on_store
@_models()
@click.option(
    "--run", metavar="ID", help="Undo all that this run published; `last` for the latest."
)
@prefix_flag
@json_flag
def rollback(
    store: Store, models: tuple[str, ...], run: str | None, prefix: str, as_json: bool
) -> None:
    """Publish a copy of an earlier version.

    MODEL goes back one version; MODEL@VERSION and MODEL@TAG go back to that one.
    """
    from zooport.catalog import upkeep

    if bool(models) == bool(run):
        raise click.UsageError("give either MODEL or --run")
    record = upkeep.rollback(store, models, run, prefix)
    lines = [f"{_named(row)} is a copy of {_named(row, 'restores')}" for row in record["models"]]
    lines += [f"left alone: {safe(row['name'])}: {row['reason']}" for row in record["skipped"]]
    whose = f" of the run {safe(record['undoes'])}" if run else ""
    lines.append(f"Rolled back {counted(len(record['models']), 'model')}{whose}")
    if as_json:
        print_json(record)
    else:
        print_lines(lines)


@click.command(epilog=example("zooport rm store old/model.onnx"))
@on_store
@_models(required=True)
@click.option("--force", is_flag=True, help="Even if it is tagged.")
@json_flag
def rm(store: Store, models: tuple[str, ...], force: bool, as_json: bool) -> None:
    """Remove every version of MODEL, or just MODEL@VERSION. `gc` frees the weights."""
    from zooport.catalog import upkeep

    record = upkeep.remove(store, models, force)
    if as_json:
        print_json(record)
    else:
        print_lines(f"Removed {_named(r)}" for r in record["models"])


@click.command(epilog=example("zooport check store --read-data"))
@click.argument("store", type=click.Path(readable=False))
@click.option("--read-data", is_flag=True, help="Also read and re-hash every array.")
@flags("workers scheduler timeout memory store_options")
@json_flag
def check(store: str, read_data: bool, as_json: bool, config: Config, **options: Any) -> None:
    """Find missing or damaged graphs, arrays and chunks; exit 1 if there are any."""
    from zooport import api

    result = api.check(store, read_data=read_data, config=config, **given(options))
    lines = []
    for problem in result.problems:
        lines += [
            f"DAMAGED: {safe(problem.message)}",
            *(f"  affects {safe(m)}" for m in problem.models),
        ]
    verdict = (
        f"{counted(len(result.problems), 'problem')}; `convert --force` repairs current versions"
    )
    checked = f"{counted(result.versions, 'version')} and {counted(result.arrays, 'array')}"
    lines.append(f"Checked {checked}: {'no damage' if result.ok else verdict}")
    if as_json:
        print_json({"ok": result.ok, **asdict(result)})
    else:
        print_lines(lines)
    if not result.ok:
        sys.exit(1)


@click.command(epilog=example("zooport gc store --keep-last 3 --keep-days 30"))
@on_store
@click.option(
    "--keep-last", type=click.IntRange(1), metavar="N", help="Keep a model's last N versions."
)
@click.option(
    "--keep-days",
    type=click.FloatRange(0),
    metavar="DAYS",
    help="Keep what was current in these days.",
)
@click.option("--dry-run", is_flag=True, help="Say what would be removed.")
@click.option(
    "--forget",
    multiple=True,
    metavar="PROCESS",
    help="Clear the trace of a process that is gone for good.",
)
@json_flag
def gc(
    store: Store,
    keep_last: int | None,
    keep_days: float | None,
    dry_run: bool,
    forget: tuple[str, ...],
    as_json: bool,
) -> None:
    """Remove old versions, and the weights that no version uses.

    Current and tagged versions always stay, and so does what either limit keeps. Without a limit,
    every version stays.
    """
    from zooport.catalog import upkeep
    from zooport_codecs.store.gc import Retention
    from zooport_codecs.store.intents import advice

    if forget and dry_run:
        raise click.UsageError("give either --forget or --dry-run")
    record = upkeep.collect_garbage(store, Retention(keep_last, keep_days), dry_run, forget)
    lines = [f"would remove {_named(row)}" for row in record["models"] if dry_run]
    for holder in map(safe, record["traces"]):
        lines.append(f"requests of the process {holder} may still land; {advice(holder)}")
    what = f"{counted(len(record['models']), 'version')} and {counted(record['arrays'], 'array')}"
    lines.append(f"{'Would remove' if dry_run else 'Removed'} {what}, {size(record['bytes'])}")
    if as_json:
        print_json(record)
    else:
        print_lines(lines)


COMMANDS = [tag, rollback, rm, check, gc]
