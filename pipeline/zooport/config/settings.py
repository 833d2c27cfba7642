"""Layering the options: defaults, then the config, then its overrides in order, then flags."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

from zooport.config.globs import matches
from zooport.config.reader import KeyPath, read_config
from zooport.options import ModelOptions, Options, Passes, Verify

_MODEL_KEYS = frozenset(item.name for item in fields(ModelOptions))
_DEFAULTS = {item.name: item.default for item in fields(Options)}
_CHOICES = {"passes": get_args(Passes), "verify": get_args(Verify)}


class Settings:
    def __init__(self, config: Mapping[str, Any], flags: Mapping[str, Any]) -> None:
        """Both hold only the options that were given, already checked."""
        self._config, self._flags = dict(config), dict(flags)
        self._overrides: dict[str, dict[str, Any]] = {
            **self._config.pop("overrides", {}),
            **self._flags.pop("overrides", {}),
        }
        self._by_globs: dict[tuple[str, ...], ModelOptions] = {}
        self.options = Options(**_merged([self._config, self._flags]))

    @classmethod
    def load(
        cls, config: str | os.PathLike[str] | None = None, flags: Mapping[str, Any] | None = None
    ) -> Settings:
        flags = flags or {}
        if config is None and all(_is_plainly_right(*item) for item in flags.items()):
            return cls({}, flags)
        from zooport.config.validate import validate  # pydantic takes a tenth of a second

        from_file: dict[str, Any] = {}
        if config is not None:
            file = read_config(config)
            from_file = validate(
                file.data, lambda at: f"{file.where(at)}: {_dotted(at)}", file.path.parent
            )
        return cls(from_file, validate(flags, lambda at: f"option {_dotted(at)}", Path()))

    def selects(self, name: str) -> bool:
        include, exclude, prefix = self.options.include, self.options.exclude, self.options.prefix
        return (not include or matches(include, name, prefix)) and not matches(
            exclude, name, prefix
        )

    def selects_file(self, name: str) -> bool:
        files, exclude, prefix = self.options.files, self.options.exclude, self.options.prefix
        return matches(files, name, prefix) and not matches(exclude, name, prefix)

    def for_model(self, name: str) -> ModelOptions:
        """The same object for all models that match the same globs."""
        globs = tuple(g for g in self._overrides if matches([g], name, self.options.prefix))
        if globs not in self._by_globs:
            merged = _merged([self._config, *(self._overrides[g] for g in globs), self._flags])
            self._by_globs[globs] = ModelOptions(
                **{k: merged[k] for k in merged.keys() & _MODEL_KEYS}
            )
        return self._by_globs[globs]

    def unused_overrides(self, names: Iterable[str]) -> list[str]:
        names, prefix = list(names), self.options.prefix
        return [g for g in self._overrides if not any(matches([g], name, prefix) for name in names)]


def _is_plainly_right(name: str, value: object) -> bool:
    """Whether this is one of the commonest flags, with a value that needs no closer look."""
    if type(value) is bool:
        return type(_DEFAULTS.get(name)) is bool
    if name == "workers":
        return type(value) is int and value > 0
    return type(value) is str and value in _CHOICES.get(name, ())


def _dotted(key_path: KeyPath) -> str:
    return ".".join(map(str, key_path))


def _merged(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """A later layer wins, key by key inside mappings. Skipped rules add up, to be safe."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if key == "skip_rule":
                result[key] = tuple(sorted({*result.get(key, ()), *value}))
            elif isinstance(value, dict):
                result[key] = result.get(key, {}) | value
            else:
                result[key] = value
    return result
