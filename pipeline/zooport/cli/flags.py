"""This module makes the flags for `zooport.options`, and holds what all commands share."""

from __future__ import annotations

import json
import math
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import fields
from functools import wraps
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, get_args

import click

from zooport.options import FailOn, Layout, Options, Passes, Quantize, To, Verify, Weights
from zooport.terminal.text import safe, write_line
from zooport_codecs.errors import ZooportError

if TYPE_CHECKING:
    from zooport_codecs.store import Store

FAILED, WRONG_USAGE, SOME_FAILED, INTERRUPTED = 1, 2, 3, 130  # the exit statuses

Decorator: TypeAlias = Callable[[Callable[..., Any]], Callable[..., Any]]
Config: TypeAlias = "os.PathLike[str] | None"  # the value of `--config`


class _Result(Protocol):
    def to_json(self) -> dict[str, Any]: ...


def _parse_pairs(context: click.Context, flag: click.Parameter, items: tuple[str, ...]) -> Any:
    """Return NAME=VALUE flags as a mapping. Only a target can have several values for a name."""
    if not items:
        return None
    from zooport.config.reader import Bare

    found: dict[str, Any] = {}
    for item in items:
        name, equals, value = item.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"it takes the form {flag.metavar}")
        if flag.name == "target":
            found.setdefault(name, []).append(value)
        elif str(flag.name).endswith("_options"):
            _set_nested(found, name, Bare(value))
        else:
            found[name] = Bare(value)
    return found


def _set_nested(options: dict[str, Any], name: str, value: str) -> None:
    """Set a storage option whose name may have dots, such as `client_kwargs.region_name`."""
    *parents, key = name.split(".")
    for parent in parents:
        options = options.setdefault(parent, {})
        if not isinstance(options, dict):
            raise click.BadParameter(f"{parent} has a value of its own, so it cannot hold {name}")
    options[key] = value


def _read_config(context: click.Context, flag: click.Parameter, path: str | None) -> Any:
    """Read the config once, since it may be a pipe, or may be edited while the command runs."""
    if path is None:
        return None
    from zooport.config.reader import read_config

    return read_config(path)


def _repeatable(metavar: str) -> dict[str, Any]:
    callback = _parse_pairs if "=" in metavar else None
    return {"metavar": metavar, "multiple": True, "callback": callback}


_SWITCH = {"is_flag": True, "default": None}
# What `click.option` needs for each option, besides its name and its help.
_CLICK_SETTINGS: dict[str, dict[str, Any]] = {
    "passes": {"type": click.Choice(get_args(Passes))},
    "skip_rule": _repeatable("NAME"),
    **dict.fromkeys(("target", "source_version"), _repeatable("FORMAT=VERSION")),
    "to": {"type": click.Choice(get_args(To))},
    "dim": _repeatable("NAME=SIZE"),
    "weights": {"type": click.Choice(get_args(Weights))},
    "weights_budget": {"metavar": "ERROR"},
    "quantize": {"type": click.Choice(get_args(Quantize))},
    "samples": {"metavar": "FILE.npz"},
    "error_budget": {"metavar": "ERROR"},
    "verify": {"type": click.Choice(get_args(Verify))},
    **dict.fromkeys(("include", "exclude", "files", "bundle"), _repeatable("GLOB")),
    "label": _repeatable("KEY=VALUE"),
    "fail_on": {"type": click.Choice(get_args(FailOn))},
    "prefix": {"metavar": "PATH"},
    "workers": {"metavar": "N", "type": int},
    "scheduler": {"metavar": "ADDRESS"},
    "timeout": {"metavar": "SECONDS"},
    "memory": {"metavar": "SIZE"},
    "metrics": {"metavar": "FILE"},
    "tag": {"metavar": "NAME"},
    **dict.fromkeys(("force", "adopt", "retry_failed", "dry_run", "json"), _SWITCH),
    "layout": {"type": click.Choice(get_args(Layout))},
    **dict.fromkeys(("gate", "delete", "external_data", "functions"), _SWITCH),
    **dict.fromkeys(("source_options", "store_options", "dest_options"), _repeatable("KEY=VALUE")),
}
_HELP = {item.name: item.metadata["description"] for item in fields(Options)}


def flags(names: str) -> Decorator:
    """Return a decorator that adds `--config`, and a flag for each option that `names` lists."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for name in reversed(names.split()):
            flag = "--" + name.replace("_options", "_option").replace("_", "-")
            add_flag = click.option(flag, name, help=_HELP[name], **_CLICK_SETTINGS[name])
            command = add_flag(command)
        about = "A YAML file of options, which flags override."
        return click.option("--config", metavar="FILE", help=about, callback=_read_config)(command)

    return decorate


def given(values: dict[str, Any]) -> dict[str, Any]:
    """Return the flags that the user gave, so that the others do not override the config."""
    return {name: value for name, value in values.items() if value not in (None, ())}


def open_store(url: str, config: Config, store_options: dict[str, Any] | None) -> Store:
    from zooport_codecs.storage import Location
    from zooport_codecs.store import Store

    if config or store_options:
        from zooport.config import Settings

        settings = Settings.load(config, given({"store_options": store_options}))
        store_options = settings.options.store_options
    return Store.open(Location.of(url, store_options))


def on_store(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the argument STORE and the flags for opening it, and pass the command the open store."""

    @wraps(command)
    def opened(store: str, config: Config, store_options: Any, **others: Any) -> Any:
        if config and others.get("prefix") == "":
            from zooport.config import Settings

            others["prefix"] = Settings.load(config).options.prefix
        return command(open_store(store, config, store_options), **others)

    return store_argument(flags("store_options")(opened))


store_argument = click.argument("store", type=click.Path(readable=False))
json_flag = click.option("--json", "as_json", is_flag=True, help=_HELP["json"])
prefix_flag = click.option("--prefix", default="", metavar="PATH", help=_HELP["prefix"])


def complete_model(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    params = context.params
    try:
        store = open_store(params["store"], params.get("config"), params.get("store_options"))
        return [name for name in store.history() if name.startswith(start)]
    except ZooportError:
        return []


def models_argument(required: bool = False) -> Decorator:
    metavar = "MODEL..." if required else "[MODEL]..."
    return click.argument(
        "models", metavar=metavar, nargs=-1, required=required, shell_complete=complete_model
    )


def example(*lines: str) -> str:
    """Return an epilog for `--help`. Click does not rewrap a paragraph that starts with `\\b`."""
    return "\n  ".join(["\b\nExample:", *lines])


def warn(message: object) -> None:
    click.echo(f"warning: {safe(message)}", err=True)


def print_result(result: _Result, lines: Iterable[str], as_json: bool) -> None:
    if as_json:
        print_json(result.to_json())
    else:
        print_lines(lines)


def print_json(data: Any) -> None:
    print_lines([json.dumps(_finite(data), indent=2)])


def _finite(data: Any) -> Any:
    """Return `data` with None for each infinity and NaN, which JSON lacks."""
    if isinstance(data, dict):
        return {key: _finite(item) for key, item in data.items()}
    if isinstance(data, list):
        return list(map(_finite, data))
    return None if isinstance(data, float) and not math.isfinite(data) else data


def print_lines(lines: Iterable[str]) -> None:
    """Print a command's result. A reader that has left, as `head` does, is no failure."""
    write_line("\n".join(lines), sys.stdout)
