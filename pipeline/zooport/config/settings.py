"""Options apply in layers: defaults, the config, a variant, the overrides in order, then flags."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, get_args

from zooport.config.globs import matches
from zooport.config.reader import KeyPath, read_config
from zooport.options import ModelOptions, Options, Passes, Selection, SourceSpec, Verify
from zooport_codecs.storage.folder import join

_MODEL_KEYS = frozenset(item.name for item in fields(ModelOptions))
_SELECTION_KEYS = frozenset(item.name for item in fields(Selection))
_DEFAULTS = {item.name: item.default for item in fields(Options)}
_CHOICES = {"passes": get_args(Passes), "verify": get_args(Verify)}


class Settings:
    """Holds the options of a run, or with `variant` and `source` those of one part of a job."""

    def __init__(
        self,
        config: Mapping[str, Any],
        flags: Mapping[str, Any],
        variant: str = "",
        source: SourceSpec | None = None,
    ) -> None:
        """`config` and `flags` hold only the options that were given, already checked."""
        self._config, self._flags = config, flags
        given = _merged([config, flags])
        self.options = replace(Options(**given), overrides={})
        self.variant = variant
        self._variant: Mapping[str, Any] = given.get("variants", {}).get(variant, {})
        # A variant's overrides add to the top level's, even where both have the same glob.
        of_config, of_flags = config.get("overrides", {}), flags.get("overrides", {})
        self._overrides: list[tuple[str, Mapping[str, Any]]] = [
            *((glob, override) for glob, override in of_config.items() if glob not in of_flags),
            *self._variant.get("overrides", {}).items(),
            *of_flags.items(),
        ]
        self._by_globs: dict[tuple[str, ...], ModelOptions] = {}

        # A model must pass the filters of the job, of its variant and of its source.
        of_variant = {key: self._variant[key] for key in self._variant.keys() & _SELECTION_KEYS}
        selections = [self.options, Selection(**of_variant), source or Selection()]
        self._includes = [selection.include for selection in selections if selection.include]
        self._exclude = [glob for selection in selections for glob in selection.exclude]
        self._files = [glob for selection in selections for glob in selection.files]
        self.bundle_globs = [glob for selection in selections for glob in selection.bundle]

        self.source_prefix = source.prefix if source else ""
        parts = [self.options.prefix, variant, self.source_prefix]
        self.prefix = join(*parts)
        # A glob may leave out the start of a name, up to the end of any of these parts.
        self._prefixes = list(dict.fromkeys(join(*parts[:count]) for count in (1, 2, 3)))

    @classmethod
    def load(
        cls, config: str | os.PathLike[str] | None = None, flags: Mapping[str, Any] | None = None
    ) -> Settings:
        """Read and check `config` and `flags`. Raise UsageError if either has mistakes."""
        flags = flags or {}
        if config is None and all(_needs_no_validation(*item) for item in flags.items()):
            return cls({}, flags)
        # Importing pydantic makes a night with nothing to do a third longer.
        from zooport.config.validate import validate

        from_file: dict[str, Any] = {}
        if config is not None:
            file = read_config(config)
            from_file = validate(
                file.data, lambda at: f"{file.where(at)}: {_dotted(at)}", file.path.parent
            )
        return cls(from_file, validate(flags, lambda at: f"option {_dotted(at)}", Path()))

    def for_source(self, source: SourceSpec) -> list[Settings]:
        """Return the settings of each variant for one source."""
        variants = list(self.options.variants) or [""]
        return [Settings(self._config, self._flags, variant, source) for variant in variants]

    @property
    def shares_prefix(self) -> bool:
        """Return whether the run's prefix is shared among variants or sources."""
        return bool(self.variant) or len(self.options.sources) > 1

    def matches(self, globs: Collection[str], name: str) -> bool:
        """Return whether any of `globs` matches the model `name`."""
        return any(self._matches(glob, name) for glob in globs)

    def _matches(self, glob: str, name: str) -> bool:
        prefixes = self._prefixes
        if self.variant and self.variant not in glob.split("/"):
            # No wildcard stands for the variant, or `*int8*` would match all of the variant `int8`.
            rest = name.removeprefix(f"{join(self.options.prefix, self.variant)}/")
            name = join(self.options.prefix, rest)
            prefixes = [self.options.prefix, join(self.options.prefix, self.source_prefix)]
        return any(matches([glob], name, prefix) for prefix in prefixes)

    def excludes(self, name: str) -> bool:
        return self.matches(self._exclude, name)

    def selects(self, name: str) -> bool:
        is_included = all(self.matches(globs, name) for globs in self._includes)
        return is_included and not self.excludes(name)

    @property
    def has_files(self) -> bool:
        return bool(self._files)

    def selects_file(self, name: str) -> bool:
        return self.matches(self._files, name) and not self.excludes(name)

    def name_without_variant(self, key: str) -> str:
        return join(self.options.prefix, self.source_prefix, key)

    def for_model(self, name: str) -> ModelOptions:
        """Return the model's options, as one object for all models that match the same globs."""
        globs = tuple(glob for glob, _ in self._overrides if self._matches(glob, name))
        if globs not in self._by_globs:
            overrides = [override for glob, override in self._overrides if glob in globs]
            merged = _merged([self._config, self._variant, *overrides, self._flags])
            self._by_globs[globs] = ModelOptions(
                **{key: merged[key] for key in merged.keys() & _MODEL_KEYS}
            )
        return self._by_globs[globs]

    def must_find_dimension(self, name: str) -> bool:
        """Return whether it is a mistake if no selected model has the dimension `name`.

        It is not if the config names it, and flags select only a part of the config's models.
        """
        is_narrowed = "include" in self._flags or "exclude" in self._flags
        return not is_narrowed or name in self._flags.get("dim", {})

    def overrides_used(self, names: Collection[str]) -> dict[str, bool]:
        """Return for the glob of each override whether it matches one of `names`."""
        globs = [glob for glob, _ in self._overrides]
        return {glob: any(self._matches(glob, name) for name in names) for glob in globs}


def _needs_no_validation(name: str, value: object) -> bool:
    """Return whether this is a common flag with a value that needs no closer look."""
    if type(value) is bool:
        return type(_DEFAULTS.get(name)) is bool
    if name == "workers":
        return type(value) is int and value > 0
    return type(value) is str and value in _CHOICES.get(name, ())


def _dotted(key_path: KeyPath) -> str:
    return ".".join(map(str, key_path))


def _merged(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Merge the layers. A later one wins, key by key inside mappings, but skipped rules add up."""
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
