"""This module checks options, wherever they come from, and says where each mistake is."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError

from zooport.config.reader import Bare, KeyPath
from zooport.options import ModelOptions, Options, SourceSpec
from zooport_codecs.errors import ModelError, UsageError, did_you_mean
from zooport_codecs.formats.source import contained
from zooport_codecs.plugins import plugins
from zooport_codecs.storage.secrets import is_secret

_PATHS = ("verify_data", "samples", "metrics", "store", "url")
_SIZE = re.compile(r"(?=.*[1-9])\d+(\.\d+)? ?[KMGT]i?B?", re.I)
_PLAIN_PATH = "should be a plain relative path, such as team/vision"
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}

Problem = tuple[KeyPath, str]


@cache
def adapter() -> TypeAdapter[Options]:
    return TypeAdapter(Options)


def validate(
    given: Mapping[str, Any], where: Callable[[KeyPath], str], folder: Path
) -> dict[str, Any]:
    """Return the options that were given, in their proper types. Paths are relative to `folder`."""
    problems: list[Problem] = []
    data = _normalise(given, Options, (), problems)
    try:
        options = adapter().validate_python(data)
    except ValidationError as error:
        problems += [(item["loc"], _reworded(item["msg"])) for item in error.errors()]
    else:
        result = _given(options, data, folder)
        problems += _value_problems(result, ())
        if not problems:
            return result
    raise UsageError("\n".join(f"{where(key_path)}: {text}" for key_path, text in problems))


def _reworded(message: str) -> str:
    """Shorten one of pydantic's messages, so that it follows the name of a key."""
    message = message.removeprefix("Input ").partition(", unable to")[0]
    return message.replace("a valid dictionary", "a mapping").replace("a valid tuple", "a list")


def _given(options: Any, data: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Return the fields of `options` that `data` has, and so on for the options nested in it."""
    result = {key: getattr(options, key) for key in data}
    for key in _PATHS:
        if result.get(key) and "://" not in result[key]:
            result[key] = os.path.abspath(folder / os.path.expanduser(result[key]))
    if "prefix" in result:
        result["prefix"] = result["prefix"].removeprefix("./").strip("/")
    for key in result.keys() & {"overrides", "variants"}:
        nested = result[key].items()
        result[key] = {name: _given(inner, data[key][name], folder) for name, inner in nested}
    if "sources" in result:
        sources = zip(result["sources"], data["sources"], strict=True)
        result["sources"] = tuple(SourceSpec(**_given(*source, folder)) for source in sources)
    return result


@cache
def _hints(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {item.name: hints[item.name] for item in fields(kind)}


def _normalise(value: Any, kind: Any, key_path: KeyPath, problems: list[Problem]) -> Any:
    """Accept shorthands, such as one item for a list, and note unknown keys in `problems`."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is SourceSpec and isinstance(value, str | os.PathLike):
        value = {"url": value}
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, Mapping | None):
        return _normalise_fields(value or {}, _hints(kind), key_path, problems)
    if kind is Any:
        return _storage_option(str(key_path[-1]), value)
    if origin is dict and isinstance(value, Mapping):
        return {
            key: _normalise(item, arguments[1], (*key_path, key), problems)
            for key, item in value.items()
        }
    if origin is tuple and arguments[0] in (str, SourceSpec):
        items = enumerate(value if isinstance(value, list | tuple) else [value])
        return [
            _normalise(item, arguments[0], (*key_path, index), problems) for index, item in items
        ]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    wants_text = kind is str or str in arguments
    if type(value) is Bare or (wants_text and type(value) in (int, float)):
        return str(value)
    return value


def _normalise_fields(
    given: Mapping[Any, Any], hints: Mapping[str, Any], key_path: KeyPath, problems: list[Problem]
) -> dict[str, Any]:
    known = {}
    for key, value in given.items():
        name = str(key).replace("-", "_")
        if name in known:
            problems.append(((*key_path, key), "is given twice"))
        elif name not in hints:
            problems.append(((*key_path, key), _why_unknown(name, hints)))
        elif value is not None or type(None) in get_args(hints[name]):
            known[name] = _normalise(value, hints[name], (*key_path, name), problems)
    return known


def _why_unknown(name: str, hints: Mapping[str, Any]) -> str:
    if name in _hints(ModelOptions) and hints is _hints(SourceSpec):
        return "is a setting of models, so it belongs under overrides or variants"
    if name in _hints(Options):
        return "applies to the whole run, so it belongs at the top level"
    return f"unknown key{did_you_mean(name, hints, cutoff=0)}"


def _storage_option(name: str, value: Any) -> Any:
    """Read bare words as YAML would, since fsspec's options have no declared types."""
    if type(value) is dict:
        return {key: _storage_option(key, item) for key, item in value.items()}
    if type(value) is list:
        return [_storage_option(name, item) for item in value]
    if type(value) is not Bare:
        return value
    if value.lower() in _TRUTHS:
        return _TRUTHS[value.lower()]
    if is_secret(name) or not re.fullmatch(r"(0|[1-9]\d*)(\.\d+)?", value):
        return str(value)
    return float(value) if "." in value else int(value)


def _value_problems(options: Mapping[str, Any], at: KeyPath) -> Iterator[Problem]:
    """Yield the mistakes that the types of the options do not rule out."""
    for key in ("target", "source_version"):
        for name in options.get(key, ()):
            if name not in plugins("formats"):
                yield (*at, key, name), f"unknown format{did_you_mean(name, plugins('formats'), 0)}"
            elif name not in plugins("migrations"):
                known = ", ".join(plugins("migrations"))
                yield (*at, key, name), f"this format has no versions to choose from; {known} have"
    for key in ("dim", "verify_dims", "input_shapes"):
        for name, sizes in options.get(key, {}).items():
            if min(sizes if isinstance(sizes, tuple) else [sizes], default=0) < 0:
                yield (*at, key, name), "a size cannot be negative"
    if options.get("memory") and not _SIZE.fullmatch(options["memory"].strip()):
        yield ("memory",), "should be a size with its unit, such as 16GB"
    if not _is_plain_path(options.get("prefix")):
        yield (*at, "prefix"), _PLAIN_PATH
    for index, source in enumerate(options.get("sources", ())):
        if not _is_plain_path(source.prefix):
            yield ("sources", index, "prefix"), _PLAIN_PATH
    for name, variant in options.get("variants", {}).items():
        if not name or "/" in name or not _is_plain_path(name):
            yield ("variants", name), "a variant's name should be one word, such as server"
        yield from _value_problems(variant, ("variants", name))
    for glob, override in options.get("overrides", {}).items():
        yield from _value_problems(override, (*at, "overrides", glob))


def _is_plain_path(path: str | None) -> bool:
    try:
        return not path or contained(path) == path
    except ModelError:
        return False
