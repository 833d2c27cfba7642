"""These commands choose what is served: `tag`, `rollback` and `copy`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

import zooport
from zooport.cli.flags import (
    FAILED,
    SOME_FAILED,
    example,
    flags,
    given,
    json_flag,
    models_argument,
    open_store,
    print_json,
    print_lines,
    print_result,
    store_argument,
    warn,
)
from zooport.cli.moves import change_lines, named
from zooport.terminal.text import counted, safe, size, table

if TYPE_CHECKING:
    from zooport import CopyResult, RollbackResult, TagResult
    from zooport_codecs.store import Store


@click.command(
    epilog=example(
        "zooport tag store staging",
        "zooport tag store prod --from staging --gate",
        "zooport tag store prod resnet50.onnx@3",
    )
)
@store_argument
@click.argument("name", required=False)
@models_argument()
@click.option("--from", "from_tag", metavar="TAG", help="Take that tag's versions.")
@click.option("--dry-run", is_flag=True, help="Say what would move.")
@click.option("--delete", is_flag=True, help="Delete the tag, or take the models out of it.")
@flags("gate prefix store_options")
@json_flag
def tag(
    store: str, name: str | None, models: tuple[str, ...], as_json: bool, **options: Any
) -> None:
    """Name a set of versions, or list the tags.

    The tag NAME gets the current version of every model, or with --from the versions of another
    tag. With MODEL or --prefix, only those models move. It warns if a model leaves the tag, its
    interface would break clients, its weights gain NaN, or it was changed without verification.
    """
    if name is None:
        if options["from_tag"] or options["delete"]:
            raise click.UsageError("give the NAME of the tag to change")
        _list_tags(open_store(store, options["config"], options["store_options"]), as_json)
        return
    result = zooport.tag(store, name, models or None, **given(options))
    print_result(result, _tag_lines(result, options["delete"]), as_json)
    for concern in result.concerns:
        warn(": ".join(filter(None, [concern.name, concern.member, concern.message])))
    if not result.ok:
        warnings = counted(len(result.concerns), "warning")
        click.echo(f"error: --gate refuses because of {warnings}; {name} has not moved", err=True)
        sys.exit(FAILED)


def _list_tags(store: Store, as_json: bool) -> None:
    counts = {name: len(store.tags.read(name)) for name in store.tags.names()}
    if as_json:
        print_json({"tags": [{"name": name, "models": count} for name, count in counts.items()]})
    elif counts:
        print_lines(table(["tag", ">models"], counts.items()))
    else:
        print_lines(["The store has no tags"])


def _tag_lines(result: TagResult, delete: bool) -> Iterator[str]:
    yield from change_lines(result.changes)
    if delete:
        verb = "Would take" if result.dry_run else "Took"
        yield f"{verb} {counted(len(result.removed), 'model')} out of {result.tag}"
    elif result.ok:
        verb = "Would tag" if result.dry_run else "Tagged"
        changes = counted(len(result.changes), "change")
        yield f"{verb} {counted(len(result.models), 'model')} as {result.tag}, with {changes}"


@click.command(
    epilog=example(
        "zooport rollback store a.onnx@3",
        "zooport rollback store --run last",
        "zooport rollback store --tag prod",
    )
)
@store_argument
@models_argument()
@click.option(
    "--run", metavar="ID", help="Undo what this run did; `last` is the latest that published."
)
@click.option("--tag", metavar="NAME", help="Undo this tag's last move; again for the one before.")
@flags("prefix store_options")
@json_flag
def rollback(store: str, models: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Make an earlier version current again, or move a tag back.

    MODEL, a name or a glob, goes back one version; MODEL@VERSION and MODEL@TAG go back to that one.
    The earlier version is published again as a copy, so a rollback can itself be rolled back.
    """
    result = zooport.rollback(store, models or None, **given(options))
    print_result(result, _rollback_lines(result), as_json)


def _rollback_lines(result: RollbackResult) -> Iterator[str]:
    for model in result.models:
        yield f"{named(model.name, model.version)} is a copy of {named(model.name, model.restores)}"
    for changes in result.tags.values():
        yield from change_lines(changes)
    for skipped in result.skipped:
        yield f"left alone: {safe(skipped.name)}: {skipped.reason}"
    whose = f" of the run {safe(result.undoes)}" if result.undoes else ""
    if result.tags:
        yield f"Moved {', '.join(result.tags)} back, undoing the move{whose}"
    else:
        yield f"Rolled back {counted(len(result.models), 'model')}{whose}"


@click.command(
    epilog=example(
        "zooport copy store s3://backup/store", "zooport copy s3://models/store cache --tag prod"
    )
)
@store_argument
@click.argument("dest", type=click.Path(readable=False))
@models_argument()
@click.option("--tag", metavar="NAME", help="Only this tag, and its versions.")
@click.option("--dry-run", is_flag=True, help="Say what would be sent.")
@flags("prefix store_options dest_options")
@json_flag
def copy(store: str, dest: str, models: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Copy versions to the store DEST, with their ids, labels and tags.

    MODEL is a name, a glob, NAME@VERSION or NAME@TAG; all models by default. Only the arrays that
    DEST lacks are sent, and STORE is only read.
    """
    result = zooport.copy(store, dest, models or None, **given(options))
    print_result(result, _copy_lines(result), as_json)
    if not result.ok:
        sys.exit(SOME_FAILED)


def _copy_lines(result: CopyResult) -> Iterator[str]:
    for model in result.models:
        if model.status != "copied":
            yield f"{model.status}: {named(model.name, model.version)}: {safe(model.reason)}"
    for name, changes in result.tags.items():
        verb = "Would move" if result.dry_run else "Moved"
        yield f"{verb} the tag {name}, with {counted(len(changes), 'change')}"
    for failed in result.failed_tags:
        yield f"failed: the tag {failed.name} stays as it was: {safe(failed.reason)}"
    versions = counted(sum(model.status == "copied" for model in result.models), "version")
    yield (
        f"{'Would copy' if result.dry_run else 'Copied'} {versions} and "
        f"{counted(result.arrays, 'array')}, {size(result.bytes)}; "
        f"the destination had {counted(result.unchanged, 'version')} already"
    )


COMMANDS = [tag, rollback, copy]
