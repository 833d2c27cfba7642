"""These commands read a store and change nothing in it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

import zooport
from zooport.cli import listings, moves
from zooport.cli.diff_text import diff_lines
from zooport.cli.flags import (
    complete_model,
    example,
    flags,
    given,
    json_flag,
    on_store,
    prefix_flag,
    print_json,
    print_lines,
    print_result,
    store_argument,
    warn,
)
from zooport.cli.show_text import overview_lines
from zooport.terminal.text import safe, table
from zooport_codecs.errors import DamageError, NotFoundError, UsageError

if TYPE_CHECKING:
    from zooport.catalog import ModelInfo
    from zooport_codecs.document.header import Header
    from zooport_codecs.store import Store, Version

_SORT_KEYS: dict[str, Callable[[ModelInfo], Any]] = {
    "name": lambda info: info.name,
    "format": lambda info: info.header.format,
    "nodes": lambda info: info.header.nodes,
    "size": lambda info: info.header.tensor_bytes,
    "stored": lambda info: info.header.stored_bytes,
    "time": lambda info: info.header.run,  # its id starts with the time
}
_ASCENDING = ("name", "format")
_model = click.argument("model", shell_complete=complete_model)
_member = click.option("--member", metavar="PATH", help="Only this member of a bundle.")


def _readable(store: Store, versions: list[Version]) -> list[ModelInfo]:
    """Describe the versions. A damaged graph gives a warning, and does not hide the others."""
    from zooport.catalog import ModelInfo

    tags = store.tags.by_version({version.model for version in versions})
    infos = []
    for version, header in zip(versions, store.headers(versions), strict=True):
        if isinstance(header, Exception):
            warn(header)
        else:
            infos.append(ModelInfo.of(version, header, tags.get(version)))
    return infos


@click.command(epilog=example("zooport ls store 'vision/*' --format onnx --unverified --sort size"))
@on_store
@click.argument("globs", metavar="[GLOB]...", nargs=-1, shell_complete=complete_model)
@prefix_flag
@click.option("--tag", metavar="NAME", help="List this tag's versions, not the current ones.")
@click.option("--format", "formats", multiple=True, metavar="FORMAT", help="Only this format.")
@click.option("--version", metavar="VERSION", help="Only this version of the format.")
@click.option(
    "--label", "labels", multiple=True, metavar="KEY=VALUE", help="Only versions with this label."
)
@click.option("--unverified", is_flag=True, help="Only models changed without a passed check.")
@click.option(
    "--sort",
    type=click.Choice(list(_SORT_KEYS)),
    default="name",
    help="By name unless given; numbers put the largest first, and time the newest.",
)
@click.option("--reverse", is_flag=True, help="In the opposite order.")
@json_flag
def ls(
    store: Store,
    globs: tuple[str, ...],
    prefix: str,
    tag: str | None,
    formats: tuple[str, ...],
    version: str | None,
    labels: tuple[str, ...],
    unverified: bool,
    sort: str,
    reverse: bool,
    as_json: bool,
) -> None:
    """List the models of STORE.

    SIZE is that of the weights, and STORED what the model takes in the store, compressed.
    """
    from zooport.config.globs import matches

    if not all("=" in label for label in labels):
        raise click.BadParameter("it takes the form KEY=VALUE", param_hint="--label")

    def is_wanted(header: Header) -> bool:
        own_labels = {f"{key}={value}" for key, value in header.labels.items()}
        return (
            (not formats or header.format in formats)
            and version in (None, header.format_version)
            and own_labels.issuperset(labels)
            and (header.is_unverified or not unverified)
        )

    versions = list(store.select(prefix, tag).values())
    if globs:
        versions = [each for each in versions if matches(globs, each.model)]
    infos = [info for info in _readable(store, versions) if is_wanted(info.header)]
    is_descending = reverse if sort in _ASCENDING else not reverse
    infos.sort(key=_SORT_KEYS[sort], reverse=is_descending)
    if as_json:
        print_json({"models": [info.to_json() for info in infos]})
    else:
        print_lines(listings.model_lines(infos))


@click.command(epilog=example("zooport show store resnet50.onnx@prod"))
@on_store
@_model
@_member
@json_flag
def show(store: Store, model: str, member: str | None, as_json: bool) -> None:
    """Describe MODEL: interface, operators, tensors and provenance.

    MODEL is a name, NAME@VERSION or NAME@TAG.
    """
    from zooport.catalog import ModelInfo
    from zooport.catalog.model import member_of
    from zooport.catalog.overview import overview

    version = store.resolve(model)
    header, net, _ = store.load(version)
    info = ModelInfo.of(version, header, store.tags.of(version))
    if member is not None:
        header, net = member_of(version.model, header, net, member)
        info = replace(info, name=f"{info.name}/{member}", header=header)
    data = overview(info, net)
    if as_json:
        print_json(data)
    else:
        print_lines(overview_lines(data))


@click.command(
    epilog=example(
        "zooport log store resnet50.onnx", "zooport log store", "zooport log store --tag prod"
    )
)
@on_store
@click.argument("model", required=False, shell_complete=complete_model)
@click.option("--tag", metavar="NAME", help="List this tag's moves, or those that moved MODEL.")
@click.option(
    "--last",
    type=click.IntRange(1),
    default=20,
    show_default=True,
    metavar="N",
    help="How many runs or moves to list.",
)
@json_flag
def log(store: Store, model: str | None, tag: str | None, last: int, as_json: bool) -> None:
    """List the versions of MODEL, a tag's moves, or the store's runs, newest first."""
    if tag is not None:
        _log_tag(store, tag, model, last, as_json)
    elif model is not None:
        _log_model(store, model, as_json)
    else:
        _log_runs(store, last, as_json)


def _log_model(store: Store, model: str, as_json: bool) -> None:
    infos = _readable(store, store.versions(store.resolve(model).model)[::-1])
    if as_json:
        print_json({"versions": [info.to_json() for info in infos]})
    else:
        print_lines(listings.version_lines(infos))


def _log_runs(store: Store, last: int, as_json: bool) -> None:
    from zooport_codecs.store import records

    runs = []
    for run in records.run_ids(store.folder)[::-1][:last]:
        try:
            runs.append(listings.run_summary(records.read_run(store.folder, run)))
        except (DamageError, NotFoundError) as error:
            warn(error)
    if as_json:
        print_json({"runs": runs})
    else:
        print_lines(listings.run_lines(runs))


def _log_tag(store: Store, tag: str, model: str | None, last: int, as_json: bool) -> None:
    history = list(reversed(store.tags.load(tag).moves))
    if model is not None:
        history = [
            replace(move, changes=[change for change in move.changes if change.name == model])
            for move in history
        ]
        history = [move for move in history if move.changes]
        if not history:
            store.versions(model)  # a mistyped name gets its own error
    if as_json:
        print_json({"tag": tag, "moves": list(map(moves.move_json, history[:last]))})
    elif history:
        print_lines(moves.history_lines(history[:last]))
    else:
        click.echo(f"The tag {tag} has no such moves on record")


@click.command(
    epilog=example(
        "zooport diff store a.onnx",
        "zooport diff store a.onnx@prod a.onnx",
        "zooport diff store @prod @staging",
    )
)
@store_argument
@click.argument("old", shell_complete=complete_model)
@click.argument("new", required=False, shell_complete=complete_model)
@flags("store_options")
@json_flag
def diff(store: str, old: str, new: str | None, as_json: bool, **options: Any) -> None:
    """Compare two versions, models or tags.

    With one name, compare its previous version with its current one; with one NAME@VERSION or @TAG,
    compare that with what is current.
    """
    result = zooport.diff(store, old, new, **given(options))
    print_result(result, diff_lines(result), as_json)


@click.command(epilog=example("zooport report store last-night.html"))
@on_store
@click.argument("page", metavar="PAGE.html", type=click.Path(readable=False))
@click.option("--run", metavar="ID", help="The run, from `zooport log STORE`; by default the last.")
@json_flag
def report(store: Store, page: str, run: str | None, as_json: bool) -> None:
    """Write a self-contained HTML page about a run of convert or migrate."""
    from zooport.report import write_report

    run = write_report(store, page, run)
    if as_json:
        print_json({"run": run, "page": page})
    else:
        click.echo(f"Wrote {safe(page)}")


@click.command(epilog=example("zooport view store resnet50.onnx"))
@on_store
@_model
@_member
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="PORT",
    help="The port to serve on; by default any free one.",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def view(store: Store, model: str, member: str | None, port: int, no_browser: bool) -> None:
    """Open MODEL in Netron, on 127.0.0.1, until Ctrl-C."""
    from zooport.viewer import serve

    serve(store, store.resolve(model), port, member, browse=not no_browser, announce=click.echo)


@click.command(epilog=example("zooport rules --format onnx"))
@click.option("--format", metavar="FORMAT", help="Only the rules of this format.")
@json_flag
def rules(format: str | None, as_json: bool) -> None:
    """List the rules, any of which --skip-rule turns off."""
    from zooport.stages.rules import rules_of
    from zooport_codecs.plugins import plugins

    if format is not None and format not in plugins("formats"):
        known = ", ".join(plugins("formats"))
        raise UsageError(f"there is no format {format!r}; the formats are {known}")
    formats = [format] if format else plugins("formats")
    found = [rule for name in formats for rule in rules_of(name)]
    if as_json:
        print_json({"rules": [rule._asdict() for rule in found]})
    else:
        print_lines(table(["format", "stage", "rule", "what it does"], found))


COMMANDS = [ls, show, log, diff, report, view, rules]
